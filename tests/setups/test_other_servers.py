"""MySQL itself, where the other tests have MariaDB; and Firebird, which only SQLAlchemy's reader serves."""

import pytest
import yaml
from setups import programs
from setups.shop import TABLES, assert_loads, start

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def mysql():
    with programs.mysql() as url:
        yield url


def test_mysql_loads_with_a_password_and_only_select(mysql, database, home, hopcat, monkeypatch):
    monkeypatch.setenv("HOPCAT_TEST_MYSQL", mysql)
    source, warehouse = database("mysql"), database("duckdb")
    source.sql(
        *(statement.replace("timestamp", "datetime") for statement in TABLES),
        "CREATE USER reader IDENTIFIED BY 'a-test-password'",
        f"GRANT SELECT ON {source.connection.database}.* TO reader",
        "SET GLOBAL sql_select_limit = 1",
    )
    start(hopcat, home, source.url.replace("root@", "reader:a-test-password@"), warehouse=warehouse.url)
    assert_loads(hopcat, home, source, warehouse)


def test_firebird_loads_and_is_measured(database, home, hopcat):
    warehouse = database("duckdb")
    with programs.firebird("".join(f"{statement};\nCOMMIT;\n" for statement in TABLES)) as url:
        start(hopcat, home, url, warehouse=warehouse.url)
        assert_loads(hopcat, home, None, warehouse)
        assert len(hopcat(home, "catalog", "read", "customer", "--limit", 1, "--json")) == 1
        config = yaml.safe_load((home / "hopcat.yaml").read_text())
        [group] = config["groups"].values()
        rule = {"name": "dated", "sql": "SELECT id FROM customer WHERE since IS NULL"}
        group["quality"] = {"sources": {"customer": [rule, {"not_null": ["name"]}]}}
        (home / "hopcat.yaml").write_text(yaml.safe_dump(config))
        assert "its query returns 1 row" in hopcat(home, "quality", exits=1)
