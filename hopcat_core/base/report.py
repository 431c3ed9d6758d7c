"""A report as data, rendered as Markdown or as one HTML page that needs no other file."""

from collections.abc import Sequence
from dataclasses import dataclass

from hopcat_core.base import markdown

_PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{{ report.title }}</title>
<style>
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 75rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; display: block; overflow-x: auto; margin-bottom: 1.5rem }
th, td { border-bottom: 1px solid #8884; padding: .35rem .75rem; text-align: left; vertical-align: top }
pre { background: #8882; padding: .75rem; overflow-x: auto }
.green { color: #1a8f4a } .yellow { color: #b87500 } .red { color: #d93636 }
.green, .yellow, .red { font-weight: 600 }
</style>
<h1>{{ report.title }}</h1>
{% for section in report.sections %}
{% if section.title %}<h2>{{ section.title }}</h2>{% endif %}
{% if section.text %}<p>{{ section.text }}</p>{% endif %}
{% if section.rows %}
<table>
<tr>{% for header in section.headers %}<th>{{ header }}</th>{% endfor %}</tr>
{% for row in section.rows %}
<tr>{% for cell in row %}<td class="{{ colours.get(cell|string) }}">{{ cell }}</td>{% endfor %}</tr>
{% endfor %}
</table>
{% endif %}
{% if section.code %}<pre>{{ section.code }}</pre>{% endif %}
{% endfor %}
</html>
"""
COLOURS = {
    **dict.fromkeys(("OK", "PASS", "SUCCESS", "LOADED"), "green"),
    **dict.fromkeys(
        ("WARNING", "PARTIAL", "HELD", "PARTLY HELD", "SKIPPED", "READY", "UNDONE", "INTERRUPTED"), "yellow"
    ),
    **dict.fromkeys(("BLOCKING", "CRITICAL_BLOCKED", "ERROR", "FAILED", "UNAVAILABLE", "BROKEN"), "red"),
}
"""Of status words, on a page and in a terminal."""


@dataclass(frozen=True)
class Section:
    """A heading, a paragraph, a table and a block of code. What is empty is left out."""

    title: str = ""
    text: str = ""
    headers: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()
    code: str = ""


@dataclass(frozen=True)
class Report:
    title: str
    sections: Sequence[Section]

    def markdown(self) -> str:
        blocks = [f"# {markdown.escape(self.title)}"]
        for section in self.sections:
            blocks += [
                section.title and f"## {markdown.escape(section.title)}",
                markdown.escape(section.text),
                markdown.table(section.headers, section.rows) if section.rows else "",
                section.code and markdown.code_block(section.code),
            ]
        return "\n\n".join(filter(None, blocks)) + "\n"

    def html(self) -> str:
        from jinja2.sandbox import SandboxedEnvironment

        environment = SandboxedEnvironment(
            autoescape=True, trim_blocks=True, finalize=lambda value: "" if value is None else value
        )
        return environment.from_string(_PAGE).render(report=self, colours=COLOURS)
