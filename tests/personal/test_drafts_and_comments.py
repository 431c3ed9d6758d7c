"""What a first look at a source takes from it, and what it leaves."""

import re
import shlex

import pytest
from planted import files_with
from support import crm_project

from hopcat_core.catalog import open_catalog


def test_a_draft_leaves_credentials_out_and_its_advice_marks_personal_fields(tmp_path, database, hopcat):
    crm = database("sqlite")
    crm.sql(
        """CREATE TABLE staff (staff_id integer PRIMARY KEY, name text, "E-Mail" text, password text,
           apiKey text, reset_token text, password_changed_at timestamp, email_verified boolean,
           birth_date date, compass text, address_id integer)""",
        "CREATE TABLE product (product_id integer PRIMARY KEY, name text, salt decimal(4,1), tokens integer)",
        "INSERT INTO staff (staff_id, password, apiKey, reset_token) VALUES (1, 'zq7a', 'zq7b', 'zq7c')",
    )
    home = tmp_path / "shop"
    said = hopcat(tmp_path, "init", home, "--source", f"crm={crm.url}")
    assert "credentials: staff.password, staff.apiKey, staff.reset_token." in said
    [advice] = re.findall(r"^  hopcat (.*)", said, re.MULTILINE)
    hopcat(home, *shlex.split(advice))
    assert "These look personal" not in hopcat(home, "model", "generate")
    hopcat(home, "update")

    assert files_with(home, "zq7") == []
    stored = hopcat(home, "catalog", "show", "staff")
    assert re.findall(r"^(\S+) .* yes +yes", stored, re.MULTILINE) == ["name", "E-Mail", "birth_date"]
    draft = (home / "models/vault.yaml").read_text()
    assert all(name in draft for name in ("password_changed_at", "compass", "salt", "tokens"))


def comment(source, column, text):
    if source.connection.dialect != "mysql":
        source.sql(f"COMMENT ON {f'COLUMN t.{column}' if column else 'TABLE t'} IS '{text}'")
    else:
        source.sql(f"ALTER TABLE t {f'MODIFY {column} text' if column else ''} COMMENT '{text}'")


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql", "mysql"])
def test_a_description_follows_its_comment_until_someone_writes_another(home, database, hopcat, dialect):
    def descriptions():
        contract = open_catalog(project).find("t")
        return contract.description, contract.field_descriptions

    source = database(dialect)
    source.sql("CREATE TABLE t (id integer PRIMARY KEY, a text, b text, c text)")
    for column, text in (("", "Café <b>"), ("a", "It''s a"), ("b", "First b"), ("c", "First c")):
        comment(source, column, text)
    project = crm_project(home, source.url)
    hopcat(home, "catalog", "discover", "--connection", "crm")
    assert descriptions() == ("Café <b>", {"a": "It's a", "b": "First b", "c": "First c"})

    hopcat(home, "catalog", "set", "t", "--field", "b", "--field-description", "Mine")
    for column, text in (("a", "Second a"), ("b", "Second b"), ("c", "")):
        comment(source, column, text)
    hopcat(home, "catalog", "refresh")
    assert descriptions() == ("Café <b>", {"a": "Second a", "b": "Mine"})

    hopcat(home, "model", "generate")
    hopcat(home, "export", "site")
    [page] = home.rglob("*.html")
    assert '"described":{"a":"Second a","b":"Mine"}' in page.read_text()
