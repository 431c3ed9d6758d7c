"""A password, an S3 key and a salt are planted, things are made to fail, and no output holds one."""

from urllib.parse import quote

import pytest
from click.testing import CliRunner
from support import write

from hopcat_core.base import secrets
from hopcat_core.cli import cli

PASSWORD, KEY = "pl@nted/pa55 w'rd", "PLANTEDs3KEY+/0123"
COMMANDS = """
    catalog list; catalog show customer; catalog show lake; catalog read customer; catalog read lake;
    catalog refresh; catalog export out/contracts.csv; catalog export out/contracts.yaml; catalog tag v1;
    harvest --all --report out; gate --report out --target-databases; model check; quality;
    update --report out; update --dry-run; run; status; history; history show; history loads;
    lineage customer; verify --sources; export site; export openlineage; export execution-map; export drawio;
    dataset write x --source customer; dataset write y --table hub_customer
"""


@pytest.mark.parametrize("broken", ["crm", "warehouse"])
def test_no_output_holds_a_secret(home, database, hopcat, monkeypatch, broken):
    servers = {name: database("postgresql") for name in ("crm", "warehouse")}
    servers["crm"].sql("CREATE TABLE customer (id integer)", "INSERT INTO customer VALUES (1)")
    urls = {name: each.url.replace("@", ":${PW}@") for name, each in servers.items()}
    urls["warehouse"] = urls["warehouse"].replace("${PW}", quote(PASSWORD, safe=""))
    settings = f"""
        name: shop
        connections: {{crm: "{urls["crm"]}", warehouse: "{urls["warehouse"]}"}}
        groups: {{all: {{data_vault: v.yaml, business_vault: b.yaml,
          quality: {{sources: {{customer: {{min_rows: 1}}}}}}}}}}
        openlineage: {{folder: out}}
    """
    lake = (
        "record_name,field_name,field_type,iceberg_uri,iceberg_namespace,iceberg_table,s3_endpoint,s3_secret_key\n"
        "lake,id,Integer,postgresql://u:${PW}@127.0.0.1:1/c,n,t,http://127.0.0.1:1,${S3}\n"
    )
    model = "hubs: {hub_customer: {key: id, sources: customer}}"
    write(
        home,
        {"hopcat.yaml": settings, "v.yaml": model, "lake.csv": lake, ".env": f'PW="{PASSWORD}"\nS3={KEY}'},
    )
    write(home, {"b.yaml": "tables: {salted: {sql: \"SELECT md5('v1_${SALT_SECRET}') AS digest\"}}"})
    monkeypatch.setenv("SALT_SECRET", "PLANTED1")
    monkeypatch.chdir(home)
    hopcat(home, "catalog", "discover", "--connection", "crm")
    hopcat(home, "catalog", "import", "lake.csv")
    hopcat(home, "run")
    write(home, {"hopcat.yaml": settings.replace(urls[broken], urls[broken] + "_gone")})

    found = {}
    for words in COMMANDS.split(";"):
        monkeypatch.setattr(secrets, "_known", {})  # as in a process of its own
        found[words] = CliRunner().invoke(cli, words.split(), catch_exceptions=False).output.encode()
    assert sum(b"_gone" in each for each in found.values()) > 3
    files = (path for path in home.rglob("*") if path.is_file() and path.name not in (".env", "hopcat.yaml"))
    found |= {path: path.read_bytes() for path in files}
    for secret in ("pa55", "PLANTED"):
        assert [where for where, content in found.items() if secret.encode() in content] == []
