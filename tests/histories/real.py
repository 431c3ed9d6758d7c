"""The real side of a history: source tables, a project and its warehouse."""

import json
from contextlib import closing
from pathlib import Path

from histories.files import discover_folder, write_csv
from histories.random_models import sources_of
from histories.sources import COLUMNS

from hopcat_core import load_group, open_project
from hopcat_core.base.sql import literal
from hopcat_core.definitions import Definition, discover_tables
from hopcat_core.harvest import apply_harvest, harvest
from hopcat_core.plan import plan
from hopcat_core.undo import undo
from hopcat_core.verify import verify
from hopcat_core.wave import UpdateOptions, run_wave, update

LAYERS = {
    "data_vault": ("hubs", "links", "transactions", "satellites", "references"),
    "business_vault": ("scd2", "pits", "current_views", "tables"),
    "dimensional": ("dimensions", "junk_dimensions", "range_dimensions", "bridges", "facts"),
}
TYPES = {"since": "timestamp", "sold": "timestamp", "gift": "boolean"}


OF_THE_MODELS = "table_schema IN ('main', 'public') AND table_name NOT LIKE 'hopcat%'"
COLUMN_TYPES = f"""SELECT table_name, column_name, data_type, character_maximum_length
    FROM information_schema.columns JOIN information_schema.tables USING (table_schema, table_name)
    WHERE {OF_THE_MODELS} AND table_type = 'BASE TABLE'"""


class Real:
    def __init__(self, history, home, warehouse, source_database):
        self.history, self.home = history, home
        self.warehouse, self.source_database = warehouse, source_database
        self.sources = {name: history.sources[name] for name in sources_of(history.tables)}
        self.rows = {name: [] for name in COLUMNS}
        self.changes = {name: set() for name in COLUMNS}
        self.stored = {}
        """The rows of each table and view in the warehouse, but for hopcat's own."""
        self.loads = []
        """Those that may be undone, oldest first."""
        self.pending = [
            "CREATE SCHEMA src",
            "CREATE TABLE src.copies (n integer)",
            "INSERT INTO src.copies VALUES (1), (2)",
            *(
                statement
                for source in self.sources.values()
                if not source.files
                for statement in self._create(source)
            ),
        ]
        self.write_models(history.tables)
        self._flush()
        for source in self.sources.values():
            self._discover(source)

    # Sources

    def fill(self, name, rows, file):
        if name in self.sources and self.sources[name].files:
            write_csv(self.home / name / file, COLUMNS[name], rows)
        elif name in self.sources and rows != self.rows[name]:
            self.rows[name] = rows
            self.pending += [f"DELETE FROM {self._table(self.sources[name])}", *self._insert(name)]

    def alter(self, name, change):
        """Make a change to a source's layout, or take it back."""
        self.changes[name] ^= {change}
        if source := self.sources.get(name):
            self.pending += [f"DROP VIEW src.{name}"] if source.view else []
            self.pending += [f"DROP TABLE {self._table(source)}", *self._create(source), *self._insert(name)]

    def accept(self, renamed):
        self._flush()
        project = open_project(self.home)
        renames = {f"{source}.{field}": self._column(source, field) for source, field in renamed}
        apply_harvest(project, harvest(load_group(project)), fields=True, renames=renames)

    def _table(self, source):
        return f"src.{source.name}_rows" if source.view else f"src.{source.name}"

    def _column(self, name, field):
        return f"{field}_new" if f"renamed {field}" in self.changes[name] else field

    def _create(self, source):
        name, changes = source.name, self.changes[source.name]
        text, number = ("varchar(40)", "bigint") if "widened" in changes else ("varchar(10)", "integer")
        columns = [
            f"{self._column(name, f)} {text if f in source.texts else TYPES.get(f, number)}"
            for f in COLUMNS[name]
        ]
        columns += ["extra integer"] if "given a column" in changes else []
        columns += [f"PRIMARY KEY ({', '.join(source.identity)})"] if source.key == "enforced" else []
        yield f"CREATE TABLE {self._table(source)} ({', '.join(columns)})"
        if source.view:
            join = f" JOIN src.copies ON n = 1 OR {COLUMNS[name][0]} = 1" if source.view == "join" else ""
            yield f"CREATE VIEW src.{name} AS SELECT t.* FROM {self._table(source)} AS t{join}"

    def _insert(self, name):
        columns = ", ".join(self._column(name, field) for field in COLUMNS[name])
        if values := ", ".join(f"({', '.join(map(literal, row.values()))})" for row in self.rows[name]):
            yield f"INSERT INTO {self._table(self.sources[name])} ({columns}) VALUES {values}"

    def _flush(self):
        """Source statements wait until they are needed, since opening a DuckDB file takes time."""
        if self.pending:
            self.source_database.sql(*self.pending)
            self.pending = []

    def _discover(self, source):
        project, key = open_project(self.home), source.identity if source.key == "declared" else ()
        settings = Definition(
            delivery_type="FULL_SNAPSHOT" if source.snapshot else "CHANGES_ONLY",
            min_rows=str(source.min_rows or ""),
        )
        if source.files:
            discover_folder(project, source, settings, key)
        else:
            discover_tables(project, "crm", schema="src", tables=[source.name], settings=settings, key=key)

    # The project and its warehouse

    def write_models(self, tables):
        """JSON is YAML."""
        self.tables, files = tables, {}
        for name, table in tables.items():
            [layer] = [layer for layer, sections in LAYERS.items() if table["section"] in sections]
            model = files.setdefault(
                layer, dict(self.history.vault_settings) if layer == "data_vault" else {}
            )
            model.setdefault(table["section"], {})[name] = {k: v for k, v in table.items() if k != "section"}
        group = {layer: [f"{layer}.yaml"] for layer in files} | {"gate": {"hold": self.history.hold}}
        connections = {"crm": self.source_database.url, "warehouse": self.warehouse.url}
        files["hopcat"] = {"name": "lab", "connections": connections, "groups": {"all": group}}
        for name, content in files.items():
            (self.home / f"{name}.yaml").write_text(json.dumps(content, default=str))

    def _models(self):
        self._flush()
        return load_group(open_project(self.home))

    def _options(self, load):
        publish = load.command == "run"
        return UpdateOptions(
            load_date=load.moment,
            tables=load.only,
            confirm=load.confirm,
            discard=load.discard,
            full_read=load.full_read,
            publish=publish,
        )

    def load(self, load):
        """The load's id, and each table's result."""
        command = run_wave if load.command == "run" else update
        *_, finished = command(self._models(), self._options(load))
        self._look()
        return finished.load_id, {done.table.name: done.result for done in finished.tables}

    def plan(self, load):
        return plan(self._models(), self._options(load))

    def undo(self, to):
        undo(self._models(), to)
        self._look()

    def verify(self, sources):
        return verify(self._models(), sources=sources).findings

    def delete_rows(self, satellite, moment, end_dated):
        reopen = f"UPDATE {satellite} SET load_end_date = NULL WHERE load_end_date >= '{moment}'"
        self.warehouse.sql(
            f"DELETE FROM {satellite} WHERE load_date >= '{moment}'", *([reopen] if end_dated else [])
        )
        self._look()

    def columns(self):
        """The types of each base table's columns."""
        tables = {}
        if self.stored:
            for table, column, *type_ in self.warehouse.sql(COLUMN_TYPES):
                tables.setdefault(table, {})[column] = type_
        return tables

    def _look(self):
        if self.history.warehouse == "duckdb" and not Path(self.warehouse.connection.database).exists():
            return  # a wave that loads nothing makes no file
        with closing(self.warehouse.connection.connect()) as session:

            def rows(query):
                cursor = session.execute(query)
                names = [column[0] for column in cursor.description]
                return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

            listed = rows(f"SELECT table_name FROM information_schema.tables WHERE {OF_THE_MODELS}")
            self.stored = {
                name: rows(f'SELECT * FROM "{name}"') for name in (r["table_name"] for r in listed)
            }
