"""`hopcat erase`"""

import hashlib
import subprocess
import sys
from contextlib import suppress
from datetime import date
from functools import partial
from itertools import count

import pytest
from lab import Lab
from people import PLANTED, SPARED, TABLES, customers, open_shop
from planted import files_with, tables_with

from hopcat_core.warehouse.engines.duckdb import DuckDB

VAULT = """
hubs: {hub_s: {key: id, sources: s}}
satellites: {sat_s: {parent: hub_s, source: s, attributes: [email, city]}}
"""
COLUMNS = "id integer primary key, email text, city text"
ROWS = [(1, PLANTED, "Oslo"), (2, SPARED, "Bern")]


def sizes(lab):
    return [bag.total() for bag in lab.bags([f"SELECT 1 FROM {table}" for table in TABLES])]


def spared(lab):
    """How often each table has a value of the other customer."""
    bags = lab.bags([f"SELECT * FROM {table}" for table in TABLES])
    return [str(list(bag.elements())).lower().count(SPARED) for bag in bags]


def holders(lab, tmp_path):
    """The tables and files that have a planted value, other than the sources'."""
    source = lab.source.connection.database.rpartition("/")[2]
    files = (name for name in files_with(tmp_path, PLANTED) if name != source and not name.endswith(".csv"))
    return [*tables_with(lab.warehouse, PLANTED), *files]


def simple(lab, hopcat, vault=VAULT, **settings):
    lab.table("s", COLUMNS, ROWS, delivery_type="FULL_SNAPSHOT")
    hopcat(lab.home, "catalog", "set", "s", "--field", "email", "--personal")
    lab.models(vault, **settings)
    lab.load(1)


def test_the_values_go_from_everywhere_and_never_come_back(lab, hopcat, tmp_path):
    rules = "quality: {sources: {customer: {not_null: [name]}}, targets: {sat_order: {not_null: [address]}}}"
    open_shop(lab, hopcat, group=rules)
    before, tables = (sizes(lab), spared(lab)), tables_with(lab.warehouse, PLANTED)
    kept = {name.split("_")[1] for name in tables if name.startswith("hopcat_")}
    assert kept == {"source", "undo", "rows", "rejected"}

    assert "Nothing was erased" in hopcat(lab.home, "erase", "hub_customer", "1", exits=1)
    assert tables_with(lab.warehouse, PLANTED) == tables
    said = hopcat(lab.home, "erase", "hub_customer", "1", "--yes")
    assert "call/1.csv" in said and "Backups" in said and PLANTED not in said
    assert holders(lab, tmp_path) == [] and (sizes(lab), spared(lab)) == before
    assert lab.rows("SELECT sum(amount) FROM fct_order") == [(12,)]
    hopcat(lab.home, "verify", "--sources")

    for number, options in ((3, {}), (4, {"full_read": True})):
        assert not any(lab.load(number, **options).values())
        assert (sizes(lab), spared(lab)) == before
    lab.fill("customer", customers(3))
    lab.deliver({"3.csv": f"call_id,id,note,minutes\n0,1,{PLANTED} rang late,1\n"}, "call")
    assert lab.load(5)["sat_customer"] == 1
    assert holders(lab, tmp_path) == []
    for _ in range(4):
        hopcat(lab.home, "undo", "--yes")
    assert holders(lab, tmp_path) == []
    assert lab.rows("SELECT name FROM dim_customer WHERE id > 0") == [(None,), (f"bob1 {SPARED}",)]


@pytest.mark.slow
@pytest.mark.parametrize(("warehouse", "source"), [("postgresql", "in place"), ("duckdb", "mysql")])
def test_the_next_look_goes_on_from_the_last_and_keeps_no_value(home, database, hopcat, warehouse, source):
    lab = Lab(home, database(warehouse), None if source == "in place" else database(source))
    simple(lab, hopcat)
    hopcat(home, "erase", "hub_s", "1", "--yes")
    assert lab.sources(2)["s"].rows_read == 0
    lab.source.sql(f"UPDATE {lab.schema}.s SET city = 'Rome' WHERE id = 1")
    assert lab.sources(3)["s"].rows_changed == 1
    assert lab.rows("SELECT email, city FROM sat_s") == [(None, "Oslo"), (None, "Rome"), (SPARED, "Bern")]


def test_a_new_warehouse_with_another_recipe_does_not_get_them(quick, hopcat, database):
    simple(quick, hopcat, VAULT + "hash: {algorithm: sha256, form: binary}")
    hopcat(quick.home, "erase", "hub_s", "1", "--yes")
    quick.warehouse = database("duckdb")
    quick.models(VAULT)
    quick.load(2)
    assert quick.rows("SELECT email, city FROM sat_s") == [(None, "Oslo"), (SPARED, "Bern")]


def test_dated_files_held_deliveries_quarantine_and_retired_columns(lab, hopcat, tmp_path):
    rows = f"id,day,shop,email\n1,2023-01-01,5,{PLANTED}\n1,2023-01-02,,{PLANTED}2\n2,2023-01-02,5,{SPARED}\n"
    lab.files({"a.csv": rows}, as_of="day")
    hopcat(lab.home, "catalog", "set", "s", "--field", "email", "--personal")
    vault = """
    hubs: {hub_s: {key: id, sources: s}, hub_shop: {key: shop, sources: s}}
    links: {lnk: {hubs: [hub_s, hub_shop], sources: s, orphans: quarantine}}
    satellites:
      sat_s: {parent: hub_s, source: s, attributes: [email, {old: email}, shop]}
      sat_lnk: {parent: lnk, source: s, attributes: [email]}
    """
    lab.models(vault)
    lab.load(1)
    lab.models(vault.replace("{old: email}, ", ""))
    lab.load(2)
    assert "dv_orphan_quarantine" in tables_with(lab.warehouse, PLANTED)
    lab.deliver({"a.csv": rows + f"3,2023-01-03,5,{PLANTED}3\n"})
    lab.load(3, tables=("hub_shop",))

    hopcat(lab.home, "erase", "hub_s", "1", "3", "--yes")
    assert holders(lab, tmp_path) == []
    assert lab.load(4, full_read=True)["sat_s"] == 1
    assert holders(lab, tmp_path) == []
    assert lab.rows("SELECT count(*), count(email), count(old) FROM sat_s") == [(4, 1, 1)]


def test_what_was_written_before_the_mark_is_cleaned(quick, hopcat, tmp_path):
    quick.table("s", COLUMNS, ROWS, delivery_type="FULL_SNAPSHOT")
    quick.models(VAULT, "tables: {t: {sql: 'SELECT CAST(min(email) AS integer) AS n FROM sat_s'}}")
    hopcat(quick.home, "update", "--report", quick.home / "reports", exits=1)
    hopcat(quick.home, "dataset", "write", "x", "--table", "sat_s")
    (quick.home / "notes.txt").write_text(PLANTED)
    assert len(files_with(quick.home, PLANTED)) == 5

    hopcat(quick.home, "catalog", "set", "s", "--field", "email", "--personal")
    assert "yours to change: notes.txt." in hopcat(quick.home, "erase", "hub_s", "1", "--yes")
    assert files_with(quick.home, PLANTED) == ["notes.txt"]
    assert files_with(quick.home, SPARED) == ["datasets/x.csv"]


def test_an_erasure_that_was_stopped_is_run_again(quick, hopcat, tmp_path, monkeypatch):
    simple(quick, hopcat)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(DuckDB, "purge", lambda *_: 1 / 0)
        hopcat(quick.home, "erase", "hub_s", "1", "--yes")
    hopcat(quick.home, "erase", "hub_s", "1", "--yes")
    assert holders(quick, tmp_path) == []
    assert quick.rows("SELECT hub, count(*) FROM hopcat_erased GROUP BY hub") == [("hub_s", 1)]


def test_it_refuses_what_could_erase_the_wrong_person(quick, hopcat):
    quick.table("agent", "agent_id integer primary key, name text", [(1, PLANTED)])
    quick.table("s", f"{COLUMNS}, agent_id integer", [(1, SPARED, "Oslo", 1)])
    quick.models(
        """
        hubs: {hub_s: {key: id, sources: s}, hub_agent: {key: agent_id, sources: [agent, s]}}
        satellites: {sat_s: {parent: hub_s, source: s}, sat_agent: {parent: hub_agent, source: agent}}
        """
    )
    quick.load(1)

    def erase(*words, exits):
        return hopcat(quick.home, "erase", *words, "--yes", exits=exits)

    assert "has no personal field" in erase("hub_agent", "1", exits=2)
    hopcat(quick.home, "catalog", "set", "agent", "--field", "name", "--personal")
    hopcat(quick.home, "catalog", "set", "s", "--field", "email", "--personal")
    assert "Did you mean 'hub_agent'?" in erase("hub_agnet", "1", exits=2)
    assert "with `--of agent_id` or `--of id`" in erase("hub_agent", "1", exits=2)
    hopcat(quick.home, "catalog", "set", "s", "--field", "email", "--personal", "--of", "id")
    assert "has no key '7''; --'" in erase("hub_agent", "1", "7'; --", exits=1)
    assert "not of hub_agent: s.email" in erase("hub_agent", "1", exits=0)
    assert tables_with(quick.warehouse, PLANTED) == []
    assert quick.rows("SELECT email FROM sat_s") == [(SPARED,)]


@pytest.mark.slow
def test_a_prefixed_key_is_erased_in_another_group_too_and_its_namesake_stays(quick, hopcat):
    for name, email in (("s", PLANTED), ("t", SPARED)):
        quick.table(name, COLUMNS, [(1, email, "Oslo")], delivery_type="FULL_SNAPSHOT")
        hopcat(quick.home, "catalog", "set", name, "--field", "email", "--personal")
    quick.models(
        """
        hubs: {hub_s: {key: id, sources: [s, t], key_prefixes: {s: s, t: t}}}
        satellites: {sat_s: {parent: hub_s, source: s}, sat_t: {parent: hub_s, source: t}}
        """
    )
    quick.load(1)
    both = "SELECT s_hk, email FROM sat_s UNION ALL SELECT s_hk, email FROM sat_t"
    (quick.home / "mart.yaml").write_text(
        f"dimensions: {{dim: {{sql: '{both}', key: s_hk, attributes: email}}}}"
    )
    hopcat(quick.home, "model", "add", quick.home / "mart.yaml", "--group", "mart")
    hopcat(quick.home, "update", "mart")

    hopcat(quick.home, "erase", "hub_s", "s:1", "--yes")
    assert tables_with(quick.warehouse, PLANTED) == []
    for group in ("all", "mart"):
        hopcat(quick.home, "update", group, "--full-read")
    assert quick.rows("SELECT email FROM dim WHERE s_hk IN (SELECT s_hk FROM hub_s)") == [(None,), (SPARED,)]


@pytest.mark.slow
def test_a_renamed_column_that_waits_is_erased_before_and_after_it_came(quick, hopcat, tmp_path):
    quick.table("s", COLUMNS, [*ROWS, (3, f"{PLANTED}3", "Graz")], delivery_type="FULL_SNAPSHOT")
    hopcat(quick.home, "catalog", "set", "s", "--field", "email", "--personal")
    quick.models(VAULT)
    quick.load(1)
    hopcat(quick.home, "erase", "hub_s", "1", "--yes")
    quick.source.sql("ALTER TABLE src.s RENAME email TO mail")
    assert quick.attempt(2)["sat_s"].status == "HELD"
    hopcat(quick.home, "erase", "hub_s", "3", "--yes")
    assert holders(quick, tmp_path) == []
    hopcat(quick.home, "catalog", "refresh", "--rename", "email=mail")
    assert quick.load(3)["sat_s"] == 0
    assert holders(quick, tmp_path) == []


@pytest.mark.slow
def test_a_backup_a_table_without_a_model_and_a_key_of_two_columns(lab, hopcat, tmp_path):
    columns = "land text, id integer, email text, born date, PRIMARY KEY (land, id)"
    rows = [("NO", 1, PLANTED, date(1901, 2, 3)), ("CH", 1, SPARED, date(1950, 1, 1))]
    lab.table("s", columns, rows, delivery_type="FULL_SNAPSHOT")
    hopcat(lab.home, "catalog", "set", "s", "--field", "email", "--field", "born", "--personal")
    vault = """
    hubs: {hub_s: {key: [land, id], sources: s}}
    satellites: {sat_s: {parent: hub_s, source: s}, sat_old: {parent: hub_s, source: s}}
    """
    fact = "facts: {f: {source: s, degenerate: [land, id, email], mode: %s}}"
    lab.models(vault, dm=fact % "append")
    lab.load(1)
    lab.fill("s", rows[1:])
    lab.models(vault.replace(", sat_old: {parent: hub_s, source: s}", ""), dm=fact % "replace")
    lab.load(2)
    assert any(name.startswith("f_backup_") for name in tables_with(lab.warehouse, PLANTED))

    hopcat(lab.home, "erase", "hub_s", "NO,1", "--yes")
    assert holders(lab, tmp_path) == [] and tables_with(lab.warehouse, "1901, 2, 3") == []
    assert lab.rows("SELECT email FROM sat_old") == [(None,), (SPARED,)]


@pytest.mark.slow
def test_a_query_source_over_a_marked_table_is_erased_by_its_own_key(quick, hopcat, tmp_path):
    simple(quick, hopcat)
    query = ("--query", "SELECT id, upper(email) AS loud FROM src.s", "--key", "id")
    hopcat(quick.home, "catalog", "discover", "--connection", "crm", "--name", "q", *query)
    quick.models(
        VAULT.replace("sat_s: {", "sat_q: {parent: hub_s, source: q}, sat_s: {"),
        """
        scd2: {both_: {satellites: [sat_s, sat_q], business_key: false}}
        tables: {joined: {sql: "SELECT h.id, md5(b.loud) AS x FROM both_ b JOIN hub_s h ON h.s_hk = b.s_hk"}}
        """,
    )
    quick.load(2)
    assert "Lineage cannot tell" not in hopcat(quick.home, "erase", "hub_s", "1", "--yes")
    assert quick.rows("SELECT DISTINCT id FROM joined WHERE x IS NOT NULL") == [(2,)]
    assert not any(quick.load(3, full_read=True).values())
    assert holders(quick, tmp_path) == []


@pytest.mark.slow
def test_an_erasure_that_is_killed_at_any_moment_is_run_again(lab, hopcat, tmp_path):
    open_shop(lab, hopcat)
    before = sizes(lab), spared(lab)
    command = [sys.executable, "-c", "from hopcat_core.cli import main; main()", "-C", lab.home]
    for tenths in count(6, 3):
        with suppress(subprocess.TimeoutExpired):  # which kills it
            subprocess.run([*command, "erase", "hub_customer", "1", "--yes"], timeout=tenths / 10, check=True)
            break
    assert holders(lab, tmp_path) == [] and (sizes(lab), spared(lab)) == before
    assert not any(lab.load(3).values())


def test_sql_that_reads_the_source_itself_is_refused_until_it_has_the_key(quick, hopcat):
    sql = """
    tables:
      keyed: {connection: crm, sql: "SELECT id, email FROM src.s"}
      keyless: {connection: crm, sql: "SELECT email FROM src.s"}
      cities: {connection: crm, sql: "SELECT city FROM src.s"}
    """
    simple(quick, hopcat, bv=sql)
    assert "Loads that read keyless.email are refused" in hopcat(quick.home, "erase", "hub_s", "1", "--yes")
    for command in ("plan", "update"):
        assert "would bring erased values back to email" in hopcat(quick.home, command, exits=1)
    assert tables_with(quick.warehouse, PLANTED) == []

    quick.models(VAULT, sql.replace("SELECT email", "SELECT id, email"))
    hopcat(quick.home, "update")
    for table in ("keyed", "keyless"):
        assert quick.rows(f"SELECT id, email FROM {table}") == [(1, None), (2, SPARED)]


@pytest.mark.slow
def test_a_query_source_that_no_hub_reads_is_told_by_its_key_or_refused(quick, hopcat, tmp_path):
    simple(quick, hopcat)
    for name, columns in (("keyed", "id AS who, upper(email) AS loud"), ("keyless", "city, email")):
        query = ("--query", f"SELECT {columns} FROM src.s", "--delivery-type", "FULL_SNAPSHOT")
        hopcat(quick.home, "catalog", "discover", "--connection", "crm", "--name", name, *query)
    tables = """
    tables:
      one: {sql: "SELECT * FROM {{ source('keyed') }}"}
      two: {sql: "SELECT * FROM {{ source('keyless') }}"}
    """
    quick.models(VAULT, tables)
    quick.load(2)
    assert "Loads that read keyless.email are refused" in hopcat(quick.home, "erase", "hub_s", "1", "--yes")
    for command in (["plan"], ["update", "--full-read"]):
        assert "keyless would bring erased values back to email" in hopcat(quick.home, *command, exits=1)
    assert holders(quick, tmp_path) == []

    quick.models(VAULT, tables.replace("keyless", "keyed").replace("two", "three"))
    hopcat(quick.home, "update", "--full-read")
    assert quick.rows("SELECT who, loud FROM three") == [(1, None), (2, SPARED.upper())]
    assert holders(quick, tmp_path) == []


@pytest.mark.slow
def test_a_hashed_key_is_all_that_stays_and_a_file_without_a_header_is_not_quoted(quick, hopcat, tmp_path):
    rows = f"{PLANTED},Oslo\n{SPARED},Bern\n"
    (file := tmp_path / "s.csv").write_text(f"email,city\n{rows}")
    set_ = partial(hopcat, quick.home, "catalog", "set", "s")
    hopcat(
        quick.home,
        "catalog",
        "discover",
        "--file",
        file,
        "--key",
        "email",
        "--delivery-type",
        "FULL_SNAPSHOT",
    )
    set_("--field", "k", "--expression", "sha256(email)")
    set_("--field", "email", "--personal")
    quick.models(VAULT.replace("key: id", "key: k").replace("city]", "city], track_status: true"))
    quick.load(1)
    key = hashlib.sha256(PLANTED.encode()).hexdigest()
    assert "catalog set s --key k" in hopcat(quick.home, "erase", "hub_s", key, "--yes", exits=2)
    set_("--key", "k")
    assert "record_status" not in hopcat(quick.home, "erase", "hub_s", key, "--yes")
    assert holders(quick, tmp_path) == []
    assert not any(quick.load(2, full_read=True).values())

    file.write_text(rows)
    said = hopcat(quick.home, "update", exits=1)
    assert "has no header" in said and PLANTED not in said and holders(quick, tmp_path) == []


@pytest.mark.slow
def test_a_window_over_several_keys_and_a_number_made_from_a_value(lab, hopcat, tmp_path):
    tables = """
    tables:
      before: {sql: "SELECT s_hk, lag(email) OVER (ORDER BY city DESC) AS other FROM sat_s"}
      own: {sql: "SELECT s_hk, max(length(email)) OVER (PARTITION BY s_hk) AS n FROM sat_s"}
    """
    simple(lab, hopcat)
    lab.models(VAULT, tables)
    lab.load(2)
    assert "before" in tables_with(lab.warehouse, PLANTED)
    assert "The totals of own.n change" in hopcat(lab.home, "erase", "hub_s", "1", exits=1)
    assert "others have too, in before.other." in hopcat(lab.home, "erase", "hub_s", "1", "--yes")
    assert holders(lab, tmp_path) == []


@pytest.mark.slow
def test_rows_without_a_readable_key_go_by_value(lab, hopcat, tmp_path):
    rows = f"id,email,city\n1,{PLANTED},Oslo\n2,{SPARED},Bern\n"
    lab.files({"a.csv": rows})
    hopcat(lab.home, "catalog", "set", "s", "--field", "email", "--personal", "--reject-rows", "5")
    lab.deliver({"a.csv": f"{rows},{PLANTED},Rome\n1x,{PLANTED},Rome\n2x,{SPARED},Rome\n"})
    lab.models(VAULT)
    lab.load(1)
    assert "hopcat_rejected" in tables_with(lab.warehouse, PLANTED)
    assert "without a readable key" in hopcat(lab.home, "erase", "hub_s", "1", "--yes")
    assert holders(lab, tmp_path) == [] and "hopcat_rejected" in tables_with(lab.warehouse, SPARED)
    lab.deliver({"a.csv": f"{rows}1x,{PLANTED},Graz\n"})
    lab.load(2)
    assert holders(lab, tmp_path) == []


@pytest.mark.slow
def test_it_warns_of_an_order_that_has_had_two_buyers(lab, hopcat):
    orders = [(10, 1, PLANTED), (11, 3, "x")]
    lab.table("o", "oid integer primary key, id integer, address text", orders, delivery_type="FULL_SNAPSHOT")
    hopcat(lab.home, "catalog", "set", "o", "--field", "address", "--personal", "--of", "id")
    lab.models("""
    hubs: {hub_s: {key: id, sources: o}, hub_o: {key: oid, sources: o}}
    links: {lnk: {hubs: [hub_o, hub_s], sources: o}}
    satellites: {sat_o: {parent: hub_o, source: o, attributes: [address]}}
    """)
    lab.load(1)
    lab.fill("o", [(10, 2, SPARED), orders[1]])
    lab.load(2)
    assert "another id" not in hopcat(lab.home, "erase", "hub_s", "3", "--yes")
    assert "1 key of hub_o went with another id too" in hopcat(lab.home, "erase", "hub_s", "1", "--yes")
    lab.load(3, full_read=True)
    assert lab.rows("SELECT address FROM sat_o WHERE address IS NOT NULL") == [(SPARED,)]


@pytest.mark.slow
def test_a_kept_fact_without_the_key_is_not_doubled_by_a_value_that_two_share(lab, hopcat):
    rows = [(1, "bob", "Oslo"), (2, "bob", "Bern")]
    lab.table("s", COLUMNS, rows, delivery_type="FULL_SNAPSHOT")
    hopcat(lab.home, "catalog", "set", "s", "--field", "email", "--personal")
    fact = (
        "sql: 'SELECT email, city, 1 AS n FROM sat_s', mode: append, degenerate: [email, city], measures: [n]"
    )
    lab.models(VAULT, dm=f"facts: {{plain: {{{fact}}}, grained: {{{fact}, grain: [city]}}}}")
    lab.load(1)
    hopcat(lab.home, "erase", "hub_s", "1", "--yes")
    lab.fill("s", [*rows, (3, "cy", "Rome")])
    lab.load(2)
    for name in ("plain", "grained"):
        found = dict(lab.rows(f"SELECT city, email FROM {name}"))
        assert found == {"Oslo": None, "Bern": "bob", "Rome": "cy"}
        assert lab.rows(f"SELECT sum(n) FROM {name}") == [(3,)]
    hopcat(lab.home, "verify")
