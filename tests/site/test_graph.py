"""The lineage graph among 150 sources: what is in view, zooming, and what the legend says."""

import pytest
from playwright.sync_api import expect

OUT_OF_VIEW = """canvas => {
    const view = canvas.getBoundingClientRect();
    const inside = ({ left, right, top, bottom }) =>
        left >= view.left && right <= view.right && top >= view.top && bottom <= view.bottom;
    const cards = [...canvas.querySelectorAll(".card, .tile")];
    return cards.filter((card) => !inside(card.getBoundingClientRect())).length;
}"""


def card(page, name):
    return page.locator(f'.card:has(.head[title="{name}"])')


def out_of_view(page):
    return page.locator(".canvas").evaluate(OUT_OF_VIEW)


def wires(page, selector):
    return page.locator(selector).evaluate_all("paths => paths.map((path) => path.classList[0])")


def test_a_tables_nearest_neighbours_start_in_view(visit, large):
    page = visit(large, "#bus")
    for table, neighbours in {
        "ticket_17": ["hub_ticket_17", "hub_customer", "lnk_ticket_17", "sat_ticket_17"],
        "customer": ["hub_customer", "sat_customer"],
        "hub_customer": ["customer", "sat_customer", "d_customer"],
        "lnk_store_9": ["store_9", "hub_store_9", "hub_customer"],
        "f_order": ["hub_customer", "d_customer"],
    }.items():
        page.goto(f"{large.as_uri()}#lineage/{table}")
        expect(page.locator("h1")).to_have_text(table)
        for name in (table, *neighbours):
            expect(card(page, name)).to_be_in_viewport(ratio=0.99)


def test_more_shows_the_rest_without_leaving_the_trace(visit, large):
    page = visit(large, "#lineage/hub_customer")
    sources = page.locator(".card.source")
    page.get_by_role("button", name=f"Show {150 - sources.count()} more").first.click()
    expect(sources).to_have_count(150)
    page.reload()
    expect(sources).to_have_count(150)
    page.get_by_role("button", name="Show fewer").click()
    expect(card(page, "hub_customer")).to_be_in_viewport()
    assert sources.count() < 12

    page.goto(f"{large.as_uri()}#lineage/sat_customer/email")
    card(page, "mailing").get_by_role("button", name="4 more").click()
    expect(card(page, "mailing").locator("a.line")).to_have_text([f"copy_{i}" for i in range(10)])
    expect(page.locator("h1")).to_have_text("sat_customer.email")


def test_the_whole_group_fits_and_can_be_zoomed_and_dragged(visit, large):
    page = visit(large, "#lineage")
    zoom = page.get_by_role("status", name="Zoom")
    expect(page.locator(".tile")).to_have_count(150 * 3 + 149 + 3 + 8)
    assert out_of_view(page) == 0
    fitted = zoom.inner_text()

    page.locator('.tile[href="#lineage/sat_store_3"]').hover()
    expect(page.locator(".tile.lit")).to_have_text(["store_3", "hub_store_3", "sat_store_3"])

    for _ in range(3):
        page.get_by_role("button", name="Zoom in").click()
    assert out_of_view(page) > 300
    page.get_by_role("button", name="Fit").click()
    assert out_of_view(page) == 0

    page.locator(".canvas").hover()
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    expect(zoom).not_to_have_text(fitted)
    page.locator(".canvas").press("0")
    expect(zoom).to_have_text(fitted)

    page.goto(f"{large.as_uri()}#lineage/store_3")
    for _ in range(5):
        page.locator(".canvas").press("+")
    before, canvas = card(page, "hub_store_3").bounding_box(), page.locator(".canvas").bounding_box()
    page.mouse.move(canvas["x"] + 200, canvas["y"] + 4)
    page.mouse.down()
    page.mouse.move(canvas["x"] + 160, canvas["y"] + 4, steps=2)
    page.mouse.up()
    dragged = card(page, "hub_store_3").bounding_box()
    assert dragged["x"] == before["x"] - 40
    page.reload()
    expect(zoom).to_have_text("200%")
    assert card(page, "hub_store_3").bounding_box() == dragged


def test_a_column_that_is_value_and_filter_has_both_edges(visit, large):
    page = visit(large, "#lineage/sat_customer/email")
    card(page, "reachable").hover()
    assert sorted(wires(page, ".graph .lit")) == ["copy", "rows"]
    page.locator("tr.chosen").get_by_role("button").click()
    expect(page.locator("tr.chosen")).to_contain_text("reachable (rows)")
    page.get_by_label("Keys, joins and filters").click()
    assert "rows" not in wires(page, ".graph path")


def test_the_legend_has_just_the_marks_that_are_drawn(visit, large):
    page, seen = visit(large, "#bus"), set()
    for trace in (
        "sat_customer.email",
        "store_3.id_115",
        "hub_store_3.store_3_hk",
        "f_order.customer_key",
        "store_3",
    ):
        page.goto(f"{large.as_uri()}#lineage/{trace.replace('.', '/')}")
        expect(page.locator("h1")).to_have_text(trace)
        assert sorted(wires(page, ".legend path")) == sorted(set(wires(page, ".graph path")))
        layers = "elements => elements.map((element) => element.classList[1])"
        drawn = page.locator(".card").evaluate_all(layers)
        assert set(page.locator(".legend .dot").evaluate_all(layers)) == set(drawn)
        seen.update(wires(page, ".legend path"))
    assert seen == {"feeds", "copy", "derive", "hash", "key", "rows", "assumed"}


def test_the_graph_or_the_details_can_have_the_whole_page(visit, large):
    page = visit(large, "#lineage/hub_customer")
    drawn = page.locator(".card").count()
    page.locator("select").press("ArrowDown")
    expect(page.locator(".pane")).to_be_hidden()
    assert page.locator(".card").count() > drawn
    page.locator("select").press("ArrowDown")
    page.reload()
    expect(page.locator(".canvas")).to_be_hidden()
    page.locator("select").press("Home")
    expect(card(page, "sat_customer")).to_be_in_viewport()


def test_two_fingers_zoom_the_graph_on_a_phone(visit, large):
    page = visit(large, "#lineage/sat_store_3", screen="phone")
    before, screen = card(page, "sat_store_3").bounding_box(), page.context.new_cdp_session(page)
    for kind, fingers in (("touchStart", (140, 220)), ("touchMove", (100, 260)), ("touchEnd", ())):
        points = [{"x": x, "y": before["y"] - 40} for x in fingers]
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    assert card(page, "sat_store_3").bounding_box()["width"] == pytest.approx(2 * before["width"], rel=0.01)
