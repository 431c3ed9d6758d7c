"""Derived fields, a row filter and an erasure on Trino."""

from pathlib import Path

from people import PLANTED, SPARED, TABLES, customers, open_shop
from personal.test_derived import COLUMNS, ROWS, history, shape
from pyarrow import parquet
from support import crm_project

from hopcat_core.catalog import open_catalog


def test_derived_fields_and_a_filter(lab, hopcat):
    lab.table("s", COLUMNS, ROWS, delivery_type="FULL_SNAPSHOT")
    shape(lab, hopcat)
    lab.load(1)
    lab.source.sql("UPDATE src.s SET region = 'US' WHERE id = 1")
    lab.load(2)
    assert history(lab, "sat_s", "loud, share") == [("crm-1", 1, "ÉMILE", 3), ("crm-3", 1, "STRASSE", 18_000)]
    assert ("crm-1", 2, "DELETED") in history(lab, "sts_s", "record_status")


def in_files(lake):
    """All values of the Parquet files in the tables' folders, whether or not a snapshot still has them."""
    listed = (lake.sql(f'SELECT file_path FROM "{name}$files"') for name in lake.names())
    folders = {Path("/", path.partition(":")[2].lstrip("/")).parent for rows in listed for (path,) in rows}
    files = (file for folder in folders for file in folder.rglob("*.parquet"))
    return " ".join(str(parquet.read_table(file).to_pydict()) for file in files).lower()


def test_an_erased_value_is_in_no_file_and_does_not_come_back(lab, hopcat):
    def sizes():
        return [lab.warehouse.sql(f"SELECT count(*) FROM {table}") for table in TABLES]

    open_shop(lab, hopcat)
    before = sizes()
    assert PLANTED in in_files(lab.warehouse)
    hopcat(lab.home, "erase", "hub_customer", "1", "--yes")
    stored = in_files(lab.warehouse)
    assert PLANTED not in stored and SPARED in stored and sizes() == before

    lab.fill("customer", customers(3))
    assert lab.load(3)["sat_customer"] == 1
    hopcat(lab.home, "undo", "--yes")
    assert PLANTED not in in_files(lab.warehouse)


def test_comments_become_descriptions(home, database, hopcat):
    lake = database("trino")
    lake.sql(f"CREATE SCHEMA {lake.schema}", "CREATE TABLE t (id integer COMMENT 'The id') COMMENT 'Things'")
    project = crm_project(home, lake.url)
    hopcat(home, "catalog", "discover", "--connection", "crm")
    contract = open_catalog(project).find("t")
    assert (contract.description, contract.field_descriptions) == ("Things", {"id": "The id"})
