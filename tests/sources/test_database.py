import socket
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest
from msgspec.structs import replace
from sources.helpers import login, look, rows, tuples, typed, types_of
from support import crm_project

from hopcat_core import sources
from hopcat_core.base.errors import Forbidden, SourceError, SourceGone, Unreachable
from hopcat_core.catalog.record import InputOptions
from hopcat_core.catalog.stored import contract_of, record_of
from hopcat_core.definitions import discover_tables
from hopcat_core.sources import database as tables
from hopcat_core.sources.database.session import Database

ALL = ["sqlite", "duckdb", "postgresql", "mysql"]
SERVERS = ALL[2:]
ORDERS = (
    "CREATE TABLE customer (region int NOT NULL, id int NOT NULL, name varchar(9), PRIMARY KEY (id, region))",
    "CREATE TABLE orders (id int PRIMARY KEY, r int, c int, amount decimal(10,2),"
    " FOREIGN KEY (c, r) REFERENCES customer (id, region))",
    "INSERT INTO customer VALUES (1, 7, 'Zoë'), (1, 8, '')",
    "INSERT INTO orders VALUES (1, 1, 7, 19.99), (2, 1, 8, NULL)",
)
MOMENT = datetime(9999, 12, 31, 23, 59, 59, 999999)
UUID = "c0ffee00-0000-4000-8000-000000000001"
# Declared type, SQL value, discovered type, value read.
VALUES = {
    "postgresql": [
        ("numeric(10,2)", "1.5", "decimal(10,2)", Decimal("1.50")),
        ("numeric", "1e40", "decimal", "1" + "0" * 40),
        ("numeric(38,0)", "9" * 38, "decimal(38,0)", Decimal("9" * 38)),
        ("timestamp", f"'{MOMENT}'", "timestamp", MOMENT),
        ("timestamptz(3)", "'2024-01-01 02:00+02'", "timestamptz(3)", datetime(2024, 1, 1, tzinfo=UTC)),
        ("time", "'10:00:01.5'", "time", time(10, 0, 1, 500000)),
        ("uuid", f"'{UUID}'", "uuid", UUID),
        ("jsonb", "'{\"a\": 1}'", "json", '{"a": 1}'),
        ("int[]", "'{1,2}'", "integer[]", "{1,2}"),
        ("mood", "'ok'", "mood", "ok"),
        ("short_code", "'ab'", "varchar(4)", "ab"),
        ("char(3)", "'a'", "char(3)", "a"),
        ("bytea", r"'\x00ff'", "blob", b"\0\xff"),
    ],
    "mysql": [
        ("int unsigned", "4294967295", "integer unsigned", 4294967295),
        ("bigint unsigned", 2**64 - 1, "bigint unsigned", 2**64 - 1),
        ("datetime(6)", f"'{MOMENT}'", "timestamp", MOMENT),
        ("timestamp NULL", "'2024-01-01 00:00:00'", "timestamptz(0)", datetime(2024, 1, 1, tzinfo=UTC)),
        ("float", "1234567.5", "real", 1234567.5),
        ("decimal(50,2)", "-1.5", "decimal(50,2)", "-1.50"),
        ("text", "'😀'", "varchar(65535)", "😀"),
        ("enum('a','b')", "'b'", "enum('a','b')", "b"),
        ("bit(3)", "5", "bit(3)", "5"),
        ("varbinary(2)", "x'00ff'", "varbinary(2)", b"\0\xff"),
        ("time", "'10:00:01'", "time(0)", time(10, 0, 1)),
    ],
    "sqlite": [
        ("integer", 2**62, "bigint", 2**62),
        ("varchar(2)", "'longer'", "varchar(2)", "longer"),
        ("decimal(10,2)", "19.99", "decimal(10,2)", Decimal("19.99")),
        ("datetime", f"'{MOMENT}'", "timestamp", MOMENT),
        ("date", "'2024-02-29'", "date", date(2024, 2, 29)),
        ("boolean", "1", "boolean", True),
        ("real", "0.1", "double", 0.1),
        ("", "7", "text", "7"),
    ],
    "duckdb": [
        ("hugeint", 2**126, "decimal(39,0)", str(2**126)),
        ("uuid", f"'{UUID}'", "uuid", UUID),
        ("integer[]", "[1, 2]", "INTEGER[]", "[1, 2]"),
        ("timestamp_ns", "'2024-01-01 00:00:00.000001'", "timestamp(9)", datetime(2024, 1, 1, 0, 0, 0, 1)),
        ("utinyint", 255, "tinyint unsigned", 255),
    ],
}


@pytest.mark.parametrize("dialect", ALL)
def test_keys_rows_and_no_drift(crm, dialect):
    db, project, records = crm(dialect, *ORDERS)
    assert records["customer"].layout.primary_key == ("id", "region")
    [key] = records["orders"].layout.foreign_keys
    assert (key.columns, key.parent_table, key.parent_columns) == (("c", "r"), "customer", ("id", "region"))
    assert all(look(project, record).layout == record.layout for record in records.values())
    assert sorted(rows(project, records["customer"], ["NAME", "id"])) == [("", 8), ("Zoë", 7)]
    assert len(rows(project, records["orders"], limit=1)) == 1
    with sources.Session(project) as session:
        sql = "SELECT name, count(*) AS n, '5%' AS p FROM customer WHERE name LIKE 'Z%' GROUP BY name -- end"
        assert tuples(tables.read_query(session, db.connection, sql).batches) == [("Zoë", 1, "5%")]
        with pytest.raises(SourceError, match="nothing"):
            tables.read_query(session, db.connection, "SELECT nothing FROM customer")
        assert len(tuples(sources.read(session, records["orders"]).batches)) == 2

    db.sql("ALTER TABLE orders DROP COLUMN amount")
    with pytest.raises(SourceError, match="orders has no column amount"):
        rows(project, records["orders"])
    db.sql("DROP TABLE orders")
    assert isinstance(look(project, records["orders"]).error, SourceGone)


@pytest.mark.parametrize("dialect", ALL)
def test_values_arrive_exactly(crm, dialect):
    declared, literals, names, values = zip(*VALUES[dialect], strict=True)
    setup = (
        "CREATE TYPE mood AS ENUM ('ok')",
        "CREATE DOMAIN code varchar(4)",
        "CREATE DOMAIN short_code code",
    )
    _, project, records = crm(
        dialect,
        *(setup if dialect == "postgresql" else ()),
        f"CREATE TABLE t ({', '.join(f'c{i} {each}' for i, each in enumerate(declared))})",
        f"INSERT INTO t VALUES ({', '.join(map(str, literals))}), ({', '.join(['NULL'] * len(values))})",
    )
    assert tuple(types_of(records["t"]).values()) == names
    assert rows(project, records["t"]) == [values, (None,) * len(values)]


@pytest.mark.parametrize(
    ("dialect", "type_", "value"),
    [
        ("postgresql", "numeric(5,2)", "NaN"),
        ("postgresql", "timestamp", "12024-01-01"),
        ("mysql", "date", "2024-00-00"),
        ("sqlite", "integer", "abc"),
        ("sqlite", "decimal(10,2)", "1.234"),
        ("duckdb", "timestamp_ns", "2024-01-01 00:00:00.000000001"),
    ],
)
def test_a_value_that_would_be_lost_is_refused(crm, dialect, type_, value):
    lenient = ["SET sql_mode = ''"] * (dialect == "mysql")
    _, project, records = crm(
        dialect, *lenient, f"CREATE TABLE t (v {type_})", f"INSERT INTO t VALUES ('{value}')"
    )
    with pytest.raises(SourceError, match=f"t: the column v holds '{value.replace('12024-01-01', '.*')}'"):
        rows(project, records["t"])


def test_a_fields_date_mask_applies_to_a_text_column(crm):
    _, project, records = crm("sqlite", "CREATE TABLE t (d text)", "INSERT INTO t VALUES ('31.01.2024')")
    record = typed(records["t"], d="date")
    stored = record_of(record)
    stored.fields[0].input_options = InputOptions(conversion={"conversionMask": "dd.MM.yyyy"})
    record = contract_of(stored)
    assert rows(project, record) == [(date(2024, 1, 31),)]


def test_a_wider_live_type_stays_wider(crm):
    _, project, records = crm(
        "duckdb", "CREATE TABLE t AS SELECT 3000000000 i, 1.234::decimal(6,3) d, 'abc' s"
    )
    with sources.Session(project) as session:
        found = sources.read(session, typed(records["t"], i="integer", d="decimal(10,2)", s="varchar(2)"))
        assert [str(column.type) for column in found.columns] == ["bigint", "decimal(11,3)", "text"]
        assert tuples(found.batches) == [(3000000000, Decimal("1.234"), "abc")]


@pytest.mark.parametrize("dialect", [*SERVERS, "sqlite"])
def test_one_snapshot_and_overlapping_reads(crm, dialect):
    db, project, records = crm(dialect, *["PRAGMA journal_mode = wal"] * (dialect == "sqlite"), *ORDERS)
    with sources.Session(project) as session:
        customers = sources.read(session, records["customer"]).batches
        first = next(customers)
        db.sql("DELETE FROM orders")
        assert len(tuples(sources.read(session, records["orders"]).batches)) == 2
        assert len(tuples([first, *customers])) == 2


def test_a_table_reloaded_after_the_snapshot_is_not_read_as_empty(crm):
    db, project, records = crm("postgresql", *ORDERS)
    with sources.Session(project) as session:
        tuples(sources.read(session, records["customer"]).batches)
        db.sql("TRUNCATE orders", ORDERS[-1])
        with pytest.raises(SourceError, match="orders on 'crm' was truncated"):
            tuples(sources.read(session, records["orders"]).batches)


def test_views_partitions_and_odd_names(crm):
    db, project, records = crm(
        "postgresql",
        "CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id)",
        "CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (9)",
        'CREATE TABLE "Ünï/""x%s" (a int REFERENCES p, "A" text)',
        "INSERT INTO p VALUES (1)",
        'INSERT INTO "Ünï/""x%s" VALUES (1, \'big\')',
        "CREATE VIEW v AS TABLE p",
        "CREATE MATERIALIZED VIEW m AS TABLE p",
    )
    odd = records.pop('Ünï_"x%s')
    assert {name: rows(project, record) for name, record in records.items()} == {n: [(1,)] for n in "mpv"}
    assert rows(project, odd) == [(1, "big")]
    db.sql("CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (9) TO (99)")
    assert look(project, odd).layout == odd.layout
    assert [key.parent_table for key in odd.layout.foreign_keys] == ["p"]
    db.sql('ALTER TABLE "Ünï/""x%s" DROP "A"')
    with pytest.raises(SourceError, match="no column A"):
        rows(project, odd)


@pytest.mark.parametrize("dialect", SERVERS)
def test_logins_with_few_rights(crm, home, dialect):
    db, _, records = crm(dialect, *ORDERS)
    with login(db, "SELECT ON customer", "SELECT ON orders") as url:
        assert all(
            look(crm_project(home, url), record).layout == record.layout for record in records.values()
        )
    with login(db, "SELECT (id, r, c) ON orders") as url:
        project = crm_project(home, url)
        errors = {name: look(project, record).error for name, record in records.items()}
        assert all(
            isinstance(error, Forbidden) and "not permitted" in str(error) for error in errors.values()
        )
        assert "amount" in str(errors["orders"])
        assert sorted(rows(project, records["orders"], ["id"])) == [(1,), (2,)]


@pytest.mark.parametrize("dialect", SERVERS)
def test_statements_do_not_grow_with_tables(crm, monkeypatch, dialect):
    _, project, records = crm(dialect, *(f"CREATE TABLE t{i} (id int PRIMARY KEY)" for i in range(8)))
    statements, query = [], Database.query
    monkeypatch.setattr(Database, "query", lambda *args: statements.append(args[1]) or query(*args))
    sources.discover(project, [records["t0"]])
    for_one = len(statements)
    sources.discover(project, list(records.values()))
    assert len(statements) == 2 * for_one <= 12


@pytest.mark.parametrize("dialect", SERVERS)
def test_a_dropped_connection_is_unreachable(crm, monkeypatch, dialect):
    db, project, records = crm(dialect, *ORDERS)
    dialect_class = type(tables._open(db.connection))
    list_tables = dialect_class.tables

    def dropping(self, *args):
        if dialect == "mysql":
            db.sql(f"KILL {self.db.thread_id()}")
        else:
            db.sql(f"SELECT pg_terminate_backend({self.db.info.backend_pid}, 5000)")
        return list_tables(self, *args)

    monkeypatch.setattr(dialect_class, "tables", dropping)
    assert {type(each.error) for each in sources.discover(project, list(records.values())).values()} == {
        Unreachable
    }


def test_a_silent_server_times_out(crm, home):
    _, _, records = crm("sqlite", *ORDERS)
    with socket.create_server(("127.0.0.1", 0)) as server:
        project = crm_project(home, f"mysql://me@127.0.0.1:{server.getsockname()[1]}/x", timeout=0.1)
        assert isinstance(look(project, records["orders"]).error, Unreachable)


def test_the_connections_schema_is_the_default(database, home):
    db = database("postgresql")
    db.sql("CREATE SCHEMA s", "CREATE TABLE s.t (a int)", "CREATE TABLE public.t (b int)")
    project = crm_project(home, db.url, schema="s")
    [record] = discover_tables(project, "crm")
    assert (types_of(record), look(project, record).schema) == ({"a": "integer"}, "s")
    db.sql("DROP TABLE s.t")
    assert isinstance(look(project, record).error, SourceGone)


def test_any_other_dialect_goes_through_the_inspector(crm, home):
    from sqlalchemy.dialects import registry

    db, _, native = crm("postgresql", *ORDERS)
    registry.register("elsewhere", "sqlalchemy.dialects.postgresql.psycopg", "PGDialect_psycopg")
    project = crm_project(home, db.url.replace("postgresql", "elsewhere"))
    found = look(project, native["orders"]).layout
    assert (types_of(found), found.primary_key) == (types_of(native["orders"]), ("id",))
    assert found.foreign_keys == (
        replace(native["orders"].layout.foreign_keys[0], parent_schema=found.foreign_keys[0].parent_schema),
    )
    assert rows(project, native["orders"], ["amount"], limit=1) == [(Decimal("19.99"),)]
    with sources.Session(project) as session:
        query = tables.read_query(session, project.connection("crm"), "SELECT '5% :x' AS p, 1 AS n")
        assert tuples(query.batches) == [("5% :x", 1)]


def test_the_row_end_of_a_system_versioned_table_is_no_part_of_its_key(crm):
    period = ", ".join(
        f"{edge}_ timestamp(6) GENERATED ALWAYS AS ROW {edge} INVISIBLE" for edge in ("start", "end")
    )
    create = f"CREATE TABLE t (id int PRIMARY KEY, {period}, PERIOD FOR SYSTEM_TIME (start_, end_))"
    _, project, records = crm("mysql", f"{create} WITH SYSTEM VERSIONING")
    assert look(project, records["t"]).layout.primary_key == ("id",)
