"""A secret in a model reaches the database, and is shown everywhere else by its name."""

import hashlib

import pytest
from lab import Lab
from support import write

from hopcat_core.base import secrets
from hopcat_core.base.errors import SourceError
from hopcat_core.models.secret_sql import fingerprint
from hopcat_core.models.templates import Templates
from hopcat_core.project import variables

SALT, PIN = "PlantedSalt", "86420975"
VAULT = "hubs: {hub_s: {key: id, sources: s}}"
TABLES = """
    dialect: duckdb
    tables:
      salted:
        materialize: view
        sql: |
          SELECT md5('${SALT_SECRET}') AS plain, md5('v1_${SALT_SECRET}') AS joined, md5('${SALT}') AS held,
                 md5('{{ var("SALT_SECRET") }}') AS by_var, md5('{{ var("SALT") | lower }}') AS computed,
                 md5('{{ var("SALT_SECRET") | replace("Salt", "") }}') AS cut,
                 id + ${PIN_SECRET} - ${PIN_SECRET} AS id
          FROM hub_s
      unnamed:
        sql: SELECT length('${SALT_SECRET}') FROM {{ source('s') }}
      remote:
        connection: crm
        sql: SELECT md5('${SALT_SECRET}') AS plain, length('${SALT_SECRET}') FROM src.s
"""
BROKEN = {
    "SELECT CAST(lower('x${SALT_SECRET}') || id AS int) AS n FROM {table}": "the value of SALT_SECRET",
    "SELECT nmae || '${SALT_SECRET}' AS n FROM {table}": "nmae",
    "SELECT x${SALT_SECRET} AS n FROM {table}": "x${SALT_SECRET}",
}


@pytest.fixture(params=["duckdb-postgresql", "postgresql-duckdb"])
def lab(request, home, database, monkeypatch):
    """Nothing is taken out of messages afterwards, so a value that gets into one is seen."""
    monkeypatch.setattr(variables, "remember", lambda *_: None)
    monkeypatch.setattr(secrets, "_known", {})
    monkeypatch.setenv("SALT_SECRET", SALT)
    monkeypatch.setenv("PIN_SECRET", PIN)
    lab = Lab(home, *map(database, request.param.split("-")))
    lab.table("s", "id int", [(1,)], delivery_type="FULL_SNAPSHOT")
    return lab


def leaking(home, outputs):
    """The outputs, and the project's files, that hold a secret."""
    found = {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}
    found |= {text: text.encode() for text in outputs}
    return [where for where, text in found.items() if b"planted" in text.lower() or PIN.encode() in text]


def leaks(lab, outputs):
    stored = (
        "SELECT * FROM hopcat_state",
        "SELECT column_name FROM information_schema.columns",
        "SELECT view_definition FROM information_schema.views",
    )
    return leaking(lab.home, [*outputs, *(str(lab.warehouse.sql(query)) for query in stored)])


def test_only_the_database_gets_the_value(lab, hopcat):
    lab.models(VAULT, TABLES, config="variables: {SALT: 'v1_${SALT_SECRET}'}\nopenlineage: {folder: out}")
    commands = "update --dry-run; update --report=REPORT; verify --sources; export site; export openlineage"
    commands = commands.replace("REPORT", str(lab.home / "report"))
    outputs = [hopcat(lab.home, *command.split()) for command in commands.split(";")]
    assert "v1_${SALT_SECRET}" in outputs[0] and "${PIN_SECRET}" in outputs[0]
    assert leaks(lab, outputs) == []
    texts = (SALT, f"v1_{SALT}", f"v1_{SALT}", SALT, f"v1_{SALT.lower()}", "Planted")
    digests = [hashlib.md5(text.encode()).hexdigest() for text in texts]
    assert lab.rows("SELECT * FROM salted") == [(*digests, 1)]
    assert lab.rows("SELECT * FROM unnamed, remote") == [(len(SALT), digests[0], len(SALT))]
    assert "hub_s" in hopcat(lab.home, "lineage", "salted.id")


def test_no_error_quotes_the_value(lab, hopcat):
    tables, expected = [], {}
    for connection, table in (("warehouse", "hub_s"), ("crm", "src.s")):
        for i, (sql, said) in enumerate(BROKEN.items()):
            tables.append(
                f'{connection}{i}: {{connection: {connection}, sql: "{sql.replace("{table}", table)}"}}'
            )
            expected[f"{connection}{i}"] = said
    lab.models(VAULT, f"tables: {{{', '.join(tables)}}}")
    results = lab.attempt(1)
    assert {name: said for name, said in expected.items() if said in results[name].message} == expected
    template = "{{ exceptions.raise_compiler_error(var('SALT_SECRET')) if var('PIN_SECRET') | int }}"
    write(lab.home, {"bv.yaml": f'tables: {{t: {{sql: "{template}"}}}}'})
    assert leaks(lab, [hopcat(lab.home, "model", "check", exits=2), str(results)]) == []


def test_a_fingerprint_follows_the_value(home, monkeypatch):
    def of(salt):
        monkeypatch.setenv("SALT_SECRET", salt)
        return fingerprint(
            Templates(variables.Variables(home, {}), None).query("SELECT '${SALT_SECRET}'", "t")
        )

    assert of("one") == of("one") != of("two")


def test_a_library_may_quote_a_word_that_holds_a_secret(home, monkeypatch):
    monkeypatch.setattr(secrets, "_known", {})
    monkeypatch.setenv("SALT_SECRET", "abc")
    path = variables.Variables(home, {}).expand("in/v1_${SALT_SECRET}/x.csv")
    assert str(SourceError(f"{path} is not abcd")) == "in/v1_${SALT_SECRET}/x.csv is not abcd"


def test_a_path_and_a_source_indicator_are_shown_by_name(home, hopcat, monkeypatch):
    monkeypatch.setenv("SALT_SECRET", SALT)
    monkeypatch.chdir(home)
    settings = "name: p\nopenlineage: {folder: out}\ngroups: {all: {data_vault: v.yaml}}"
    model = f"{VAULT}\nsatellites: {{sat_s: {{parent: hub_s, source: s}}}}"
    write(home, {"hopcat.yaml": settings, "v.yaml": model, f"v1_{SALT}/1.csv": "id,n\n1,1\n"})
    options = ("--name=s", "--files=each", "--source-indicator=v1_${SALT_SECRET}")
    outputs = [hopcat(home, "catalog", "discover", "--csv=v1_${SALT_SECRET}", *options)]
    outputs += (hopcat(home, "update", "--dry-run"), hopcat(home, "update"))
    write(home, {f"v1_{SALT}/2.csv": "id,n\n1,many\n"})
    outputs.append(hopcat(home, "update", "--report=out", exits=1))
    (home / f"v1_{SALT}").rename(home / "gone")
    outputs.append(hopcat(home, "gate", "--report=out", exits=1))
    for output in (outputs[1], outputs[4]):
        assert "v1_${SALT_SECRET}" in output
    outputs += (hopcat(home, *words.split()) for words in ("harvest", "export site", "export openlineage"))
    assert leaking(home, outputs) == []
