"""Drift in CSV, Parquet and Iceberg."""

import shlex
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from drift.helpers import found, harvest_all, kinds
from msgspec.structs import replace
from pyarrow import csv
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.types import StringType
from support import project_with, write

from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.types import parse_type
from hopcat_core.catalog import open_catalog
from hopcat_core.definitions import Definition, discover_source
from hopcat_core.harvest import apply_harvest

VAULT = """
hubs: {hub: {key: [a], sources: [feed]}}
satellites: {sat: {parent: hub, source: feed, attributes: [b]}}
"""


@pytest.fixture
def project(home):
    (home / "in").mkdir()
    return project_with(
        home, {"hopcat.yaml": "name: shop\ngroups: {g: {data_vault: [v.yaml]}}", "v.yaml": VAULT}
    )


def discovered(project, kind):
    return discover_source(project, Definition(name="feed", path="in", source_type=kind))


def test_csv_drift_is_in_the_header_alone(home, project):
    write(home, {"in/x.csv": "a,b\n01234,1\n"})
    declared = Layout((Column("a", parse_type("varchar(5)"), key_position=1), Column("b", parse_type("int"))))
    open_catalog(project).put([replace(discovered(project, "CSV"), layout=declared)])
    for content, changes in {"b,a\n1.5,91234\n": [], "a,b\n": [], "a\n1\n": [("REMOVED", "b")]}.items():
        write(home, {"in/x.csv": content})
        assert kinds(harvest_all(project)) == changes


def test_an_odd_file_is_named_and_blocks(home, project, hopcat):
    pq.write_table(pa.table({"a": ["x"], "b": [1]}), home / "in/1.parquet")
    discovered(project, "PARQUET")
    pq.write_table(pa.table({"a": pa.array(["x"], pa.large_string()), "b": [2]}), home / "in/4.parquet")
    assert harvest_all(project).changes == []
    odd = pa.table({"a": ["y"], "b": [1.6], "c": [1]})
    pq.write_table(odd, home / "in/2.parquet")
    first = harvest_all(project)
    assert [(c.change_kind, c.field_name, c.file) for c in first.changes] == [
        ("CHANGED", "b", "2.parquet"),
        ("ADDED", "c", "2.parquet"),
    ]
    pq.write_table(odd, home / "in/3.parquet")
    assert harvest_all(project).drift_fingerprint == first.drift_fingerprint
    hopcat(home, "harvest")
    for mode in ("live-source", "harvest-run"):
        report = hopcat(home, "gate", "--mode", mode, "--json", exits=1)
        assert found(report) == {("BLOCKING", "FIELD_TYPE_CHANGED", "b"), ("WARNING", "FIELD_ADDED", "c")}
        assert "in file 2.parquet and 1 more" in report["findings"][0]["detail"]


def test_fields_of_a_struct(home, project):
    pq.write_table(pa.table({"s": [{"a": 1, "b": 2}]}), home / "in/1.parquet")
    discovered(project, "PARQUET")
    pq.write_table(pa.table({"s": [{"a": 1, "c": 2}]}), home / "in/2.parquet")
    assert kinds(harvest_all(project)) == [("REMOVED", "s.b"), ("ADDED", "s.c")]


def test_iceberg_field_ids_tell_a_rename_from_a_new_column(home, project):
    catalog = SqlCatalog("lake", uri=f"sqlite:///{home}/lake.db", warehouse=f"file://{home}")
    catalog.create_namespace("ns")
    table = catalog.create_table("ns.t", pa.schema({"a": pa.int64(), "b": pa.string(), "c": pa.string()}))
    discover_source(
        project, Definition(iceberg_uri="sqlite:///lake.db", iceberg_namespace="ns", iceberg_table="t")
    )
    table.update_schema().rename_column("b", "zz").delete_column("c").commit()
    table.update_schema().add_column("c", StringType()).commit()
    run = harvest_all(project)
    assert [(c.change_kind, c.field_name, c.renamed_to, c.rename_certain) for c in run.changes] == [
        ("REMOVED", "b", "zz", True),
        ("REMOVED", "c", "", False),
        ("ADDED", "zz", "", False),
        ("ADDED", "c", "", False),
    ]
    apply_harvest(project, run, fields=True)
    assert open_catalog(project).find("t").layout.column("b").physical == "zz"
    assert harvest_all(project).changes == []


def test_the_check_reads_the_first_rows_of_files(home, project, hopcat):
    write(home, {"in/x.csv": "a,b,unread\n1,2,3\n"})
    discovered(project, "CSV")
    write(home, {"in/x.csv": "a,b,unread\n1,2,three\n"})
    assert hopcat(home, "gate", "--check", "--json")["problems"] == []
    write(home, {"in/x.csv": "a,b,unread\n1,two,3\n"})
    [problem] = hopcat(home, "gate", "--check", "--json", exits=1)["problems"]
    assert (problem["table"], "two" in problem["message"]) == ("sat", True)
    write(home, {"hopcat.yaml": "name: shop\ngroups: {g: {data_vault: [v.yaml], preview_row_limit: 0}}"})
    hopcat(home, "gate", "--check")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_name_that_is_not_utf8(home, project, hopcat):
    write(home, {"in/x.csv": "a,b\n1,2\n"})
    discovered(project, "CSV")
    write(home, {"in/\udcff.csv": "a\n1\n"})
    [change] = hopcat(home, "harvest", "--json")["changes"]
    assert (change["field_name"], change["file"]) == ("b", "\\udcff.csv")


@pytest.mark.parametrize("kind", ["CSV", "PARQUET"])
def test_a_folder_changes_its_columns_while_its_earlier_files_stay(home, project, hopcat, kind):
    def deliver(number, **row):
        (csv.write_csv if kind == "CSV" else pq.write_table)(
            pa.Table.from_pylist([row]), home / f"in/day{number}.{kind.lower()}"
        )

    def follow_the_gate(renames=True):
        fix = hopcat(home, "gate", "--json", exits=1)["findings"][0]["fix"]
        for command in (fix if renames else fix.partition("--rename")[0]).split(" && "):
            hopcat(home, *shlex.split(command)[1:])
        assert hopcat(home, "gate", "--json")["findings"] == []

    deliver(8, a="k8", b="first", gone="x")
    discovered(project, kind)
    deliver(9, a="k9", bb="second", gone="x")
    follow_the_gate()
    deliver(10, a="k10", bbb="third", gone="x")
    follow_the_gate()
    deliver(11, new="n", a="k11", bbb="fourth")
    assert "--rename" in hopcat(home, "catalog", "refresh", exits=1)
    follow_the_gate(renames=False)
    assert hopcat(home, "catalog", "read", "feed", "--json") == [
        {"a": f"k{number}", "b": b, "new": "n" if number == 11 else None}
        for number, b in enumerate(("first", "second", "third", "fourth"), 8)
    ]
    assert [each["rows_added"] for each in hopcat(home, "update", "--json")["tables"]] == [4, 4]

    deliver(8, a="k8", bbb="written anew", new="too")
    assert hopcat(home, "catalog", "read", "feed", "--json")[0] == {
        "a": "k8",
        "b": "written anew",
        "new": "too",
    }
    assert hopcat(home, "gate", "--json")["findings"] == []

    deliver(12, a="k12", b="as it once was", gone="x")
    deliver(13, new="n", a="k13", bbb="fine")
    assert "day12" in hopcat(home, "gate", exits=1)
    assert "day12" in hopcat(home, "catalog", "refresh", exits=1)


@pytest.mark.parametrize("row", [2, 50])
def test_a_bad_cell_stops_only_the_tables_that_read_it(home, project, hopcat, row):
    write(home, {"in/x.csv": "a,b\n1,1\n"})
    discovered(project, "CSV")
    write(home, {"hopcat.yaml": "name: shop\ngroups: {g: {data_vault: [v.yaml], gate: {hold: affected}}}"})
    write(home, {"in/x.csv": "a,b\n" + "".join(f"{i},{'<0.5' if i == row else i}\n" for i in range(1, 60))})
    hopcat(home, "model", "check", exits=int(row <= 10))
    assert len(hopcat(home, "catalog", "read", "feed", "--limit", row - 1, "--json")) == row - 1
    done = hopcat(home, "update", "--json", exits=1)
    assert [each["rows_added"] for each in done["tables"]] == [59, 0]
    assert f"'<0.5' in row {row}" in str(done)
