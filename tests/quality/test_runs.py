import json
from datetime import timedelta

import duckdb
import pytest
from bookshop import CONFIG, bookshop, create_sources, crm
from msgspec.structs import replace
from support import write

from hopcat_core import load_group, open_project
from hopcat_core.catalog import Contract, QualityBinding
from hopcat_core.ops import now, open_ops
from hopcat_core.ops import quality as history
from hopcat_core.quality import QualityReport, measure, subjects
from hopcat_core.wave import run_wave

RULES = """
    quality:
      sources:
        "*": {min_rows: 1}
        customer:
          - not_null: [customer_id, email]
          - {use: short, column: [name, city], severity: warning}
      rule_sets:
        short: {max_length: 5}
"""


def shop(home, rules=RULES, email="NULL", config=CONFIG):
    create_sources(home)
    crm(home, f"INSERT INTO customer VALUES (1, 'Secretia', {email}, 'Oslo', NULL)")
    crm(home, "INSERT INTO orders (order_id) VALUES (1)")
    return bookshop(home, {"hopcat.yaml": config + rules})


@pytest.mark.parametrize(
    ("email", "mode", "exits"),
    [("NULL", "blocking", 1), ("NULL", "never", 0), ("'a'", "blocking", 0), ("'a'", "warnings", 1)],
)
def test_the_three_gate_modes(home, hopcat, email, mode, exits):
    shop(home, email=email)
    assert "1 of 1 rows fails; expected at most 5 characters" in hopcat(
        home, "quality", "--fail-on", mode, exits=exits
    )


def test_a_source_that_cannot_be_read_fails_even_when_only_alerting(home):
    models = shop(home)
    (home / "crm.sqlite").unlink()
    report = measure(models, "source", fail_on="never")
    assert (report.passed, {each.severity for each in report.findings}) == (False, {"ERROR"})


@pytest.mark.parametrize(
    ("hold", "free"), [("wave", set()), ("affected", {"hub_order", "sat_order", "paid_orders", "d_date"})]
)
def test_what_is_held(home, hold, free):
    models = shop(home, f"    gate: {{hold: {hold}}}{RULES}")
    assert set(measure(models, "source").held) == {table.id for table in models.tables} - free
    assert measure(models, "source", tables=[models.table("sat_order")]).passed


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
def test_history_has_counts_and_no_values(home, database, dialect):
    db = database(dialect)
    models = shop(home, config=CONFIG.replace("connections:", f"connections:\n  ops: {db.url}"))
    report = measure(models, "source", load_id="L")
    assert db.sql(
        "SELECT lifecycle, load_id, subject_count, blocking_count, warning_count FROM quality_run"
    ) == [("PRE_UPDATE", "L", 2, 1, 1)]
    assert db.sql("SELECT max_string_length FROM quality_profile_field WHERE field_name = 'name'") == [(8,)]
    assert db.sql("SELECT disposition_mode, summary FROM quality_alert") == [
        ("FAIL_ON_BLOCKING", "1 blocking, 1 warning")
    ]
    assert "Secretia" not in repr([db.sql(f"SELECT * FROM {table.name}") for table in history.TABLES])
    with open_ops(models.project) as ops:
        outcomes = history.latest_outcomes(ops, "sales", "source")[report.findings[0].subject_key]
        assert [outcomes[finding.rule].message for finding in report.findings] == [
            finding.message for finding in report.findings
        ]
        assert "Secretia" not in repr(outcomes)
        later = measure(models, "source")
        assert history.prune_quality(ops, now() + timedelta(days=1)) == 1, "all but the latest"
    left = [set(db.sql(f"SELECT quality_run_id FROM {table.name}")) for table in history.TABLES]
    assert left == [{(later.quality_run_id,)}] * 5


def test_without_rules_nothing_is_opened(home):
    assert measure(bookshop(home), "source").passed
    assert not (home / "data").exists()


def test_hops_bindings(home):
    rules = [
        {"id": "nn", "name": "Present", "type": "NOT_NULL", "fieldName": "email"},
        {"id": "off", "type": "MAX_ROW_COUNT", "enabled": False},
        {
            "id": "in",
            "type": "ALLOWED_VALUES",
            "fieldName": "city",
            "parameters": {"values": "Rome; Oslo|Bern"},
        },
    ]
    write(home, {"metadata/data-quality-rule-set/set.json": json.dumps({"name": "set", "rule": rules})})
    models = shop(home, rules="")
    bindings = [
        QualityBinding(rule_set_name="set"),
        QualityBinding(rule_set_name="set", rule_id="nn"),
        QualityBinding(rule_set_name="set", rule_id="off"),
        QualityBinding(
            rule_set_name="set", rule_id="Present", field_name_override="fax", severity_override="INFO"
        ),
        QualityBinding(inline_rule={"type": "MIN_ROW_COUNT", "parameters": {"min": "2"}}),
        QualityBinding(rule_set_name="gone", enabled=False),
    ]
    models.catalog.put([replace(models.catalog.find("customer"), quality_rules=bindings)])
    findings = measure(load_group(open_project(home)), "source").findings
    assert [(f.rule_type, f.field_name, f.severity) for f in findings] == [
        ("NOT_NULL", "email", "BLOCKING"), ("NOT_NULL", "fax", "INFO"), ("MIN_ROW_COUNT", "", "BLOCKING"),
    ]  # fmt: skip


def test_targets_only_alert_by_default(home, hopcat):
    models = shop(home, "    quality: {targets: {hub_order: {column: order_id, min: 1}}}")
    binding = QualityBinding(inline_rule={"type": "MIN_ROW_COUNT"})
    models.catalog.put(
        [Contract(namespace="hop/books/dimensional/marts", name="f_sales", quality_rules=[binding])]
    )
    assert [each.key for each in subjects(models, "target")] == ["hub_order", "f_sales"]
    (home / "data").mkdir()
    with duckdb.connect(home / "data/warehouse.duckdb") as db:
        db.execute("CREATE TABLE hub_order AS SELECT 0 AS order_id; CREATE TABLE f_sales (gross int)")
    report = hopcat(home, "quality", "--targets", "--json")
    assert [(f["subject_key"], f["count"]) for f in report["findings"]] == [("hub_order", 1), ("f_sales", 0)]
    assert len(hopcat(home, "quality", "--targets", "--only", "f_*", "--json")["subjects"]) == 1


@pytest.mark.parametrize(
    ("quality", "message"),
    [
        ("sources: {custmer: {min_rows: 1}}", "Did you mean 'customer'"),
        ("sources: {customer: {max_length: 1}}", "names no column"),
        ("sources: {customer: {column: name}}", "names no check"),
        ("sources: {customer: {use: nothing}}", "unknown rule set 'nothing'"),
        ("sources: {customer: {use: a}}, rule_sets: {a: {use: a}}", "use each other"),
        ("sources: {customer: {column: customer_id, min: few}}", "'few' is not a number"),
    ],
)
def test_wrong_rules_are_explained(home, hopcat, quality, message):
    shop(home, f"    quality: {{{quality}}}")
    assert message in hopcat(home, "quality", exits=2)


@pytest.mark.parametrize(
    ("email", "status", "measured"), [("NULL", "HELD", [False]), ("'a'", "SUCCESS", [True, False])]
)
def test_a_wave_measures_before_and_after(home, email, status, measured):
    targets = "      targets: {d_customer: {min_rows: 9}}\n      fail_on: {targets: blocking}"
    events = list(run_wave(shop(home, RULES + targets, email)))
    assert [each.passed for each in events if isinstance(each, QualityReport)] == measured
    assert (events[-1].status, events[-1].passed) == (status, False)


def test_a_failed_query_does_not_quote_its_secret(home, monkeypatch):
    monkeypatch.setenv("SALT_SECRET", "Pepper42")
    rule = "    quality: {sources: {customer: {sql: 'SELECT v1_${SALT_SECRET} FROM ${schemaTable}'}}}"
    [finding] = measure(shop(home, rule), "source").findings
    assert finding.severity == "ERROR" and "may quote a secret" in finding.message
    assert "pepper" not in finding.message.lower()
