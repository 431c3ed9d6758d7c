import hashlib
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace
from sources.helpers import typed, types_of
from support import crm_project

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.files import as_json
from hopcat_core.catalog import (
    Contract,
    DeliverySettings,
    list_versions,
    open_catalog,
    read_version,
    tag_version,
)
from hopcat_core.catalog.record import DvSource, IcebergTable, Record
from hopcat_core.catalog.store import Catalog, read_record
from hopcat_core.catalog.stored import contract_of, record_of
from hopcat_core.models.modelset import Contracts


@pytest.fixture
def catalog(home):
    return open_catalog(crm_project(home))


def record(name, namespace="n", **more):
    return contract_of(record_of(typed(Contract(namespace=namespace, name=name, **more), a="integer")))


def leaves(value, path=()):
    items = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else None
    )
    return (
        {path: value}
        if items is None
        else {k: v for key, x in items for k, v in leaves(x, (*path, key)).items()}
    )


def test_every_corpus_record_is_written_back_whole(corpus):
    paths = [p for p in corpus.rglob("*.json") if '"namespace"' in p.read_text() and "/hop/" in str(p)]
    assert len(paths) > 50
    hops_keys, own_keys = set(), set()
    for path in paths:
        before, after = (
            leaves(json.loads(path.read_text())),
            leaves(json.loads(as_json(record_of(contract_of(read_record(path)))))),
        )
        assert {key: value for key, value in before.items() if value is not None}.items() <= after.items(), (
            path
        )
        hops_keys.update(*before)
        own_keys.update(*after)
    assert own_keys <= hops_keys


@pytest.mark.parametrize(
    ("namespace", "name"), [("n", "../../x"), ("../..", "x"), ("", "/tmp/x"), ("n", r"..\..\x")]
)
def test_no_name_leaves_the_catalog(catalog, namespace, name):
    catalog.put([record(name, namespace)])
    assert catalog.path(namespace, name).resolve().is_relative_to(catalog.root)
    assert [each.name for each in catalog.records()] == [name]


@pytest.mark.parametrize(
    "bad", [record("a_b"), record("x" * 300), record("a\0"), record("versions", "catalog-versions")]
)
def test_one_unfit_name_writes_nothing(catalog, bad):
    with pytest.raises(ProjectError):
        catalog.put([record("a..b"), bad])
    assert catalog.records() == []


def test_an_unchanged_record_is_not_rewritten(catalog):
    catalog.put([record("a")])
    inode = catalog.path("n", "a").stat().st_ino
    catalog.put([record("a")])
    assert catalog.path("n", "a").stat().st_ino == inode


def test_writers_do_not_lose_each_others_changes(catalog):
    catalog.put([record("a")])

    def add(tag):
        with catalog.lock():
            old = catalog.get("n", "a")
            catalog.put([replace(old, tags=[*old.tags, tag])])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, "abcdefgh"))
    assert sorted(catalog.get("n", "a").tags) == list("abcdefgh")


def test_a_killed_writer_leaves_the_old_record_and_no_lock(catalog):
    catalog.put([record("a")])
    script = f"""
import os, pathlib
from hopcat_core.catalog import Catalog, Contract
write = pathlib.Path.write_bytes
pathlib.Path.write_bytes = lambda path, data: (write(path, data[:20]), os._exit(9))
Catalog("c", pathlib.Path({str(catalog.root)!r}), "n").put([Contract(namespace="n", name="a")])
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 9
    assert catalog.records() == [record("a")]
    catalog.put([record("b")])
    assert len(catalog.records()) == 2


def test_an_old_record_takes_its_fields_from_row_meta(catalog):
    xml = "<row-meta><value-meta><type>String</type><name>a</name><length>7</length></value-meta></row-meta>"
    assert types_of(contract_of(Record(namespace="n", name="a", row_meta_xml=xml))) == {"a": "varchar(7)"}


def test_tags_are_immutable_and_in_hops_layout(catalog):
    catalog.put([record("a")])
    version = tag_version(catalog, " V 1 ", catalog.records(), group="g")
    catalog.put([record("a", description="later")])
    assert (list_versions(catalog), read_version(catalog, "V 1")) == ([version], {"n/a": record("a")})
    folder = catalog.root / "catalog-versions/snapshots" / version.snapshot_id
    digest = hashlib.sha256(b"n/a.json" + (folder / "records/n/a.json").read_bytes()).hexdigest()
    manifest = json.loads((folder / "manifest.json").read_text())
    assert (manifest["contentHash"], manifest["recordRelativePaths"]) == (f"sha256:{digest}", ["n/a.json"])
    assert version.snapshot_id.endswith("Z-v-1")
    for tag in ("V 1", "a/b", "..", ""):
        with pytest.raises(ProjectError):
            tag_version(catalog, tag, catalog.records(), group="g")
    with pytest.raises(ProjectError, match="unknown version tag"):
        read_version(catalog, "v 1")


def test_hops_version_reads(corpus):
    [index] = corpus.rglob("versions.json")
    assert len(read_version(Catalog("c", index.parent.parent, ""), "v1.0.0")) == 15


def test_names_in_another_case_cost_one_reading_of_the_catalog(home, monkeypatch):
    catalog, reads = open_catalog(crm_project(home)), []
    catalog.put(Contract(namespace="hop/shop/sources", name=f"t{i}") for i in range(20))
    monkeypatch.setattr("hopcat_core.catalog.store.read_record", lambda p: reads.append(p) or read_record(p))
    contracts = Contracts([catalog])
    assert [contracts[f"T{i}"].name for i in range(20)] == [f"t{i}" for i in range(20)]
    assert len(reads) == 20


def test_a_password_in_an_iceberg_uri_does_not_leave_its_file(home, hopcat):
    table = IcebergTable(catalog_uri="postgresql://me:hunter22@db/lake", namespace="n", table_name="t")
    source = DvSource(source_type="ICEBERG")
    record = Record(
        namespace="hop/shop/sources",
        name="t",
        type="DV_SOURCE",
        physical_iceberg_table=table,
        dv_source=source,
    )
    open_catalog(crm_project(home)).put([typed(contract_of(record), id="integer")])
    hopcat(home, "catalog", "export", home / "all.csv")
    shown = (hopcat(home, "catalog", "list"), str(hopcat(home, "catalog", "show", "t", "--json")))
    for text in (*shown, (home / "all.csv").read_text()):
        assert "me:${ICEBERG_PASSWORD}@db" in text and "hunter22" not in text


def test_a_change_to_a_contract_leaves_the_rest_of_hops_record(corpus):
    paths = [p for p in corpus.rglob("*.json") if '"DV_SOURCE"' in p.read_text() and "/sources/" in str(p)]
    assert len(paths) > 20
    for path in paths:
        stored = read_record(path)
        changed = replace(contract_of(stored), source_group="new", deliveries=DeliverySettings(rejects=5))
        before, after = (leaves(json.loads(as_json(one))) for one in (stored, record_of(changed)))
        assert dict(before.items() ^ after.items()).keys() == {
            ("dvSource", "group"),
            ("customProperties", "hopcat.reject_rows", "type"),
            ("customProperties", "hopcat.reject_rows", "value"),
        }
