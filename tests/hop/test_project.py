"""A Hop project's metadata as hopcat's settings."""

import json

import pytest
from support import write

from hopcat_core import open_project
from hopcat_core.base.errors import ProjectError
from hopcat_core.hop.connections import decrypted


def with_connection(home, plugin="POSTGRESQL", **details):
    write(home, {"metadata/rdbms/CRM.json": json.dumps({"name": "CRM", "rdbms": {plugin: details}})})
    return open_project(home)


def variables(**values):
    return {"variables": [{"name": name, "value": value} for name, value in values.items()]}


def test_a_clone_under_another_name_keeps_its_catalog(corpus_project):
    home = corpus_project("retail-example")
    project = open_project(home.rename(home.with_name("clone")))
    assert project.name == project.variables.get("HOP_PROJECT_NAME") == "retail-example"
    assert project.connection("vault").database == "test_edw"  # from the only environment file
    assert project.variables.get("HOP_DATASETS_FOLDER") == f"{project.home}/datasets"


def test_one_of_several_environments_must_be_named(corpus_project):
    home = corpus_project("integration-tests")
    with pytest.raises(ProjectError, match=r"DB_USER is not set"):
        open_project(home).connection("CRM")
    write(home, {"hopcat.yaml": "environment: environments/docker-postgres.json"})
    assert open_project(home).connection("CRM").port == 54321


def test_hopcat_yaml_overrides_by_name_and_key_by_key(corpus_project):
    home = corpus_project("retail-example")
    settings = """
        connections: {vault: "duckdb:///v.duckdb"}
        groups:
          RETAIL-SOURCES: {dimensional: [], gate: {hold: affected}}
    """
    write(home, {"hopcat.yaml": settings})
    project = open_project(home)
    name, group = project.group()
    assert (project.connection("Vault").name, project.dialect("Vault")) == ("Vault", "duckdb")
    assert (name, group.dimensional, group.gate.hold) == ("retail-sources", [], "affected")
    assert (len(group.business_vault), group.preview_row_limit) == (3, 1000)


def test_project_variables_beat_the_environment_file_and_hopcat_yaml_beats_both(home):
    files = {
        "project-config.json": json.dumps({"config": variables(B="project", C="project")}),
        "environments/dev.json": json.dumps(variables(A="dev", B="dev", C="dev")),
        "hopcat.yaml": "variables: {C: own}",
    }
    write(home, files)
    assert open_project(home).variables.expand("${A} ${B} ${C}") == "dev project own"


@pytest.mark.parametrize("password", ["test", "p@ss/wörd:%41?", "äb", "x" * 40])
def test_encrypted_passwords(hop_home, password):
    number = int.from_bytes(password.encode(), signed=True) ^ 933910847463829827159347601486730416058
    project = with_connection(hop_home, hostname="h", username="me@corp", password=f"Encrypted {number:x}")
    assert (project.connection("CRM").user, project.connection("CRM").password) == ("me@corp", password)


@pytest.mark.parametrize("place", ["process", ".env", "environment file"])
def test_an_encrypted_variable_is_decoded_wherever_it_is_set(hop_home, monkeypatch, place):
    def connection(value):
        if place == "process":
            monkeypatch.setenv("PW", value)
        elif place == ".env":
            write(hop_home, {".env": f"PW={value}"})
        else:
            write(hop_home, {"environments/dev.json": json.dumps(variables(PW=value))})
        return with_connection(hop_home, hostname="h", username="me", password="${PW}").connection("CRM")

    assert connection("Encrypted 2be98afc86aa7f2e4cb79ce10ca97bcce").password == "test"
    with pytest.raises(ProjectError, match="Encrypted value of the variable PW cannot be read"):
        connection("Encrypted ff")


def test_hops_own_example_of_a_password():
    assert decrypted("Encrypted 2be98afc86aa7f2e4cb79ce10ca97bcce", None) == "test"
    assert decrypted("Encrypted ", None) == ""


@pytest.mark.parametrize(
    ("url", "address", "options", "schema"),
    [
        ("jdbc:postgresql://h:1/d?ssl=true&currentSchema=s&prepareThreshold=0", "postgresql://h:1/d",
         {"sslmode": "verify-full"}, "s"),
        ("jdbc:mariadb://h/d?useSSL=true", "mysql://h/d", {"ssl_verify_cert": "1"}, ""),
        ("jdbc:sqlite:/data/a b.db", "sqlite:////data/a b.db", {}, ""),
        ("jdbc:sqlserver://h:2;databaseName=d", "mssql://h:2/d", {}, ""),
    ],
)  # fmt: skip
def test_a_manual_url_wins(hop_home, url, address, options, schema):
    connection = with_connection(hop_home, hostname="other", manualUrl=url).connection("CRM")
    assert (connection.address, dict(connection.options), connection.schema) == (address, options, schema)


@pytest.mark.parametrize(
    ("details", "cause"),
    [
        ({"plugin": "HOPSOURCEMODEL"}, "does not know its driver, HOPSOURCEMODEL"),
        ({"sshTunnelEnabled": True}, "SSH tunnel"),
        ({"password": "Encrypted ff"}, "Encrypted password cannot be read"),
        ({"manualUrl": "${X}"}, "X is not set"),
        ({"manualUrl": "odbc:crm"}, "manualUrl is not of the form"),
        ({"plugin": "DUCKDB", "databaseName": "memory"}, "not in a file"),
    ],
)
def test_a_connection_that_cannot_be_followed_says_why_when_used(hop_home, details, cause, monkeypatch):
    project = with_connection(hop_home, **details)
    with pytest.raises(ProjectError, match=f"'CRM' .*{cause}.* CRM_URL"):
        project.connection("CRM")
    monkeypatch.setenv("CRM_URL", "sqlite:///crm.db")
    assert open_project(hop_home).dialect("CRM") == "sqlite"


def test_a_broken_file_is_named(hop_home):
    write(hop_home, {"metadata/data-catalog/a.json": "[1"})
    with pytest.raises(ProjectError, match=r"a\.json is not a JSON object"):
        open_project(hop_home)
