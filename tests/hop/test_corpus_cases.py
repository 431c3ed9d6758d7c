"""Every case of the conformance corpus, straight from its file, on both warehouses."""

import json
import os
import re
from collections import Counter
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import pytest
from hop.helpers import create, insert, read_csv
from support import write

from hopcat_core import open_project
from hopcat_core.base.sql import quote, quote_all
from hopcat_core.hop.models import read_hop_model

CASES = sorted(path.stem for path in Path(os.environ.get("HOPCAT_TEST_CORPUS", "")).glob("cases/*.json"))
PARSE = {
    "string": str,
    "integer": Decimal,
    "decimal": Decimal,
    "timestamp": lambda text: datetime.fromisoformat(text.replace("/", "-")),
}


class Case:
    """One method for each kind of step."""

    def __init__(self, corpus, home, crm, vault, hopcat):
        self.corpus, self.home, self.crm, self.vault, self.hopcat = corpus, home, crm, vault, hopcat
        self.sources = home / "catalog-data/hop/integration-tests/sources"
        self.iceberg = {
            "ICEBERG_CATALOG_URI": f"sqlite:///{home}/iceberg.db",
            "ICEBERG_WAREHOUSE": f"file://{home}/iceberg",
            "ICEBERG_NAMESPACE": "crm",
            "ICEBERG_TABLE": "customer",
        }
        unused = dict.fromkeys(("S3_ENDPOINT", "S3_ACCESS_KEY", "S3_SECRET_KEY"), "")
        settings = {"connections": {"CRM": crm.url, "Vault": vault.url}, "variables": self.iceberg | unused}
        write(home, {"hopcat.yaml": json.dumps(settings)})

    def load_table(self, connection, table, csv, columns):
        assert connection == "CRM"
        table = quote(table)
        rows = read_csv(self.corpus / csv)
        self.crm.sql(f"DROP TABLE IF EXISTS {table}", create(table, columns), *insert(table, rows))

    def use_file(self, source, file):
        path, file = self.sources / f"{source}.json", self.home.parent / file
        record = json.loads(path.read_text())
        if record["dvSource"]["sourceType"] == "CSV":
            record["physicalFile"] |= {"folder": str(file.parent), "includeFileMask": re.escape(file.name)}
            path.write_text(json.dumps(record))
            return
        from pyarrow import parquet
        from pyiceberg.catalog.sql import SqlCatalog

        uri, warehouse, *name = self.iceberg.values()
        catalog, rows = SqlCatalog("default", uri=uri, warehouse=warehouse), parquet.read_table(file)
        catalog.create_namespace(name[0])
        catalog.create_table(tuple(name), rows.schema).append(rows)

    def update(self, models, load_date=None):
        options = [option for model in models for option in ("--model", self.home.parent / model)]
        self.hopcat(self.home, "update", *options, *(["--load-date", load_date] if load_date else []))

    def expect(self, table, columns, golden, where=None, headers=None, corrected=None):
        conditions = " AND ".join(f"{quote(name)} = '{value}'" for name, value in (where or {}).items())
        stored = self.vault.sql(
            f"SELECT {quote_all(columns)} FROM {quote(table)} WHERE {conditions or 'true'}"
        )
        expected = [
            [row[(headers or {}).get(name, name).lower()] for name in columns]
            for row in read_csv(self.corpus / (corrected or golden))
        ]

        def counted(rows):
            parsers = [PARSE[kind] for kind in columns.values()]
            return Counter(
                tuple(None if v is None else parse(str(v)) for parse, v in zip(parsers, row, strict=True))
                for row in rows
            )

        assert counted(stored) == counted(expected), table

    def hash(self, csv, fields, settings, golden):
        """Each row is loaded into a hub, so that its key comes from the real SQL."""
        rows = read_csv(self.corpus / csv)
        self.crm.sql(create("keys", dict.fromkeys(rows[0], "text")), *insert("keys", rows))
        self.hopcat(self.home, "catalog", "discover", "--connection", "CRM")
        expected = {row["row_id"]: row["hash_key"] for row in read_csv(self.corpus / golden)}
        stored = {}
        for row_id in expected:  # rows that hash alike on purpose would stop a single load
            self.crm.sql(
                "DELETE FROM keys", *insert("keys", [row for row in rows if row["row_id"] == row_id])
            )
            write(self.home, {"keys.hdv": hub_model(f"hub_{row_id}", fields, settings)})
            self.hopcat(self.home, "update", "--model", self.home / "keys.hdv", "--no-publish")
            ((stored[row_id],),) = self.vault.sql(f"SELECT max(hk) FROM hub_{row_id}")
        assert stored == expected

    def discover(self, source, type, file, fields):
        path = self.home.parent / file
        self.hopcat(self.home, "catalog", "discover", f"--{type.lower()}", path, "--name", source)
        record = json.loads((self.sources / f"{source}.json").read_text())
        assert record["dvSource"]["sourceType"] == type
        assert [field["name"] for field in record["dvSource"]["fields"]] == fields


def hub_model(name, fields, settings):
    configuration = "".join(f"<{key}>{value}</{key}>" for key, value in settings.items())
    keys = "".join(f"<businessKeys><name>{field}</name></businessKeys>" for field in fields)
    return f"""
        <data-vault-model>
          <configuration><targetDatabase>Vault</targetDatabase>{configuration}</configuration>
          <tables><table>
            <name>{name}</name><tableType>HUB</tableType><hashKeyFieldName>hk</hashKeyFieldName>{keys}
            <recordSources><recordSource>keys</recordSource></recordSources>
          </table></tables>
        </data-vault-model>"""


@pytest.mark.parametrize("engine", ["duckdb", "postgresql"])
@pytest.mark.parametrize("name", CASES or ["none"])
def test_case(name, engine, corpus, corpus_project, database, hopcat):
    case = Case(corpus, corpus_project("integration-tests"), database(engine), database(engine), hopcat)
    for step in json.loads((corpus / "cases" / f"{name}.json").read_text())["steps"]:
        getattr(case, step.pop("step"))(**step)


@pytest.mark.parametrize(("name", "count"), [("integration-tests", 25), ("retail-example", 11)])
def test_every_model_parses_and_nothing_is_refused(name, count, corpus):
    project = open_project(corpus / name)
    models = [read_hop_model(project, path) for path in project.home.rglob("*.h[db][vm]")]
    assert len(models) == count
    assert [(model.name, model.refusals) for model in models if model.refusals or not model.tables] == []
