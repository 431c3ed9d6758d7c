"""What the PostgreSQL engine asks of, and keeps in, the system catalog. `{table}` is a SQL name as text."""

COLUMNS = """
SELECT a.attname,
       CASE WHEN t.typtype = 'd' THEN format_type(t.typbasetype, t.typtypmod)
            ELSE format_type(t.oid, a.atttypmod) END,
       array_position(k.conkey, a.attnum),
       c.relkind = 'v'
FROM pg_class c
JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
JOIN pg_type t ON t.oid = a.atttypid
LEFT JOIN pg_constraint k  -- a key does not hold across inheriting tables
  ON k.conrelid = c.oid AND k.contype = 'p' AND (c.relkind = 'p' OR NOT c.relhassubclass)
WHERE c.oid = to_regclass({table})
ORDER BY a.attnum"""

STAGED = """
SELECT CAST(CAST(oid AS regclass) AS text) FROM pg_class
WHERE relname ~ '^hopcat_stage_[0-9]+$' AND relkind = 'r' AND relpersistence = 'u'
  AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema())"""

LOCK_HOLDER = """
SELECT application_name FROM pg_locks l JOIN pg_stat_activity USING (pid)
WHERE locktype = 'advisory' AND granted AND objid = {lock}
  AND l.database = datid AND datname = current_database()"""

_GRANTS = """
SELECT format('GRANT %s ON %s TO %s%s', privilege_type, CAST(c.oid AS regclass),
              CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE CAST(CAST(grantee AS regrole) AS text) END,
              CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) AS statement
FROM aclexplode(c.relacl)"""

GRANTS = f"SELECT statement FROM pg_class c, LATERAL ({_GRANTS}) AS g WHERE c.oid = to_regclass({{table}})"

DEPENDENT_VIEWS = f"""
WITH RECURSIVE above (oid, depth) AS (
  SELECT CAST(to_regclass({{table}}) AS oid), 0
  UNION
  SELECT r.ev_class, depth + 1
  FROM above JOIN pg_depend d ON d.refobjid = above.oid AND d.classid = CAST('pg_rewrite' AS regclass)
  JOIN pg_rewrite r ON r.oid = d.objid AND r.ev_class <> above.oid
)
SELECT CAST(CAST(c.oid AS regclass) AS text),
       format('CREATE VIEW %1$s %2$s AS %3$s ALTER VIEW %1$s OWNER TO %4$s; '
              || 'COMMENT ON VIEW %1$s IS %5$L; %6$s',
              CAST(c.oid AS regclass), 'WITH (' || array_to_string(c.reloptions, ', ') || ')',
              pg_get_viewdef(c.oid), CAST(c.relowner AS regrole), obj_description(c.oid, 'pg_class'),
              (SELECT string_agg(statement, '; ') FROM ({_GRANTS}) AS g))
FROM (SELECT oid, max(depth) AS depth FROM above GROUP BY oid) AS v JOIN pg_class c ON c.oid = v.oid
WHERE depth > 0 AND c.relkind = 'v'
ORDER BY depth"""

OWNS = """
SELECT 1 FROM pg_class
WHERE oid = to_regclass({table}) AND pg_has_role(relowner, 'USAGE')
  AND relkind = 'r' AND NOT relhassubclass"""

# Any statement that writes the table clears its token; hopcat's own load then sets it again.
WATCH = """
DO $$ BEGIN
  IF to_regproc(format('%I.hopcat_changed', current_schema())) IS NULL THEN
    PERFORM pg_advisory_xact_lock(1752133733);
    CREATE OR REPLACE FUNCTION hopcat_changed() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $body$ BEGIN
      IF to_regclass('hopcat_state') IS NOT NULL THEN
        UPDATE hopcat_state SET token = NULL WHERE table_name = TG_ARGV[0];
      END IF;
      RETURN NULL;
    END $body$;
    EXECUTE format('ALTER FUNCTION %1$I.hopcat_changed SET search_path = %1$I, pg_temp', current_schema());
  END IF;
END $$;
CREATE OR REPLACE TRIGGER hopcat_changed AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON {table}
FOR EACH STATEMENT EXECUTE FUNCTION hopcat_changed({name});
ALTER TABLE {table} ENABLE ALWAYS TRIGGER hopcat_changed"""

# Changes when the table is replaced or rewritten, loses a column, or had its trigger switched off.
TOKEN = """
SELECT concat_ws(' ', c.oid, c.relfilenode, t.xmin,
                 (SELECT count(*) FROM pg_attribute WHERE attrelid = c.oid AND attisdropped))
FROM pg_class c JOIN pg_trigger t ON t.tgrelid = c.oid AND t.tgname = 'hopcat_changed' AND t.tgenabled = 'A'
WHERE c.oid = to_regclass({table})"""
