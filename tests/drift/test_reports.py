"""Names from sources stay text in reports."""

import json
from html.parser import HTMLParser

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from hopcat_core.base import markdown

ODD = "<script>x</script> | ![a](http://example.com) *b* `c`"
COMMONMARK = MarkdownIt("commonmark").enable(["table", "strikethrough"])


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


@given(st.text("a1 _*`|\\<>&#![]()~-+=.:;/\n$"))
def test_escaped_text_renders_as_itself(text):
    page = Page(COMMONMARK.render(f"{markdown.escape(text)}\n\n{markdown.table(['h'], [[text]])}"))
    assert [tag for tag in page.tags if tag != "p"] == ["table", "thead", "tr", "th", "tbody", "tr", "td"]
    assert page.text.split() == [*text.split(), "h", *text.split()]
    assert Page(COMMONMARK.render(markdown.code_block(text))).text == text + "\n\n"


def test_reports_of_harvest_and_gate(shop):
    shop.db.sql(f'ALTER TABLE customer RENAME COLUMN email TO "{ODD}"')
    shop("harvest", "--report", "${PROJECT_HOME}/reports")
    printed = shop("gate", "--report", shop.home / "reports", "--json", exits=1)
    files = {
        path.name.split("-")[0] + path.suffix: path.read_text() for path in (shop.home / "reports").iterdir()
    }
    assert set(files) == {"schema.md", "sales.md", "sales.html", "sales.json"}
    assert json.loads(files["sales.json"]) == printed
    pages = [
        Page(html)
        for html in (files["sales.html"], *(COMMONMARK.render(files[f"{n}.md"]) for n in ("sales", "schema")))
    ]
    for page in pages:
        assert ODD in page.text
        assert not {"script", "img", "a", "em", "code"} & set(page.tags)
    for text in ("Critical issues", "Downstream impact", "customer_history", "hopcat apply sales"):
        assert text in pages[0].text and text in pages[1].text
