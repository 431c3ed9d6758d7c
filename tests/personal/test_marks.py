"""Personal fields: how far the mark reaches, where it is forbidden, and that no message has such a value."""

import json
import re

import pytest
from planted import files_with

from hopcat_core import load_group, open_project
from hopcat_core.personal import marks_of

COLUMNS = "id integer primary key, email text, city text"
VAULT = """
hubs: {hub_s: {key: id, sources: s}}
satellites: {sat_s: {parent: hub_s, source: s, attributes: [{mail: email}, city]}}
"""
BUSINESS = """
tables:
  contacts:
    sql: >
      SELECT h.id, split_part(s.mail, '@', 2) AS domain, s.city
      FROM {{ ref('sat_s') }} s JOIN {{ ref('hub_s') }} h ON h.s_hk = s.s_hk WHERE s.mail <> ''
"""
MART = """
dimensions: {dim_s: {from: contacts, key: [id], attributes: [{host: {source: domain}}, city]}}
facts: {fct_s: {from: contacts, dimensions: [dim_s], degenerate: [city]}}
"""
SECRET = "zq7secret"


def marked(lab, hopcat, **settings):
    lab.table("s", COLUMNS, [(1, f"ann@{SECRET}", "Oslo")], delivery_type="FULL_SNAPSHOT")
    hopcat(lab.home, "catalog", "set", "s", "--field", "email", "--personal")
    lab.models(VAULT, BUSINESS, MART, **settings)


def test_the_mark_follows_values_and_not_keys_or_filters(quick, hopcat):
    marked(quick, hopcat)
    hopcat(quick.home, "catalog", "set", "s", "--field", "loud", "--expression", "upper(email)")
    hopcat(quick.home, "catalog", "refresh")
    hopcat(quick.home, "export", "site")
    [page] = quick.home.rglob("*.html")
    document = next(
        found
        for text in re.findall(r"<script[^>]*>(\{.*?)</script>", page.read_text(), re.DOTALL)
        if "nodes" in (found := json.loads(text))
    )
    assert {node["name"]: node["personal"] for node in document["nodes"]} == {
        "s": ["email", "loud"], "hub_s": [], "sat_s": ["mail"], "contacts": ["domain"], "dim_s": ["host"],
        "fct_s": [],
    }  # fmt: skip

    hopcat(quick.home, "catalog", "set", "s", "--field", "email", "--unset", "personal")
    assert not marks_of(load_group(open_project(quick.home))).exist


def test_a_forbidden_column_counts_until_its_values_are_gone(lab, hopcat):
    marked(lab, hopcat)
    lab.load(1)
    lab.models(VAULT, BUSINESS, MART, group="forbid_personal: [dm]")
    assert "dim_s: Its column host is made from s.email" in hopcat(lab.home, "model", "check", exits=1)

    without = MART.replace("{host: {source: domain}}, ", "")
    lab.models(VAULT, BUSINESS, without)
    lab.load(2)
    lab.models(VAULT, BUSINESS, without, group="forbid_personal: ['dim_*']")
    result = lab.attempt(3)["dim_s"]
    assert result.status == "SKIPPED" and "host has left the model, but still holds s.email" in result.message
    lab.warehouse.sql(re.search("`(ALTER .*)`", result.message)[1])
    lab.load(4)

    lab.models(VAULT, BUSINESS, without, group="forbid_personal: [dim_x]")
    assert "Did you mean 'dim_s'?" in hopcat(lab.home, "model", "check", exits=1)


BAD_DAYS = {
    "a bad value": (f"id,born,email\n1,{SECRET},a\n", VAULT.replace("city", "born"), ""),
    "a rejected row": (f"id,born,email\n1,{SECRET},a\n2,{SECRET},b\n", VAULT.replace("city", "born"), ""),
    "too long": (
        f"id,born,email\n1,,{SECRET}\n",
        VAULT.replace(", city]", "], types: {mail: varchar(3)}"),
        "",
    ),
    "a key twice": (
        f"id,born,email\n1,,{SECRET}\n2,,{SECRET}\n",
        VAULT.replace("key: id", "key: email").replace("{mail: email}, city", "id"),
        "",
    ),
    "the database's error": (
        f"id,born,email\n1,,{SECRET}\n",
        VAULT.replace(", city", ""),
        "tables: {t: {sql: 'SELECT CAST(mail AS integer) AS n FROM sat_s'}}",
    ),
}


@pytest.mark.parametrize("case", BAD_DAYS)
def test_no_message_report_or_history_has_a_personal_value(lab, hopcat, tmp_path, case):
    rows, vault, business = BAD_DAYS[case]
    limit = {"reject_rows": "1"} if case == "a rejected row" else {}
    lab.files({"a.csv": "id,born,email\n1,2001-01-01,a\n"}, key=["id"], **limit)
    hopcat(lab.home, "catalog", "set", "s", "--field", "email", "--field", "born", "--personal")
    lab.models(vault, business)
    lab.deliver({"a.csv": rows})
    said = hopcat(lab.home, "update", "--report", lab.home / "reports", exits=1)
    assert "personal" in said.replace(str(tmp_path), "") and SECRET not in said
    assert files_with(lab.home, SECRET) == ["s/a.csv"]


def test_verify_and_data_sets_show_no_personal_value(quick, hopcat):
    marked(quick, hopcat)
    quick.load(1)
    query = "SELECT id, upper(x) AS y, city FROM (SELECT id, domain AS x, city FROM contacts) AS c"
    for name, origin in (("a", ("--table", "sat_s")), ("b", ("--source", "s")), ("c", ("--query", query))):
        assert "Left empty, as personal" in hopcat(quick.home, "dataset", "write", name, *origin)
        hopcat(quick.home, "dataset", "check", name, *origin)
    assert hopcat(quick.home, "dataset", "read", "c", "--json") == [{"id": 1, "y": None, "city": "Oslo"}]
    assert files_with(quick.home, SECRET) == []

    quick.warehouse.sql("DELETE FROM contacts")
    said = hopcat(quick.home, "verify", "--sources", exits=1)
    assert "domain = <personal>, city = Oslo" in said and SECRET not in said
