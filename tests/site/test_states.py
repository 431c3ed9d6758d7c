"""The site after drift, quality rules and loads. Every page gives the same answer."""

from bookshop import SOURCES, VAULT, bookshop, create_sources, crm
from playwright.sync_api import expect

ODD = "</script><img src=x>"


def test_a_reader_follows_drift_through_every_page(home, hopcat, visit):
    sources = SOURCES | {"customer": SOURCES["customer"] | {ODD: "text"}}
    bookshop(home, {"vault.yaml": VAULT.replace("email, city]", f"email, city, '{ODD}']")}, sources)
    create_sources(home, sources)
    hopcat(home, "harvest")
    crm(home, "ALTER TABLE customer DROP COLUMN name")
    hopcat(home, "harvest")
    hopcat(home, "export", "site", "-o", home / "site.html")
    page = visit(home / "site.html")

    expect(page.locator(".stage")).to_have_count(8)
    expect(page.locator("tbody tr")).to_contain_text("sat_customer, customer_history, d_customer")

    page.get_by_role("link", name="Harvests").click()
    expect(page.locator("aside a")).to_have_count(2)
    expect(page.locator("tbody tr")).to_have_count(2)
    page.get_by_label("Only with changes").click()
    page.locator("tbody tr").get_by_role("link").click()
    expect(page.locator("tr.red td")).to_have_text(["name varchar(50)", "—", "blocking"])

    page.get_by_role("link", name="name", exact=True).click()
    expect(page.locator(".card .line")).to_have_text(["name", "name", "full_name", "full_name"])
    page.keyboard.type("/sat_ <img\n")
    expect(page.locator(".card .line")).to_have_text([ODD, ODD])
    expect(page.locator("img")).to_have_count(0)

    page.get_by_role("link", name="Catalog", exact=True).click()
    page.locator("tbody").get_by_role("link", name="customer").click()
    expect(page.locator("tr", has_text="fax")).to_contain_text("nothing reads it")
    page.get_by_role("link", name="Bus matrix").click()
    expect(page.locator(".mark")).to_have_text(["✓", "2"])
