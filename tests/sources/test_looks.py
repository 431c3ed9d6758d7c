"""A look at files or an Iceberg table, kept in a plain copy, must equal a full read."""

import hashlib
import os
import subprocess
import sys
import time
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from sources.helpers import look, rows, types_of
from support import crm_project, write

from hopcat_core import sources
from hopcat_core.base.errors import BadValue, SourceError
from hopcat_core.catalog.settings import configured
from hopcat_core.definitions import Definition, discover_source, discover_tables
from hopcat_core.sources.files.file import File, Version
from hopcat_core.sources.look import FAULT, PART, Parts, Whole


@dataclass
class PlainCopy:
    project: object
    position: str = ""
    kept: list = field(default_factory=list)
    changed: int = 0

    @property
    def rows(self):
        return len(self.kept)

    def update(self, contract, names=None):
        with sources.Session(self.project) as session:
            found = sources.look(session, contract, names, self if self.position else None)
            self.read = (
                [row for batch in found.rows.batches for row in batch.to_pylist()] if found.rows else []
            )
            self.position = found.position()
        gone = found.scope.numbers if isinstance(found.scope, Parts) else None
        self.kept = [row for row in self.kept if gone is not None and row.get(PART) not in gone] + self.read
        return found

    def values(self):
        return sorted(tuple(v for name, v in row.items() if name != PART) for row in self.kept)


@pytest.fixture
def project(home):
    return crm_project(home)


@pytest.fixture
def opened(monkeypatch):
    """The names of the files that were opened."""
    names = set()
    for method in ("open_as_stored", "open_for_arrow"):
        real = getattr(File, method)
        monkeypatch.setattr(File, method, lambda file, real=real: (names.add(file.name), real(file))[1])
    return names


def folder(project, files, /, key=(), **options):
    write(project.home / "in", files)
    return discover_source(project, Definition(path="in", **options), key=key, write=False)


def test_only_new_and_changed_files_are_opened(project, opened):
    contract = folder(project, {"a.csv": "n\n1\n", "b.csv": "n\n2\n", "c.csv": "n\n3\n"}, files="each")
    copy = PlainCopy(project)
    first = copy.update(contract)
    assert (first.method, first.scope, copy.values()) == ("files", Whole(), [(1,), (2,), (3,)])
    assert first.files["a.csv"].digest == hashlib.sha256(b"n\n1\n").hexdigest()
    look(project, contract)

    opened.clear()
    same = copy.update(contract)
    assert types_of(look(project, contract).layout) == {"n": "bigint"}
    assert (same.scope, same.rows, same.files, opened) == (Parts(()), None, first.files, set())

    write(project.home / "in", {"b.csv": "n\n7\n", "d.csv": "n,more\n4,x\n"})
    (project.home / "in/c.csv").unlink()
    later = copy.update(contract)
    assert list(look(project, contract).odd_files) == ["d.csv"]
    assert (opened, copy.values()) == ({"b.csv", "d.csv"}, [(1,), (4,), (7,)])
    parts = {name: file.part for name, file in (first.files | later.files).items()}
    assert set(later.scope.numbers) == {first.files["b.csv"].part, parts["c.csv"], parts["d.csv"]}

    os.utime(project.home / "in/a.csv")
    assert copy.update(contract).rows is None


@settings(max_examples=15)
@given(
    st.lists(
        st.tuples(st.sampled_from("abc"), st.none() | st.lists(st.integers(0, 9), max_size=2)), max_size=5
    )
)
def test_any_history_of_files_gives_what_a_full_read_gives(tmp_path_factory, steps):
    project, files = crm_project(tmp_path_factory.mktemp("p")), {"0": [0]}
    contract, copy = folder(project, {"0.csv": "n\n0\n"}), PlainCopy(project)
    for name, values in steps:
        path = project.home / "in" / f"{name}.csv"
        files[name] = values or []
        if values is None:
            path.unlink(missing_ok=True)
        else:
            path.write_text("".join(f"{line}\n" for line in ("n", *values)))
            os.utime(path, (0, 0))  # as a copy that keeps its times
        copy.update(contract)
        assert copy.values() == sorted((value,) for values in files.values() for value in values)


def test_a_rewrite_within_a_coarse_clocks_tick_is_seen(project, monkeypatch, opened):
    contract, copy = folder(project, {"a.csv": "n\n1\n"}), PlainCopy(project)
    version = Version("the same size and second", time.time(), 60)
    monkeypatch.setattr(File, "version", lambda _: version)
    copy.update(contract)
    write(project.home / "in", {"a.csv": "n\n2\n"})
    copy.update(contract)
    assert copy.values() == [(2,)]
    version = version._replace(written=0)
    assert copy.update(contract).rows is None
    opened.clear()
    assert (copy.update(contract).rows, opened) == (None, set())


@pytest.mark.parametrize(
    ("change", "why"),
    [({"nulls": "x"}, "settings"), ({"exclude_mask": "z"}, "location"), ({"reject_rows": "1"}, "deliveries")],
)
def test_another_setting_reads_everything(project, change, why):
    contract, copy = folder(project, {"a.csv": "n\nx\n"}), PlainCopy(project)
    copy.update(contract)
    found = copy.update(configured(project, contract, Definition(**change)))
    assert (found.scope, len(copy.read)) == (Whole(), 1)
    assert why in found.why


def test_a_parquet_file_that_needs_a_wider_type_reads_everything(project):
    def save(name, type_):
        pq.write_table(pa.table({"n": pa.array([len(name)], type_)}), project.home / f"in/{name}.parquet")

    (project.home / "in").mkdir()
    save("a", pa.int32())
    contract, copy = folder(project, {}, source_type="PARQUET"), PlainCopy(project)
    copy.update(contract)
    save("bb", pa.int64())
    wider = copy.update(contract)
    assert (wider.scope, str(wider.rows.columns[0].type)) == (Whole(), "bigint")
    save("ccc", pa.int16())
    assert copy.update(contract).rows.columns == wider.rows.columns
    assert (len(copy.read), copy.values()) == (1, [(1,), (2,), (3,)])


def test_a_name_gives_the_moment_and_fills_a_field(project):
    contract = folder(project, {"s_20240131.csv": "n\n1\n"}, as_of="yyyyMMdd", file_field="file")
    copy = PlainCopy(project)
    assert copy.update(contract).files["s_20240131.csv"].moment == datetime(2024, 1, 31)
    assert copy.values() == [(1, "s_20240131.csv")]
    assert look(project, contract).layout == contract.layout
    assert rows(project, contract, ["file"]) == [("s_20240131.csv",)]
    for name, message in (("s_20240230", "20240230 in its name, which is no date"), ("s", "no date like")):
        write(project.home / "in", {f"{name}.csv": "n\n2\n"})
        with pytest.raises(SourceError, match=f"{name}.csv has {message}"):
            copy.update(contract)
        (project.home / f"in/{name}.csv").unlink()


UNCHANGED = """
import sys, types
from hopcat_core import open_project, sources
from hopcat_core.catalog import open_catalog

project = open_project(sys.argv[1])
for name, position in zip(sys.argv[2::2], sys.argv[3::2]):
    contract = open_catalog(project).find(name)
    assert sources.discover(project, [contract])[contract.key].layout
    copy = types.SimpleNamespace(position=position)
    assert not sources.look(sources.Session(project), contract, None, copy).rows
assert not {"pyarrow", "pyiceberg"} & sys.modules.keys()
"""


def test_an_unchanged_snapshot_is_not_read_and_needs_no_library(project):
    from pyiceberg.catalog.sql import SqlCatalog

    lake = SqlCatalog("lake", uri=f"sqlite:///{project.home}/lake.db", warehouse=f"file://{project.home}")
    lake.create_namespace("ns")
    table = lake.create_table("ns.t", (one := pa.table({"n": [1]})).schema)
    pq.write_table(one, project.home / "p.parquet")
    place = Definition(iceberg_uri="sqlite:///lake.db", iceberg_namespace="ns", iceberg_table="t")
    contract, copy, of_file = discover_source(project, place), PlainCopy(project), PlainCopy(project)
    for expected in ([], [(1,)], [(1,), (1,)]):
        found = copy.update(contract)
        assert (found.method, found.scope, copy.values()) == ("snapshot", Whole(), expected)
        assert copy.update(contract).rows is None
        table.append(one)
    copy.update(contract)
    table.transaction().set_properties(owner="me").commit_transaction()
    of_file.update(parquet := discover_source(project, Definition(path="p.parquet")))
    look(project, parquet)
    script = [sys.executable, "-c", UNCHANGED, project.home, "t", copy.position, "p", of_file.position]
    done = subprocess.run(script, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_bad_value_names_its_key(project):
    contract = folder(project, {"a.csv": "id,n\n7,1\n"}, key=["id"])
    write(project.home / "in", {"a.csv": "id,n\n7,1\n8,x\n"})
    for names in (None, ["n"]):
        with pytest.raises(BadValue, match=r"n holds 'x' in row 2 \(key id = '8'\)"):
            PlainCopy(project).update(contract, names)


def test_rejected_rows_are_kept_with_their_reason_up_to_the_limit(project):
    contract = folder(project, {"a.csv": "id,n,day\n1,1.5,2024-01-31\n"}, key=["id"], reject_rows="25%")
    write(project.home / "in", {"a.csv": "id,n,day\n1,1.5,\n2,n/a,soon\n3,3,\n4,4,\n"})
    copy = PlainCopy(project)
    assert [column.name for column in copy.update(contract).rows.columns] == ["id", "n", "day", PART, FAULT]
    reason = "n holds 'n/a', which is no decimal(18,2); day holds 'soon', which is no date (in a.csv)"
    assert copy.values()[:2] == [(1, Decimal("1.5"), None, None), (2, None, None, reason)]
    assert rows(project, contract, ["id", "n"], limit=2) == [(1, Decimal("1.5")), (3, 3)]

    write(project.home / "in", {"b.csv": "id,n,day\n5,x,\n"})
    with pytest.raises(BadValue, match=r"2 of 5 rows have a bad value, and at most 1 row .* holds 'x'"):
        copy.update(contract)
    write(project.home / "in", {"c.csv": "id,n,day\n6,6,\n7,7,\n8,8,\n"})
    copy.update(contract)
    assert sum(bool(row[FAULT]) for row in copy.kept) == 2
    (project.home / "in/c.csv").unlink()
    with pytest.raises(BadValue, match="2 of 5 rows"):
        copy.update(contract)


def test_no_share_sets_more_than_ten_thousand_rows_aside(project):
    contract = folder(project, {"a.csv": "n\n1\n"}, reject_rows="100%")
    write(project.home / "in", {"a.csv": "n\n" + "x\n" * 10_001})
    with pytest.raises(BadValue, match=r"10,001 of the first 10,001 rows .* at most 10,000"):
        PlainCopy(project).update(contract)


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql", "mysql"])
def test_a_databases_rows_are_rejected_alike(database, home, dialect):
    db = database(dialect)
    db.sql("CREATE TABLE t (id int PRIMARY KEY, n varchar(9))", "INSERT INTO t VALUES (1, '1'), (2, 'x')")
    project = crm_project(home, db.url)
    [contract] = discover_tables(project, "crm")
    key, text = contract.layout.columns
    contract = replace(contract, layout=replace(contract.layout, columns=(key, replace(text, type=key.type))))
    with pytest.raises(BadValue, match=r"\(key id = '2'\)"):
        PlainCopy(project).update(contract)
    contract, copy = configured(project, contract, Definition(reject_rows="1")), PlainCopy(project)
    copy.update(contract)
    assert sorted((row["id"], row["n"], bool(row[FAULT])) for row in copy.kept) == [
        (1, 1, False),
        (2, None, True),
    ]
    assert rows(project, contract) == [(1, 1)]
    db.sql("UPDATE t SET n = 'y'")
    with pytest.raises(BadValue, match="2 of 2 rows"):
        PlainCopy(project).update(contract)
