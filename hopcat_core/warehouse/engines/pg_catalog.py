"""What the PostgreSQL engine asks of, and keeps in, the system catalog. `{table}` is a SQL name as text."""

# A primary key counts only where it is enforced on every row. It is not across inheriting tables, on the
# partitions that its index has yet to reach, or, if it is deferrable, for a session that replicates.
COLUMNS = """
SELECT a.attname,
       CASE WHEN t.typtype = 'd' THEN format_type(t.typbasetype, t.typtypmod)
            ELSE format_type(t.oid, a.atttypmod) END,
       array_position(k.conkey, a.attnum),
       c.relkind = 'v'
FROM pg_class c
JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
JOIN pg_type t ON t.oid = a.atttypid
LEFT JOIN pg_constraint k
  ON k.conrelid = c.oid AND k.contype = 'p' AND NOT k.condeferrable
  AND (c.relkind = 'p' OR NOT c.relhassubclass)
  AND (SELECT indisvalid FROM pg_index WHERE indexrelid = k.conindid)
WHERE c.oid = to_regclass({table})
ORDER BY a.attnum"""

STAGED = """
SELECT CAST(CAST(oid AS regclass) AS text) FROM pg_class
WHERE relname ~ '^hopcat_stage_[0-9]+$' AND relkind = 'r' AND relpersistence = 'u'
  AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema())"""

UNLOGGED = "SELECT 1 FROM pg_class WHERE oid = to_regclass({table}) AND relpersistence = 'u'"

INDEXES = """
SELECT relname, CAST(CAST(indexrelid AS regclass) AS text) FROM pg_index JOIN pg_class c ON c.oid = indexrelid
WHERE indrelid = to_regclass({table})"""

PUBLISHES = "SELECT 1 FROM pg_publication WHERE pubupdate OR pubdelete"

# PostgreSQL refuses to update or delete the rows of these tables. Each comes with its schema and name.
UNIDENTIFIED = """
SELECT DISTINCT n.nspname, c.relname, n.nspname = current_schema()
FROM pg_publication p CROSS JOIN pg_get_publication_tables(CAST(p.pubname AS text)) t
JOIN pg_class c ON c.oid = t.relid JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE (p.pubupdate OR p.pubdelete) AND c.relreplident = 'd' AND pg_has_role(c.relowner, 'USAGE')
  AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)"""

LOCK_HOLDER = """
SELECT application_name FROM pg_locks l JOIN pg_stat_activity USING (pid)
WHERE locktype = 'advisory' AND granted AND objid = {lock}
  AND l.database = datid AND datname = current_database()"""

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
