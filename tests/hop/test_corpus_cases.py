"""Every case of the conformance corpus, straight from its file, on both warehouses."""

import json
import os
import re
from collections import Counter
from contextlib import nullcontext
from datetime import datetime
from decimal import Decimal
from itertools import groupby
from pathlib import Path

import pytest
from hop.helpers import create, insert, kept_open, read_csv, xml
from support import write

from hopcat_core import open_project
from hopcat_core.base.sql import quote, quote_all
from hopcat_core.hop.models import read_hop_model

pytestmark = pytest.mark.slow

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
        """Each row goes into a hub, so that its key comes from the real SQL.

        Each has a hub of its own, since rows that hash alike on purpose would stop a load.
        """
        rows = {row["row_id"]: row for row in read_csv(self.corpus / csv)}
        expected = {row["row_id"]: row["hash_key"] for row in read_csv(self.corpus / golden)}
        statements, hubs = [], []
        for row_id in expected:
            source, row = f"keys_{row_id}", rows[row_id]
            statements += [create(source, dict.fromkeys(row, "text")), *insert(source, [row])]
            hub = {"name": f"hub_{row_id}", "tableType": "HUB", "hashKeyFieldName": "hk"}
            keys = [{"name": field} for field in fields]
            hubs.append(hub | {"businessKeys": keys, "recordSources/recordSource": source})
        self.crm.sql(*statements)
        model = {"configuration": {"targetDatabase": "Vault", **settings}, "tables/table": hubs}
        write(self.home, {"keys.hdv": xml("data-vault-model", model)})
        self.hopcat(self.home, "catalog", "discover", "--connection", "CRM")
        self.hopcat(self.home, "update", "--model", self.home / "keys.hdv", "--no-publish")
        stored = " UNION ALL ".join(f"SELECT '{row_id}', max(hk) FROM hub_{row_id}" for row_id in expected)
        assert dict(self.vault.sql(stored)) == expected

    def discover(self, source, type, file, fields):
        path = self.home.parent / file
        self.hopcat(self.home, "catalog", "discover", f"--{type.lower()}", path, "--name", source)
        record = json.loads((self.sources / f"{source}.json").read_text())
        assert record["dvSource"]["sourceType"] == type
        assert [field["name"] for field in record["dvSource"]["fields"]] == fields


@pytest.mark.parametrize("engine", ["duckdb", "postgresql"])
@pytest.mark.parametrize("name", CASES or ["none"])
def test_case(name, engine, corpus, corpus_project, database, hopcat):
    case = Case(corpus, corpus_project("integration-tests"), database(engine), database(engine), hopcat)
    steps = json.loads((corpus / "cases" / f"{name}.json").read_text())["steps"]
    for kind, alike in groupby(steps, lambda step: step.pop("step")):
        used = {"load_table": case.crm, "expect": case.vault}.get(kind)
        with kept_open(used) if used else nullcontext():
            for step in alike:
                getattr(case, kind)(**step)


@pytest.mark.parametrize(("name", "count"), [("integration-tests", 25), ("retail-example", 11)])
def test_every_model_parses_and_nothing_is_refused(name, count, corpus):
    project = open_project(corpus / name)
    models = [read_hop_model(project, path) for path in project.home.rglob("*.h[db][vm]")]
    assert len(models) == count
    assert [(model.name, model.refusals) for model in models if model.refusals or not model.tables] == []
