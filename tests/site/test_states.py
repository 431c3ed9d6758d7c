"""The site after drift, quality rules and loads. Every page gives the same answer."""

from bookshop import BUSINESS, CONFIG, SOURCES, VAULT, bookshop, create_sources, crm
from playwright.sync_api import expect

from hopcat_dagster.demo import play, write_project
from hopcat_dagster.demo.shop import SOURCES as DEMO_SOURCES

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


def exported(hopcat, home, visit, address=""):
    hopcat(home, "export", "site", "-o", home / "site.html")
    return visit(home / "site.html", address)


def check(page, name):
    return page.locator(".item", has_text=name)


def test_held_tables_are_all_named_and_marked_before_and_after_the_load(home, hopcat, visit):
    held = ["sat_customer", "customer_history", "dim_customer", "fct_sales"]
    write_project(home)
    next(play(home))
    crm(home / DEMO_SOURCES, "ALTER TABLE customer DROP COLUMN email")
    hopcat(home, "harvest")
    page = exported(hopcat, home, visit)
    expect(check(page, "Gate")).to_contain_text("holds 4 tables")
    expect(page.locator(".holds a")).to_have_text(held)
    expect(page.locator("a.entry:has(.pill:text-is('held')) .name")).to_have_text(held)

    page.locator(".holds a").last.click()
    expect(page.locator(".card:has(.pill:text-is('held')) b")).to_have_text(held)
    page.locator(".note").get_by_role("link", name="customer.email").click()
    expect(page.locator("tr.chosen .pill")).to_have_text(["personal", "blocking"])

    assert "16 loaded, 4 held" in hopcat(home, "update", exits=1)
    page = exported(hopcat, home, visit)
    expect(check(page, "Last load").locator(".pill")).to_have_text("partly held")
    expect(page.locator("main")).not_to_contain_text("failed")


def test_a_rule_added_since_the_last_load_is_not_measured(home, hopcat, visit):
    bookshop(home)
    create_sources(home)
    crm(home, "INSERT INTO customer (customer_id) VALUES (1)")
    hopcat(home, "harvest")
    rules = "    quality: {sources: {customer: {not_null: [email, city]}}}\n"
    (home / "hopcat.yaml").write_text(CONFIG + rules)
    page = exported(hopcat, home, visit)
    expect(check(page, "Source quality").locator(".pill")).to_have_text("not measured")
    expect(page.locator("main")).not_to_contain_text("0 broken")

    hopcat(home, "update", exits=1)
    page = exported(hopcat, home, visit)
    expect(check(page, "Source quality")).to_contain_text("2 rules, 2 broken")
    expect(page.locator(".problems a").first).to_contain_text("customer.")


def test_a_failed_table_is_marked_without_the_data_that_its_error_quotes(home, hopcat, visit):
    bookshop(home)
    create_sources(home)
    crm(home, "INSERT INTO orders (order_id, customer_id, amount) VALUES (1, 1, 'Zebedee')")
    assert "Zebedee" in hopcat(home, "update", exits=1)
    page = exported(hopcat, home, visit, "#lineage/sat_order")
    expect(page.locator("h1 ~ .pill")).to_have_text("failed")
    assert "Zebedee" not in (home / "site.html").read_text()


def test_a_change_of_kind_and_an_acknowledged_removal_have_one_answer(home, hopcat, visit):
    bookshop(home)
    changed = {
        "customer": {name: kind for name, kind in SOURCES["customer"].items() if name != "fax"},
        "orders": SOURCES["orders"] | {"amount": "text"},
    }
    create_sources(home, changed)
    hopcat(home, "harvest")
    report = hopcat(home, "gate", "--json", exits=1)
    [removal] = (finding for finding in report["findings"] if finding["field"] == "fax")
    hopcat(
        home,
        "gate",
        "--source",
        "customer",
        "--acknowledge",
        removal["issue_id"],
        "--comment",
        "Unused",
        exits=1,
    )
    page = exported(hopcat, home, visit)

    for source, field, state, verdict in (
        ("orders", "amount", "blocking", "blocking"),
        ("customer", "fax", "ok", "acknowledged"),
    ):
        page.locator("nav").get_by_role("link", name="Journey").click()
        page.locator(".stage").get_by_role("link", name=source).first.click()
        expect(page.locator("h1 ~ .pill")).to_have_text(state)
        page.get_by_role("link", name="Open in the catalog").click()
        expect(page.locator("h1 ~ .pill")).to_have_text(state)
        expect(page.locator(".problems tr", has_text=field).locator(".pill")).to_have_text(verdict)
        page.locator("h2:text('Harvests') + .sheet a").first.click()
        expect(page.locator("h1 ~ .pills")).to_have_text(verdict)
        expect(page.locator(".comparison tr", has_text=field).locator(".pill")).to_have_text(verdict)


def test_a_column_that_left_the_model_says_so(home, hopcat, visit):
    bookshop(home)
    create_sources(home)
    hopcat(home, "update")
    (home / "business.yaml").write_text(BUSINESS.replace("email: email, ", ""))
    page = exported(hopcat, home, visit, "#lineage/customer_history")
    expect(page.locator("td", has_text="left the model").locator("a")).to_have_text(["email"])
