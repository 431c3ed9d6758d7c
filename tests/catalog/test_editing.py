"""Changing, moving and removing contracts."""

from fractions import Fraction

import pytest
from support import crm_project, write

from hopcat_core.catalog import ContentLimits, open_catalog
from hopcat_core.catalog.stored import record_of
from hopcat_core.definitions import Definition, OutputOptions, write_definitions


@pytest.fixture
def crm(home, database):
    source = database("sqlite")
    source.sql("CREATE TABLE t (id integer PRIMARY KEY, v text)", "INSERT INTO t VALUES (1, 'in the table')")
    write(home, {"t.csv": "id,v,day,amount\n2,in the file,01/02/2024,13.5\n"})
    return crm_project(home, source.url)


def test_a_declared_key_lets_a_file_be_drafted(home, crm, hopcat):
    hopcat(home, "catalog", "discover", "--csv", home / "t.csv")
    assert "catalog set --key" in hopcat(home, "model", "generate", exits=2)
    assert "unknown field 'di'" in hopcat(home, "catalog", "set", "t", "--key", "di", exits=2)
    hopcat(home, "catalog", "set", "t", "--key", "V,id")
    assert open_catalog(crm).find("t").layout.primary_key == ("v", "id")
    hopcat(home, "catalog", "discover", "--csv", home / "t.csv", "--key", "id")
    assert hopcat(home, "model", "generate", "--json")["hubs"] == ["hub_t"]
    assert hopcat(home, "harvest", "--json")["changes"] == []


def test_setting_something_accepts_no_drift(home, crm, hopcat):
    hopcat(home, "catalog", "discover", "--connection", "crm", "--group", "hourly")
    crm.connection("crm").connect(write=True).execute("ALTER TABLE t DROP COLUMN v")
    hopcat(home, "catalog", "set", "*", "--delivery-type", "Full snapshot", "--unset", "group")
    record = open_catalog(crm).find("t")
    assert (record.is_snapshot, record.source_group, record.layout.names) == (True, "", ["id", "v"])
    assert "has no delimiter" in hopcat(home, "catalog", "set", "t", "--delimiter", ";", exits=2)
    assert "unknown connection" in hopcat(home, "catalog", "set", "t", "--connection", "nope", exits=2)
    assert "its own primary key" in hopcat(home, "catalog", "set", "t", "--key", "v", exits=2)


def test_a_field_gets_another_type_or_format(home, crm, hopcat):
    hopcat(home, "catalog", "discover", "--csv", home / "t.csv")
    hopcat(home, "catalog", "set", "t", "--field", "day", "--type", "date", "--format", "dd/MM/yyyy")
    hopcat(home, "catalog", "set", "t", "--field", "id", "--type", "text")
    write(home, {"t.csv": 'id,v,day,amount\n007,a,01/02/2024,1250\n008,a,,"1,250"\n'})
    read = ("catalog", "read", "t", "--json")
    assert hopcat(home, *read, "--limit", 1) == [
        {"id": "007", "v": "a", "day": "2024-02-01", "amount": "1250.00"}
    ]
    assert "'1,250' in row 2" in hopcat(home, *read, exits=1)["error"]  # a thousand, or one and a quarter
    hopcat(home, "catalog", "set", "t", "--field", "amount", "--grouping-symbol", ",")
    assert hopcat(home, *read)[1]["amount"] == "1250.00"


def test_only_a_contract_that_no_model_reads_is_removed(home, crm, hopcat):
    hopcat(home, "catalog", "discover", "--connection", "crm")
    hopcat(home, "model", "generate")
    hopcat(home, "catalog", "discover", "--csv", home / "t.csv", "--name", "spare")
    assert "hub_t still reads t" in hopcat(home, "catalog", "remove", "*", exits=2)
    hopcat(home, "catalog", "remove", "spare")
    assert [each.name for each in open_catalog(crm).sources()] == ["t"]


def test_a_location_of_another_kind_moves_the_contract(home, crm, hopcat):
    fields = [{"f": "v", "type": "String"}]
    columns = {"field_name": "f", "field_type": "type"}
    for place, value in (("path", "t.csv"), ("connection", "crm"), ("path", "t.csv")):
        write_definitions(
            crm, OutputOptions(fixed=Definition(name="t", **{place: value}), columns=columns), fields
        )
        expected = "in the file" if place == "path" else "in the table"
        assert hopcat(home, "catalog", "read", "t", "--json") == [{"v": expected}]


def test_a_new_setting_displaces_its_rival(home, crm, hopcat):
    write(home, {"in/a.csv": "id\n1\n", "in/skip.csv": "id\n2\n"})
    discover = ("catalog", "discover", "--name", "n", "--csv")
    hopcat(home, *discover, home / "in", "--exclude-mask", "skip.*", "--source-indicator-field", "id")
    hopcat(home, *discover, home / "in")
    assert hopcat(home, "catalog", "read", "n", "--json") == [{"id": 1}]
    [listed] = hopcat(home, *discover, home / "in/skip.csv", "--source-indicator", "CRM", "--json")
    assert listed["location"] == "in/skip.csv"
    source = record_of(open_catalog(crm).find("n")).source
    assert (source.source_indicator, source.source_indicator_field) == ("CRM", None)


def test_variables_are_filled_in_on_discovery(home, crm, hopcat, monkeypatch):
    monkeypatch.setenv("N", "own")
    monkeypatch.setenv("D", "FULL_SNAPSHOT")
    for source in (("--connection", "crm"), ("--csv", home / "t.csv")):
        hopcat(
            home,
            "catalog",
            "discover",
            *source,
            "--name",
            "${N}",
            "--group",
            "${N}",
            "--delivery-type",
            "${D}",
        )
        record = open_catalog(crm).find("own")
        assert (record.source_group, record.is_snapshot) == ("own", True)


def test_each_row_is_discovered_whatever_the_others_name(crm):
    options = OutputOptions(columns={"name": "t", "connection": "c"}, fail_on_no_fields=False)
    rows = [{"t": "t", "c": "crm"}, {"t": "u", "c": "nowhere"}, {"t": "t", "c": "crm"}]
    assert [each["written_to_catalog"] for each in write_definitions(crm, options, rows)] == [
        True,
        False,
        True,
    ]


def test_duckdb_cannot_take_away_a_declared_length(home, database, hopcat):
    source = database("duckdb")
    source.sql("CREATE TABLE t (v text)")
    project = crm_project(home, source.url)
    hopcat(home, "catalog", "discover", "--connection", "crm")
    hopcat(home, "catalog", "set", "t", "--field", "v", "--type", "varchar(50)")
    for command in (
        "catalog refresh",
        "catalog discover --connection crm",
        "harvest --all",
        "apply --fields",
    ):
        hopcat(home, *command.split())
        assert str(open_catalog(project).find("t").layout.columns[0].type) == "varchar(50)"


def test_postgresql_infinity_can_be_kept_as_text_and_money_is_a_number(home, database, hopcat):
    source = database("postgresql")
    source.sql("CREATE TABLE t (until date, price money)", "INSERT INTO t VALUES ('infinity', 1234.5)")
    crm_project(home, source.url)
    hopcat(home, "catalog", "discover", "--connection", "crm")
    assert hopcat(home, "catalog", "read", "t", "--json")[0]["until"] == "9999-12-31"
    hopcat(home, "catalog", "set", "t", "--field", "until", "--type", "text")
    assert hopcat(home, "catalog", "read", "t", "--json") == [{"until": "infinity", "price": "1234.50"}]


def test_content_limits_outlast_every_look_at_the_source(home, crm, hopcat):
    def limits():
        return open_catalog(crm).find("t").limits

    hopcat(home, "catalog", "discover", "--connection", "crm")
    hopcat(home, "model", "generate")
    assert limits() == ContentLimits(Fraction(1, 3), Fraction(9, 10), 20)
    hopcat(home, "catalog", "set", "t", "--max-deleted", "12.5%", "--max-emptied", "100%", "--min-rows", 0)
    assert record_of(open_catalog(crm).find("t")).custom("hopcat.max_deleted") == "0.125"
    for place, steps in enumerate(
        (
            [("catalog", "refresh")],
            [("catalog", "discover", "--connection", "crm")],
            [("harvest",), ("apply", "--fields")],
            [("catalog", "export", home / "all.csv"), ("catalog", "import", home / "all.csv")],
        )
    ):
        crm.connection("crm").connect(write=True).execute(f"ALTER TABLE t ADD COLUMN c{place} text")
        for step in steps:
            hopcat(home, *step)
        assert limits() == ContentLimits(Fraction(1, 8), Fraction(1), 0)
    hopcat(home, "catalog", "set", "t", "--max-deleted", "2/3", "--unset", "min-rows")
    assert limits() == ContentLimits(Fraction(2, 3), Fraction(1), 20)
    for option, value in (("--max-deleted", "50"), ("--max-emptied", "-1%"), ("--min-rows", "5%")):
        assert f"is '{value}'" in hopcat(home, "catalog", "set", "t", option, value, exits=2)
