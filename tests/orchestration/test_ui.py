"""The whole repair in a browser, on `hopcat dev` and the demo's project."""

import re
import sqlite3
from contextlib import closing

from playwright.sync_api import expect
from servers import asset_keys, eventually, free_port, graphql, running, statuses, webhook

from hopcat_dagster.demo import play, write_project

HELD = {"dv/sat_customer", "bv/customer_history", "dm/dim_customer", "dm/fct_sales"}
MATERIALIZE = "__ASSET_JOB"


def materializations(port):
    nodes = graphql(port, "{assetNodes {assetKey {path} assetMaterializations {runId}}}")["assetNodes"]
    counts = {"/".join(each["assetKey"]["path"]): len(each["assetMaterializations"]) for each in nodes}
    return {key: count for key, count in counts.items() if key[:3] in ("dv/", "bv/", "dm/")}


def test_drift_is_announced_held_accepted_and_caught_up(home, tmp_path, browser):
    page = browser.new_page(viewport={"width": 1600, "height": 1000})
    page.set_default_timeout(90_000)
    write_project(home)
    next(play(home))
    port, log = free_port(), tmp_path / "dev.log"
    with (home / "hopcat.yaml").open("a") as settings:
        settings.write("notify: {webhook: '${HOOK}'}\n")

    def visit(path):
        page.goto(f"http://127.0.0.1:{port}{path}")

    def materialize_all(expected):
        visit("/locations/hopcat/asset-groups/sales/lineage")
        page.get_by_role("button", name=re.compile("Materialize all")).click()
        eventually(lambda: statuses(port, MATERIALIZE) == expected)
        page.goto("about:blank")  # an open page polls, which slows the runs

    with (
        webhook() as (url, messages),
        running("hopcat", "-C", home, "dev", "-p", port, log=log, env={"HOOK": url}),
    ):
        eventually(lambda: "dm/fct_sales" in asset_keys(port))
        page.add_init_script("localStorage.setItem('communityNux', '1')")
        materialize_all(["SUCCESS"])

        with closing(sqlite3.connect(home / "data/sources/crm.sqlite")) as crm:  # phone becomes a number
            crm.executescript(
                "ALTER TABLE customer DROP COLUMN phone; ALTER TABLE customer ADD phone INTEGER"
            )
        materialize_all(["SUCCESS", "FAILURE"])
        assert {key for key, count in materializations(port).items() if count == 1} == HELD
        assert "dim_customer (phone)" in eventually(lambda: messages)[0]
        visit("/assets/sales/drift")
        expect(page.get_by_role("cell", name="phone", exact=True)).to_be_visible(timeout=60_000)

        visit("/locations/hopcat/jobs/sales_accept_drift/playground")
        page.get_by_role("button", name="Launch Run").click()
        eventually(lambda: statuses(port, "sales_accept_drift"))
        page.goto("about:blank")
        eventually(lambda: statuses(port, "sales_wave") == ["SUCCESS"])
        assert {key for key, count in materializations(port).items() if count == 2} == HELD
        eventually(lambda: len(messages) == 2)
        assert [text.count("Cleared") for text in messages] == [0, 1]
        assert "Reloaded." in log.read_text()  # for the accepted contract

        (home / "models/mart.yaml").write_text("facts: [")
        eventually(lambda: "keeps the last good graph" in log.read_text())
        assert "dm/fct_sales" in asset_keys(port)
