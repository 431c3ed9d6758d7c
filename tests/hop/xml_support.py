"""Hop's XML from plain values."""

from xml.sax.saxutils import escape


def xml(tag, value):
    """A dict gives child elements, a list repeats the tag, and `a/b` as a key nests."""
    outer, _, inner = tag.partition("/")
    if inner:
        return f"<{outer}>{xml(inner, value)}</{outer}>"
    if isinstance(value, list):
        return "".join(xml(tag, each) for each in value)
    body = "".join(xml(*item) for item in value.items()) if isinstance(value, dict) else escape(str(value))
    return f"<{tag}>{body}</{tag}>"
