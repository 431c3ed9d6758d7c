"""Puts back what 0.1.0 left of a project. `record.py` made the archives."""

import tarfile
from pathlib import Path

# 0.1.0's proof that nothing else has written a table. Restoring a dump changes what it is made of.
_TOKENS = """
UPDATE hopcat_state SET token = (
  SELECT concat_ws(' ', c.oid, c.relfilenode, t.xmin,
                   (SELECT count(*) FROM pg_attribute WHERE attrelid = c.oid AND attisdropped))
  FROM pg_class c JOIN pg_trigger t ON t.tgrelid = c.oid AND t.tgname = 'hopcat_changed'
  WHERE c.oid = to_regclass(table_name))
WHERE token IS NOT NULL"""


def restore(name, dialect, home, database, monkeypatch):
    """Returns the warehouse, which looks as untouched as one that is upgraded where it stands."""
    with tarfile.open(Path(__file__).with_name("0.1.0") / f"{name}-{dialect}.tar.xz") as archive:
        archive.extractall(home, filter="data")
    warehouse = database(dialect)
    if dialect == "postgresql":
        warehouse.sql((home / "warehouse.sql").read_text())
        warehouse.sql(_TOKENS)
    else:
        file, seal = home / "data/warehouse.duckdb", home / "data/warehouse.duckdb.seal"
        warehouse.url, stat = f"duckdb:///{file}", file.stat()
        seal.write_text(
            f"{seal.read_text().split()[0]}\n{stat.st_ino} {stat.st_size} {stat.st_mtime_ns} False"
        )
    monkeypatch.setenv("WAREHOUSE_URL", warehouse.url)
    return warehouse
