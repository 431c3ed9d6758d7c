"""Sources that an engine reads where they are: which keys it trusts, and tables that change under it."""

import threading
from contextlib import closing

import pytest
from lab import Lab
from servers import eventually

from hopcat_core.base.errors import SourceError
from hopcat_core.warehouse.engines import engine_for

KEYED = (
    "CREATE TABLE keyed (id int PRIMARY KEY); CREATE VIEW twice AS SELECT id FROM keyed, (VALUES (1), (2)) v"
)
UNPROVEN = {
    "duckdb": {"twice": "", "nanos": "CREATE TABLE nanos (id int, t timestamp_ns, PRIMARY KEY (id, t))"},
    "postgresql": {
        "twice": "",
        "parent": "CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child () INHERITS (parent)",
        "deferred": "CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE)",
        "parted": """CREATE TABLE parted (id int NOT NULL) PARTITION BY RANGE (id);
            CREATE TABLE part PARTITION OF parted DEFAULT; INSERT INTO part VALUES (1), (1);
            ALTER TABLE ONLY parted ADD PRIMARY KEY (id)""",
    },
}
WAITING = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'"
ROWS = "SELECT generate_series(1, 100)"
CHANGES = {
    "truncated": f"TRUNCATE src.sale; INSERT INTO src.sale {ROWS}",
    "renamed": f"CREATE TABLE src.new (id int); INSERT INTO src.new {ROWS}; "
    "ALTER TABLE src.sale RENAME TO old; ALTER TABLE src.new RENAME TO sale",
    "partition": f"CREATE TABLE src.new (id int); INSERT INTO src.new {ROWS}; "
    "ALTER TABLE src.sale DETACH PARTITION src.part; ALTER TABLE src.sale ATTACH PARTITION src.new DEFAULT",
}


@pytest.mark.parametrize("dialect", UNPROVEN)
def test_a_key_is_reported_only_where_it_is_enforced(database, dialect):
    warehouse = database(dialect)
    warehouse.sql(KEYED, *filter(None, UNPROVEN[dialect].values()))
    engine = engine_for(warehouse.connection)
    with engine.open(write=False):
        layouts = {
            n: engine.source_table(warehouse.connection, "", n)[1] for n in ("keyed", *UNPROVEN[dialect])
        }
    assert {name: layout.primary_key for name, layout in layouts.items() if layout.primary_key} == {
        "keyed": ("id",)
    }


@pytest.mark.parametrize("change", CHANGES)
def test_a_table_that_is_replaced_as_the_wave_starts_loses_no_rows(home, database, change):
    """The owner's transaction commits once the wave, which has its snapshot by then, waits for it."""
    lab = Lab(home, database("postgresql"))
    lab.source.sql(
        "CREATE TABLE src.sale (id int) PARTITION BY RANGE (id)",
        "CREATE TABLE src.part PARTITION OF src.sale DEFAULT",
        f"INSERT INTO src.sale {ROWS}",
    )
    lab.discover("sale", delivery_type="FULL_SNAPSHOT")
    lab.models(dm="facts: {fact: {source: sale, measures: id}}")
    lab.load(1)

    def commit_when_awaited(owner):
        try:
            eventually(lambda: lab.source.sql(WAITING), 30)
        finally:
            owner.execute("COMMIT")

    with closing(lab.source.connection.connect(write=True)) as owner:
        owner.execute(f"BEGIN; {CHANGES[change]}")
        committer = threading.Thread(target=commit_when_awaited, args=[owner])
        committer.start()
        with pytest.raises(SourceError, match="Run again"):
            lab.load(2)
        committer.join()
    assert lab.rows("SELECT count(*) FROM fact") == [(100,)]
    assert lab.load(3) == {"fact": 0}
