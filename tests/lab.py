"""A project with a source database and a warehouse, for tests of loads."""

from collections import Counter
from datetime import datetime, timedelta

from support import write

from hopcat_core import load_group, open_project
from hopcat_core.base.sql import literal
from hopcat_core.definitions import Definition
from hopcat_core.definitions.discover import discover_source, discover_tables
from hopcat_core.wave import UpdateOptions, update


def day(number):
    return datetime(2024, 1, 1) + timedelta(days=number - 1)


class Lab:
    """Source tables are in the schema `src` of `source`, which may be the warehouse itself."""

    def __init__(self, home, warehouse, source=None):
        self.home, self.warehouse, self.source = home, warehouse, source or warehouse
        self.dialect = warehouse.connection.dialect
        self.schema = self.source.connection.database if self.source.connection.dialect == "mysql" else "src"
        self.source.sql(f"CREATE SCHEMA IF NOT EXISTS {self.schema}")
        self.models()

    def models(self, dv="", bv="", dm="", config="", group=""):
        lists = {"data_vault": ("dv", dv), "business_vault": ("bv", bv), "dimensional": ("dm", dm)}
        listed = "".join(f"{key}: [{name}.yaml], " for key, (name, text) in lists.items() if text)
        connections = f"{{crm: '{self.source.url}', warehouse: '{self.warehouse.url}'}}"
        write(self.home, {f"{name}.yaml": text for name, text in lists.values() if text})
        settings = f"name: lab\nconnections: {connections}\ngroups: {{all: {{{listed}{group}}}}}\n{config}"
        (self.home / "hopcat.yaml").write_text(settings)

    def table(self, name, columns, rows=(), **settings):
        """Create a source table and its contract."""
        self.source.sql(
            f"DROP TABLE IF EXISTS {self.schema}.{name}", f"CREATE TABLE {self.schema}.{name} ({columns})"
        )
        self.fill(name, rows)
        self.discover(name, **settings)

    def discover(self, name, **settings):
        discover_tables(
            open_project(self.home), "crm", schema=self.schema, tables=[name], settings=Definition(**settings)
        )

    def files(self, contents, name="s", key=(), **settings):
        """Write files to the folder of that name, and give it a contract."""
        self.deliver(contents, name)
        folder = Definition(name=name, source_type="CSV", path=str(self.home / name), **settings)
        discover_source(open_project(self.home), folder, key=key)

    def deliver(self, files, name="s"):
        """Write files to a source's folder. None takes one away."""
        write(self.home, {f"{name}/{file}": text for file, text in files.items() if text is not None})
        for file in (file for file, text in files.items() if text is None):
            (self.home / name / file).unlink()

    def sources(self, number, **options):
        """What an update read of each source, by name."""
        return {read.name: read for read in self.events(number, **options)[-1].sources}

    def fill(self, name, rows):
        values = ", ".join(f"({', '.join(map(literal, row))})" for row in rows)
        self.source.sql(
            f"DELETE FROM {self.schema}.{name}",
            *[f"INSERT INTO {self.schema}.{name} VALUES {values}"] * bool(values),
        )

    def events(self, number, **options):
        models = load_group(open_project(self.home))
        return list(
            update(models, UpdateOptions(load_date=day(number), **{"allow_load_date": True, **options}))
        )

    def attempt(self, number, **options):
        """The result of each table, by name."""
        return {each.table.name: each.result for each in self.events(number, **options)[-1].tables}

    def load(self, number, **options):
        """An update that must succeed. Returns the rows added to each table."""
        *before, finished = self.events(number, **options)
        assert finished.passed, ([each.result.message for each in finished.tables], before[:2])
        return {each.table.name: each.result.rows_added for each in finished.tables}

    def load_each(self, table, *batches, start=1):
        """Fill a source table with each batch in turn, and load it on a day of its own."""
        for number, rows in enumerate(batches, start):
            self.fill(table, rows)
            self.load(number)

    def failure(self, number, table, **options):
        result = self.attempt(number, **options)[table]
        assert result.status == "FAILED", result
        return result.message

    def rows(self, query):
        """Sorted, with NULL first."""
        return sorted(self.warehouse.sql(query), key=lambda row: [(v is not None, v) for v in row])

    def bag(self, query):
        return Counter(self.warehouse.sql(query))

    def bags(self, queries):
        """As `bag` for each, in one session."""
        return list(map(Counter, self.warehouse.results(*queries)))

    def names(self):
        """The warehouse's own tables and views."""
        schemas = "('src', 'pg_catalog', 'information_schema', 'system')"
        query = f"SELECT table_name FROM information_schema.tables WHERE table_schema NOT IN {schemas}"
        return sorted(name for (name,) in self.warehouse.sql(query))

    def reset(self):
        for name in self.names():
            self.warehouse.sql(f'DROP TABLE "{name}"')
