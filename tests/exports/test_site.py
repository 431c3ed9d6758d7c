import pytest
from bookshop import SOURCES, VAULT, bookshop, create_sources, crm
from playwright.sync_api import expect

ODD = "</script><img src=x>"


@pytest.fixture
def page(browser):
    page, trouble = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda request: request.url.endswith("site.html") or trouble.append(request.url))
    yield page
    assert not trouble


def test_a_reader_follows_drift_through_every_page(home, hopcat, page):
    sources = SOURCES | {"customer": SOURCES["customer"] | {ODD: "text"}}
    bookshop(home, {"vault.yaml": VAULT.replace("email, city]", f"email, city, '{ODD}']")}, sources)
    create_sources(home, sources)
    hopcat(home, "harvest")
    crm(home, "ALTER TABLE customer DROP COLUMN name")
    hopcat(home, "harvest")
    hopcat(home, "export", "site", "-o", home / "site.html")
    page.goto((home / "site.html").as_uri())

    expect(page.locator(".stage")).to_have_count(8)
    expect(page.locator("tbody tr")).to_contain_text("It reaches sat_customer, customer_history, d_customer")

    page.get_by_role("link", name="Harvests").click()
    expect(page.locator("aside a")).to_have_count(2)
    expect(page.locator("tbody tr")).to_have_count(2)
    page.get_by_label("Only with changes").check()
    page.locator("tbody tr").get_by_role("link").click()
    expect(page.locator("tr.bad td")).to_have_text(["name", "varchar(50)", "—", ""])

    page.get_by_role("link", name="name", exact=True).click()
    expect(page.locator(".card a:not(.head)")).to_have_text(["name", "name", "full_name", "full_name"])
    page.get_by_role("searchbox").fill("sat_ <img")
    page.get_by_role("searchbox").press("Enter")
    expect(page.locator(".card a:not(.head)")).to_have_text([ODD, ODD])
    expect(page.locator("img")).to_have_count(0)

    page.get_by_role("link", name="Catalog", exact=True).click()
    expect(page.locator("tr", has_text="fax")).to_contain_text("nothing reads it")
    page.get_by_role("link", name="Bus matrix").click()
    expect(page.locator(".mark")).to_have_text(["✓", "2"])
