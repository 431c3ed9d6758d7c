"""Every link of the manual leads somewhere, and the README leads to every page."""

import re

from docs.manual import ALL_PAGES, BLOCK, README


def prose(page):
    return BLOCK.sub("", page.read_text())


def links(page):
    """The file and the heading of each link within the repository."""
    for path, heading in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose(page)):
        yield (page.parent / path).resolve() if path else page.resolve(), heading


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_to_a_file_and_its_heading():
    broken = [
        f"{page.name} → {target.name}#{heading}"
        for page in ALL_PAGES
        for target, heading in links(page)
        if not target.exists() or (heading and heading not in anchors(target))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    listed = {README.resolve(), *(target for target, _ in links(README))}
    assert [page.name for page in ALL_PAGES if page.resolve() not in listed] == []
