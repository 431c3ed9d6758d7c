"""Writes the archives in `0.1.0/`: what that release left of each project, on DuckDB and on PostgreSQL.

    git worktree add ../released 9e6fc78
    PYTHONPATH=../released:tests python tests/upgrade/record.py

It needs pg_dump, HOPCAT_TEST_POSTGRES and HOPCAT_TEST_MYSQL. The archives are the record of a release, so
run it only to add to them, and only with that release's code.
"""

import os
import re
import subprocess
import tarfile
import tempfile
from contextlib import chdir, contextmanager
from pathlib import Path

from click.testing import CliRunner
from conftest import Database
from upgrade import bad_days, shop

from hopcat_core.cli import COMMANDS, cli
from hopcat_core.warehouse import seen  # where 0.1.0 has it

FOLDER = Path(__file__).resolve().with_name("0.1.0")


def hopcat(*args):
    result = CliRunner().invoke(cli, args, catch_exceptions=False)
    assert result.exit_code == 0, (args, result.output)


@contextmanager
def database(variable):
    server = Database(os.environ[variable])
    server.sql("CREATE DATABASE hopcat_record")
    try:
        yield Database(f"{server.url.rpartition('/')[0]}/hopcat_record")
    finally:
        server.sql("DROP DATABASE hopcat_record")


def dump(url):
    """As plain statements, which need no psql."""
    text = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", "--no-acl", url], text=True)
    return re.sub(r"(?m)^(--.*|\\.*|SET transaction_timeout.*)?\n", "", text)


def without_home(home):
    """OPS notes where each file was read."""
    ops = Database(f"sqlite:///{home}/data/ops.sqlite")
    columns = "SELECT m.name, c.name FROM sqlite_master m, pragma_table_info(m.name) c WHERE m.type = 'table'"
    for table, column in ops.sql(columns):
        ops.sql(f"""UPDATE {table} SET "{column}" = replace("{column}", '{home}', '/project')
                    WHERE instr("{column}", '{home}')""")
    ops.sql("VACUUM")


def anonymous(member):
    member.uname = member.gname = ""
    return member


def record(project, dialect):
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        database("HOPCAT_TEST_POSTGRES") as postgres,
        database("HOPCAT_TEST_MYSQL") as erp,
    ):
        home = Path.cwd()
        warehouse = (
            postgres if dialect == "postgresql" else Database(f"duckdb:///{home}/data/warehouse.duckdb")
        )
        os.environ |= {"WAREHOUSE_URL": warehouse.url, "ERP_URL": erp.url}
        erp.sql(*bad_days.ERP.split(";"))
        project.play(home, hopcat, warehouse)
        if warehouse is postgres:
            (home / "warehouse.sql").write_text(dump(postgres.url))
        without_home(home)
        name = project.__name__.rpartition(".")[2]
        with tarfile.open(FOLDER / f"{name}-{dialect}.tar.xz", "w:xz") as archive:
            for path in sorted(path for path in home.rglob("*") if path.is_file()):
                assert folder.encode() not in path.read_bytes(), path
                archive.add(path, path.relative_to(home), filter=anonymous)


if __name__ == "__main__":
    assert "verify" not in COMMANDS, "PYTHONPATH must lead to 0.1.0"
    seen.MIN_ROWS = 1  # small sources then get the copy that those of 10,000 rows do
    os.environ["LOGNAME"] = "loader"
    FOLDER.mkdir(exist_ok=True)
    for project in (shop, bad_days):
        for dialect in ("duckdb", "postgresql"):
            record(project, dialect)
