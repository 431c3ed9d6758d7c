"""Search, addresses, links and keeping one's place, among 150 sources. All input is real keys and clicks."""

import re
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from playwright.sync_api import expect


def retype(page, text):
    page.locator("input[type=search]").press("ControlOrMeta+a")
    page.keyboard.type(text)


def scrolled(page, selector):
    return page.locator(selector).evaluate("element => element.scrollTop")


@pytest.mark.parametrize("address", ["#journey", "#catalog"])
def test_typing_searches_at_once(visit, large, address):
    page = visit(large, address)
    page.keyboard.type("customer\n")
    expect(page.locator("h1")).to_have_text("customer")


def test_the_keyboard_alone_searches_and_opens(visit, large):
    page = visit(large, "#lineage")
    results = page.locator(".results .name")
    page.keyboard.type("customerx")
    expect(page.locator(".results")).to_have_text("Nothing matches.")
    page.keyboard.press("Backspace")
    expect(results.first).to_have_text("customer")

    page.keyboard.press("Tab")
    expect(page.locator(".results a").first).to_be_focused()
    page.keyboard.type(".ema")  # from the list, typing goes on in the box
    expect(page.locator("input[type=search]")).to_have_value("customer.ema")
    page.keyboard.press("Escape")
    expect(page.locator("input[type=search]")).to_have_value("")

    page.keyboard.type("store 1")
    for key in ("ArrowDown", "ArrowDown", "ArrowDown", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("h1")).to_have_text("store_10")

    page.keyboard.press("/")
    page.keyboard.type("cafe\n")
    expect(page.locator("h1")).to_have_text("Café")


def test_the_best_match_is_first(visit, large):
    page = visit(large, "#lineage")
    for query, best in {
        "CUSTOMER": "#lineage/hop%2Flarge%2Fsources%2Fcustomer",
        "sat café": "#lineage/sat_caf%C3%A9",
        "sat_customer.email": "#lineage/sat_customer/email",
        "field_1": "#lineage/hop%2Flarge%2Fsources%2Fcustomer/field_1",
        "b_cust": "#lineage/hub_customer",
    }.items():
        retype(page, query)
        expect(page.locator(".results a").first).to_have_attribute("href", best)


def test_an_address_that_names_nothing_is_not_found(visit, large):
    page = visit(large, "#lineage/100%")
    expect(page.locator("main")).to_contain_text("no table named “100%”")
    for address, words in {
        "#catalog/nope": "no contract named “nope”",
        "#catalog/customer/nope": "no field of customer named “nope”",
        "#lineage/sat_customer/nope": "no column of sat_customer named “nope”",
        "#harvests/nope": "no harvest named “nope”",
        "#constructor": "no page named “constructor”",
        "#bus/more": "no page named “bus/more”",
        "#lineage/sat_custom": "no table named “sat_custom”",
    }.items():
        page.goto(large.as_uri() + address)
        expect(page.locator("main")).to_contain_text(words)
        expect(page.locator("h1")).to_have_text("Not found")
    page.locator(".similar a").first.click()
    expect(page.locator("h1")).to_have_text("sat_customer")


def test_a_long_table_and_the_search_keep_their_place(visit, large):
    page = visit(large, "#lineage/sat_customer")
    page.keyboard.type("order")
    page.get_by_role("button", name=re.compile(r"Show more \(3\d left")).click()
    page.locator(".results").hover()
    page.mouse.wheel(0, 300)
    page.wait_for_function("() => document.querySelector('.results').scrollTop === 300")
    field = page.locator(".pane a[href$='sat_customer/field_220']")
    field.scroll_into_view_if_needed()
    place = scrolled(page, ".pane")
    assert place > 5000

    def expect_the_same_place(heading):
        expect(page.locator("h1")).to_have_text(heading)
        expect(page.locator("input[type=search]")).to_have_value("order")
        assert (scrolled(page, ".pane"), scrolled(page, ".results")) == (place, 300)

    field.click()
    expect_the_same_place("sat_customer.field_220")
    page.reload()
    expect_the_same_place("sat_customer.field_220")
    page.locator(".card .head").first.click()
    retype(page, "store")
    page.get_by_role("link", name="Bus matrix").click()
    page.go_back()
    expect(page.locator("input[type=search]")).to_have_value("store")
    page.go_back()
    expect_the_same_place("sat_customer.field_220")


def test_the_filters_of_harvests_and_bus_matrix_are_kept(visit, large):
    page = visit(large, "#harvests")
    page.keyboard.type("ticket_1")
    page.get_by_role("link", name="ticket_12").click()
    page.go_back()
    page.reload()
    expect(page.locator("tbody tr")).to_have_count(9)  # ticket_1, and 10 to 17

    page.get_by_role("link", name="Bus matrix").click()
    retype(page, "F_STÖRE")
    page.reload()
    expect(page.locator("tbody td:first-child")).to_have_text(["f_store"])


def test_dimensions_foreign_keys_and_the_rest_of_a_list_are_links(visit, large):
    page = visit(large, "#bus")
    page.locator("th").get_by_role("link", name="d_customer").click()
    expect(page.locator("h1")).to_have_text("d_customer")
    page.locator(".card").get_by_role("link", name="f_order").click()
    page.locator(".reference").get_by_role("link").click()
    expect(page.locator("h1")).to_have_text("d_customer")

    page.goto(large.as_uri() + "#catalog/order_3")
    page.get_by_role("link", name="customer.customer_id").click()
    expect(page.locator("h1")).to_have_text("customer")
    expect(page.locator("tr.chosen td").first).to_have_text("customer_id")

    referring = page.locator("h2:text('Referenced by') + p")
    referring.get_by_role("button", name="137 more").click()
    expect(referring.get_by_role("link")).to_have_count(149)
    referring.get_by_role("link", name="ticket_17").click()
    page.go_back()
    expect(referring.get_by_role("link", name="ticket_17")).to_be_in_viewport()


def test_a_phone_has_every_tab_on_screen_and_can_search(visit, large):
    page = visit(large, screen="phone")
    for name in ("Catalog", "Harvests", "Bus matrix", "Journey", "Lineage"):
        tab = page.locator("nav").get_by_role("link", name=name)
        expect(tab).to_be_in_viewport(ratio=1)
        tab.tap()
        expect(tab).to_have_attribute("aria-current", "page")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.locator("input[type=search]").tap()
    page.keyboard.type("store_3")
    page.locator(".results a").first.tap()
    expect(page.locator(".results")).to_be_hidden()
    expect(page.locator(".card", has_text="sat_store_3")).to_be_in_viewport(ratio=1)


def test_it_works_from_a_web_server_and_in_a_frame_without_storage(browser, large):
    (large.parent / "framed.html").write_text(
        '<iframe sandbox="allow-scripts" src="site.html#catalog" width="1000" height="600"></iframe>'
    )
    handler = partial(SimpleHTTPRequestHandler, directory=large.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, browser.new_page() as page:
        Thread(target=server.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{server.server_port}/framed.html")
        frame = page.frame_locator("iframe")
        frame.locator("input").click()
        page.keyboard.type("cafe\n")
        expect(frame.locator("h1")).to_have_text("Café")
        server.shutdown()
