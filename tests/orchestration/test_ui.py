"""The whole repair in a browser, on `hopcat dev` and the demo's project."""

import html
import re
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect
from servers import asset_keys, eventually, free_port, graphql, running, statuses, webhook

from hopcat_dagster.demo import play, write_project

HELD = {"dv/sat_customer", "bv/customer_history", "dm/dim_customer", "dm/fct_sales"}
WAIT = 90_000
MATERIALIZE = "__ASSET_JOB"


def materializations(port):
    nodes = graphql(port, "{assetNodes {assetKey {path} assetMaterializations {runId}}}")["assetNodes"]
    counts = {"/".join(each["assetKey"]["path"]): len(each["assetMaterializations"]) for each in nodes}
    return {key: count for key, count in counts.items() if key[:3] in ("dv/", "bv/", "dm/")}


@pytest.mark.slow
def test_drift_is_announced_held_accepted_and_caught_up(home, tmp_path, browser, hopcat):
    page = browser.new_page(viewport={"width": 1600, "height": 1000})
    page.set_default_timeout(WAIT)
    write_project(home)
    next(play(home))
    port, log = free_port(), tmp_path / "dev.log"
    with (home / "hopcat.yaml").open("a") as settings:
        settings.write("  mail: {data_vault: [models/mail.yaml]}\n")
        settings.write(f"notify: {{webhook: '${{HOOK}}', ui_url: 'http://127.0.0.1:{port}'}}\n")
    (home / "models/mail.yaml").write_text("hubs: [")

    def visit(path):
        page.goto(f"http://127.0.0.1:{port}{path}")

    with (
        webhook() as (url, messages),
        running("hopcat", "-C", home, "dev", "-p", port, log=log, env={"HOOK": url}),
    ):
        eventually(lambda: "dm/fct_sales" in asset_keys(port))
        assert "The group mail is left out" in log.read_text()
        page.add_init_script("localStorage.setItem('communityNux', '1')")
        visit("/locations/hopcat/asset-groups/sales/lineage")
        page.get_by_role("button", name=re.compile("Materialize all")).click()
        eventually(lambda: statuses(port, MATERIALIZE))
        page.goto("about:blank")  # an open page polls, which slows the runs
        eventually(lambda: statuses(port, MATERIALIZE) == ["SUCCESS"])

        nodes = graphql(port, "{assetNodes {staleStatus}}")["assetNodes"]
        assert {node["staleStatus"] for node in nodes} == {"FRESH"}

        (home / "models/mail.yaml").write_text("hubs: {hub_contact: {key: customer_id, sources: [customer]}}")
        eventually(lambda: "dv/hub_contact" in asset_keys(port))

        with closing(sqlite3.connect(home / "data/sources/crm.sqlite")) as crm:
            crm.execute("ALTER TABLE customer RENAME COLUMN phone TO mobile")
        hopcat(home, "update", "sales", exits=1)
        alert = eventually(lambda: messages)[0]
        page.goto(html.unescape(re.search(r"http://\S+", alert)[0]))
        expect(page.get_by_text("customer.phone is gone from the source").first).to_be_visible(timeout=WAIT)

        visit("/assets/contract/customer")
        page.get_by_placeholder("Filter columns").click()
        page.keyboard.type("phone")
        page.get_by_role("link", name="dim_customer.phone").click()
        expect(page.get_by_role("link", name="sat_customer.phone")).to_be_visible(timeout=WAIT)
        page.get_by_role("tab", name="Checks").click()
        page.get_by_role("link", name="Accept the rename in customer").click()
        expect(page.get_by_text('"mobile"')).to_be_visible(timeout=WAIT)
        page.get_by_role("button", name="Launch Run").click()
        eventually(lambda: statuses(port, "sales_accept_drift"))
        page.goto("about:blank")
        eventually(lambda: statuses(port, "sales_wave") == ["SUCCESS"])
        eventually(lambda: "Cleared: customer.phone" in messages[-1])
        assert {key for key, count in materializations(port).items() if count == 2} == HELD

        (home / "models/mart.yaml").write_text("facts: [")
        eventually(lambda: "keeps the last good graph" in log.read_text())
        assert "dm/fct_sales" in asset_keys(port)
