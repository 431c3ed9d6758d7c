"""Rows that a PostgreSQL policy hides are never taken for deleted, unless the contract accepts that."""

import shlex

import pytest
from sources.helpers import login, look, rows, stored, tuples
from support import crm_project, write

from hopcat_core import sources
from hopcat_core.base.errors import Forbidden, SourceError
from hopcat_core.catalog import row_filter
from hopcat_core.definitions import Definition, discover_tables, edit_contracts
from hopcat_core.sources.database import read_query

TABLE = (
    "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')",
    "CREATE TABLE earlier AS SELECT 1 AS id",
)
SECURE = "ALTER TABLE t ENABLE ROW LEVEL SECURITY"
LOW = f"{SECURE}; CREATE POLICY low_only ON t USING (id < 3)"
EVERYTHING = "SELECT ON ALL TABLES IN SCHEMA public"
VAULT = """
    hubs: {hub_t: {key: [id], sources: [t]}}
    satellites: {sat_t: {parent: hub_t, source: t, attributes: [v], track_status: true}}
"""


@pytest.fixture
def db(database):
    source = database("postgresql")
    source.sql(*TABLE)
    return source


@pytest.fixture
def reader(db):
    with login(db, EVERYTHING, "ALL ON SCHEMA public") as url:
        yield url


@pytest.mark.parametrize("in_place", [False, True])
def test_a_policy_holds_the_wave_until_it_is_accepted_and_again_when_it_changes(
    home, db, reader, hopcat, in_place
):
    warehouse = f"  warehouse: {reader}\n" if in_place else ""
    config = (
        f"name: shop\ngroups: {{g: {{data_vault: [v.yaml]}}}}\nconnections:\n  crm: {reader}\n{warehouse}"
    )
    write(home, {"hopcat.yaml": config, "v.yaml": VAULT})
    hopcat(home, "catalog", "discover", "--connection", "crm", "--delivery-type", "FULL_SNAPSHOT")
    hopcat(home, "update")

    def deleted():
        sql = "SELECT id FROM hub_t JOIN sts_t USING (t_hk) WHERE record_status = 'DELETED'"
        return [id_ for (id_,) in stored(home, sql)]

    for change, before, after in ((LOW, [], [3]), ("ALTER POLICY low_only ON t USING (id < 2)", [3], [2, 3])):
        db.sql(change)
        assert "low_only" in hopcat(home, "update", exits=1)
        hopcat(home, "gate", "--fail-on", "never", exits=1)
        hopcat(home, "catalog", "refresh")  # it accepts no filter
        assert "low_only" in hopcat(home, "run", exits=1)
        [finding] = hopcat(home, "gate", "--mode", "harvest-run", "--json", exits=1)["findings"]
        assert (finding["kind"], finding["severity"], deleted()) == ("ROWS_FILTERED", "BLOCKING", before)
        hopcat(home, *shlex.split(finding["fix"])[1:])
        hopcat(home, "gate", "--mode", "harvest-run")
        hopcat(home, "update")
        assert deleted() == after
    assert "names no row filter" in hopcat(home, "catalog", "set", "t", "--filtered-rows", "yes", exits=2)


def test_a_filter_is_reported_exactly_where_the_server_hides_rows(home, db, reader):
    user = crm_project(home, reader).connection("crm").user
    db.sql(
        "CREATE VIEW by_admin AS TABLE t; CREATE VIEW by_caller WITH (security_invoker = on) AS TABLE t",
        f"CREATE VIEW by_reader AS TABLE t; ALTER VIEW by_reader OWNER TO {user}",
        "CREATE VIEW above AS SELECT * FROM by_reader; CREATE VIEW above_caller AS SELECT * FROM by_caller",
        "CREATE TABLE p (id int) PARTITION BY LIST (id); CREATE TABLE p1 PARTITION OF p DEFAULT",
        f"INSERT INTO p VALUES (1), (2), (3); GRANT {EVERYTHING} TO {user}",
    )
    project = crm_project(home, reader)
    records = discover_tables(project, "crm", tables=["t", "p", "p1", "by_*", "above*"])
    seen = set()
    for change in (
        "CREATE POLICY low_only ON t USING (id < 3)",  # not in force yet
        SECURE,
        "CREATE POLICY everyone ON t FOR SELECT USING (true)",
        "CREATE POLICY odd ON t AS RESTRICTIVE USING (id <> 2)",
        "ALTER POLICY odd ON t TO pg_monitor",
        "CREATE POLICY no_edits ON t AS RESTRICTIVE FOR UPDATE USING (false)",
        "DROP POLICY low_only ON t; DROP POLICY everyone ON t",
        f"ALTER TABLE t OWNER TO {user}",
        "ALTER TABLE t FORCE ROW LEVEL SECURITY",
        "ALTER TABLE p1 ENABLE ROW LEVEL SECURITY",
        "ALTER TABLE p ENABLE ROW LEVEL SECURITY; ALTER TABLE p1 DISABLE ROW LEVEL SECURITY",
        f"ALTER ROLE {user} BYPASSRLS",
    ):
        db.sql(change)
        found = sources.discover(project, records)
        with project.connection("crm").connect() as session:
            for record in records:
                [(count,)] = session.execute(f"SELECT count(*) FROM {record.name}")
                assert bool(found[record.key].row_filters) == (count < 3), (change, record.name)
                seen.add(count < 3)
        if "everyone ON t FOR" in change:
            assert [len(rows(project, record)) for record in records] == [3] * len(records)
    assert seen == {True, False}


@pytest.mark.parametrize(
    ("before", "change"),
    [
        ("SELECT", LOW),
        (LOW, "ALTER POLICY low_only ON t USING (id < 2)"),
        (f"{SECURE}; CREATE POLICY a ON t USING (true)", "CREATE POLICY b ON t AS RESTRICTIVE USING (false)"),
    ],
)
def test_a_policy_that_comes_after_the_snapshot_fails_the_read(home, db, reader, before, change):
    db.sql(before)
    project = crm_project(home, reader)
    earlier, table = discover_tables(project, "crm")
    if hidden := row_filter.described(look(project, table).row_filters):
        [table] = edit_contracts(project, ["t"], Definition(filtered_rows=row_filter.filter_id(hidden)))
    with sources.Session(project) as session:
        tuples(sources.read(session, earlier).batches)
        db.sql(change)
        with pytest.raises(SourceError, match=r"(?i)run again"):
            tuples(sources.read(session, table).batches)
    with pytest.raises(Forbidden, match="--filtered-rows"):
        rows(project, table)


def test_a_policy_beneath_a_query_is_refused_until_the_connection_accepts_it(home, db, reader):
    def count(**settings):
        project = crm_project(home, reader, **settings)
        with sources.Session(project) as session:
            return len(tuples(read_query(session, project.connection("crm"), "SELECT id FROM t").batches))

    db.sql(LOW)
    with pytest.raises(Forbidden, match="`on_connect: SET row_security = on`"):
        count()
    assert count(on_connect="SET row_security = on") == 2
