"""Damaged contracts, settings and masks end in a result or a message, never in a traceback."""

import json
import os
import shutil
from contextlib import suppress

import pyarrow as pa
import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from support import write

from hopcat_core.base.errors import HopcatError
from hopcat_core.base.layout import Column
from hopcat_core.base.types import parse_type
from hopcat_core.catalog import TextFormat
from hopcat_core.cli import cli
from hopcat_core.sources.convert import convert
from hopcat_core.sources.csv.formats import rewriter

pytestmark = pytest.mark.slow

EXAMPLES = int(os.environ.get("HOPCAT_TEST_FUZZ", "60"))
ODD = [
    None, True, -1, 0, 3, 10**30, 1.5, "", " ", "x", "-1", "9" * 30, "\0", "(", "'\"", "é" * 300, "${NO}",
    "../..", "{}", "[]", '[{"a": 1}]', '{"id": {"type": "decimal(99,100)"}}', "CSV", "JSON", "id", [], ["x"],
    {}, {"x": 1},
]  # fmt: skip
SETTINGS = {
    "name": "shop",
    "variables": {"V": "x"},
    "catalogs": {"main": "catalog"},
    "connections": {"crm": {"url": "sqlite:///crm.db", "schema": "", "timeout": 5, "on_connect": ""}},
    "tables": {"sat_t": {"order_by": ["day"]}},
    "groups": {
        "g": {
            "data_vault": ["v.yaml"],
            "preview_row_limit": 5,
            "harvest": {"baseline": "", "report": "work/reports"},
            "gate": {"hold": "affected", "max_harvest_hours": 2, "severities": {"field_added": "info"}},
            "quality": {"sources": {"f": [{"column": "n", "min": 0, "max_null_ratio": 1, "pattern": ".*"}]}},
        }
    },
}
VAULT = """
    hubs: {hub_t: {key: id, sources: [t, f], same_keys: true}}
    satellites: {sat_t: {parent: hub_t, source: t}, sat_f: {parent: hub_t, source: f}}
"""
COMMANDS = ("catalog show f", "catalog show t", "harvest", "quality", "update", "catalog refresh")


@pytest.fixture
def damage(home, hopcat, database):
    """`damage(data, name)` changes one value of that file, in a copy of the project, and runs commands."""
    source = database("sqlite")
    source.sql("CREATE TABLE t (id int PRIMARY KEY REFERENCES t, day date)", "INSERT INTO t VALUES (1, NULL)")
    shutil.copy(source.connection.database, home / "crm.db")
    write(home, {"hopcat.yaml": json.dumps(SETTINGS), "v.yaml": VAULT, "f.csv": "id;n;day\n1;2,5;31.01.2024"})
    hopcat(home, "catalog", "discover", "--connection", "crm")
    hopcat(home, "catalog", "discover", "--csv", home / "f.csv", "--nulls", "-", "--files", "each")

    def run(data, name):
        copy = shutil.copytree(home, home.parent / "a/b/c/copy")  # deep enough for a path that leads upward
        try:
            path = next(copy.rglob(name))
            document = yaml.safe_load(path.read_text())
            holder, key = data.draw(st.sampled_from(list(places(document))))
            holder[key] = data.draw(st.sampled_from(ODD))
            path.write_text(json.dumps(document))
            for command in COMMANDS:
                result = CliRunner().invoke(cli, ["-C", copy, *command.split()], catch_exceptions=False)
                assert result.exit_code in (0, 1, 2) and result.output
        finally:
            shutil.rmtree(home.parent / "a")

    return run


def places(value):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, inner in items:
        yield value, key
        yield from places(inner)


@pytest.mark.parametrize("name", ["f.json", "t.json", "hopcat.yaml"])
@settings(max_examples=EXAMPLES // 3)
@given(data=st.data())
def test_a_damaged_file(damage, name, data):
    damage(data, name)


MASKS = st.lists(
    st.sampled_from([*"yMdHmsSaEXZ'%.-/\\( é", "yyyy", "MM", "dd", "HH", "mm", "''"]), max_size=8
)
SYMBOLS = st.sampled_from([None, "", ",", ".", " ", "\\", "(", "€", "ab"])


@settings(max_examples=EXAMPLES * 5)
@given(
    st.builds(
        TextFormat,
        format=MASKS.map("".join),
        decimal_symbol=SYMBOLS,
        grouping_symbol=SYMBOLS,
        currency_symbol=SYMBOLS,
    ),
    st.sampled_from(["date", "time", "timestamp", "timestamptz", "integer", "decimal(9,2)", "double"]),
    st.text("0123.,-/: (", max_size=12) | st.sampled_from(["31.01.2024", "2024-01-31 23:59"]),
)
def test_any_mask_reads_a_cell_or_refuses_it(options, type_, cell):
    column = Column("c", parse_type(type_))
    with suppress(HopcatError):
        assert len(convert("s", column, pa.array([cell]), rewriter(column.type, options))) == 1
