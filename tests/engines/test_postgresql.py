"""What only PostgreSQL needs: views that are made again, and text that it cannot store."""

from lab import Lab

VAULT = """
    hubs: {hub_s: {key: id, sources: s}}
    satellites:
      sat_v: {parent: hub_s, source: s, attributes: v}
      sat_w: {parent: hub_s, source: s, attributes: w}
"""
FITTINGS = """
    ALTER VIEW {0} SET (security_barrier); ALTER VIEW {0} OWNER TO pg_monitor;
    GRANT SELECT (v) ON {0} TO pg_read_all_stats WITH GRANT OPTION; GRANT UPDATE ON {0} TO PUBLIC;
    COMMENT ON VIEW {0} IS 'it''s {{0}}'; COMMENT ON COLUMN {0}.v IS '100%';
    ALTER VIEW {0} ALTER v SET DEFAULT 7;
    CREATE TRIGGER t INSTEAD OF INSERT ON {0} FOR EACH ROW EXECUTE FUNCTION nothing();
    CREATE RULE r AS ON DELETE TO {0} DO INSTEAD SELECT count(*) FROM top;
    COMMENT ON TRIGGER t ON {0} IS 't'; COMMENT ON RULE r ON {0} IS 'r'
"""
ALL_THEY_HAVE = """
    SELECT relname, reloptions::text, relowner, obj_description(c.oid),
      attacl::text, col_description(c.oid, attnum),
      (SELECT array_agg(a::text ORDER BY a::text)
       FROM unnest(coalesce(relacl, acldefault('r', relowner))) a)::text,
      (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = c.oid),
      (SELECT pg_get_triggerdef(oid) || obj_description(oid) FROM pg_trigger WHERE tgrelid = c.oid),
      (SELECT pg_get_ruledef(oid) || obj_description(oid)
       FROM pg_rewrite WHERE ev_class = c.oid AND rulename = 'r')
    FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attname = 'v'
    WHERE relkind = 'v' AND relnamespace = 'public'::regnamespace
"""


def test_views_keep_all_that_they_had(home, database):
    lab = Lab(home, database("postgresql"))
    lab.table("s", "id int, v smallint, w int", [(1, 1, 1)])
    lab.models(VAULT, "tables: {own: {materialize: view, sql: 'SELECT v, load_date FROM sat_v'}}")
    lab.load(1)
    lab.warehouse.sql(
        "CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'",
        "CREATE VIEW report AS SELECT v FROM own; CREATE VIEW top AS SELECT v FROM report",
        "GRANT SELECT ON sat_v TO PUBLIC",
        *(FITTINGS.format(view) for view in ("own", "report")),
        "COMMENT ON COLUMN own.load_date IS 'leaves'",
        "ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC",
    )
    before = lab.rows(ALL_THEY_HAVE)
    assert len(before) == 3

    lab.table("s", "id int, v bigint, w int", [(1, 2**40, 1)])
    lab.load(2)
    assert lab.rows(ALL_THEY_HAVE) == before
    lab.models(VAULT, "tables: {own: {materialize: view, sql: 'SELECT s_hk, v FROM sat_v'}}")
    lab.load(3)
    assert lab.rows(ALL_THEY_HAVE) == before
    assert lab.rows("SELECT v FROM top") == [(1,), (2**40,)]


def test_a_nul_fails_only_the_tables_that_store_it(home, database):
    lab = Lab(home, database("postgresql"), database("duckdb"))
    lab.table("s", "id int PRIMARY KEY, v text, w blob")
    lab.source.sql(r"INSERT INTO src.s VALUES (1, 'a', '\x00'), (2, 'b' || chr(0), NULL)")
    lab.models(VAULT)
    results = lab.attempt(1)
    assert {name: result.rows_added for name, result in results.items() if result.status == "LOADED"} == {
        "hub_s": 2,
        "sat_w": 2,
    }
    assert ".v holds a NUL character where id = '2'" in results["sat_v"].message
