import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from msgspec.structs import replace
from pyarrow import fs
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.types import StringType
from sources.helpers import look, rows, tuples, types_of
from support import crm_project

from hopcat_core import sources
from hopcat_core.base.errors import Forbidden, ProjectError, SourceError, SourceGone, Unreachable
from hopcat_core.catalog import open_catalog
from hopcat_core.definitions import Definition, discover_source, refresh

KEYS = {"AWS_ACCESS_KEY_ID": "dummy-id", "AWS_SECRET_ACCESS_KEY": "dummy-secret", "AWS_REGION": "us-east-1"}
ONE = pa.table({"id": [1], "name": ["a"], "s": [{"x": 1, "y": ["z"]}]})
ROW = (1, "a", 1, '["z"]')
LOCAL = Definition(iceberg_uri="sqlite:///lake.db", iceberg_namespace="ns", iceberg_table="t")


@pytest.fixture(scope="module")
def s3():
    from moto.server import ThreadedMotoServer

    with pytest.MonkeyPatch.context() as patch:
        for name, value in {**KEYS, "AWS_EC2_METADATA_DISABLED": "true", "NO_PROXY": "127.0.0.1"}.items():
            patch.setenv(name, value)
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        patch.setenv("AWS_ENDPOINT_URL", endpoint)
        store = fs.S3FileSystem(
            endpoint_override=endpoint, region="us-east-1", access_key="dummy-id", secret_key="dummy-secret",
            allow_bucket_creation=True,
        )  # fmt: skip
        store.create_dir("lake")
        yield endpoint, store
        server.stop()


def new_table(home, warehouse, **properties):
    catalog = SqlCatalog("lake", uri=f"sqlite:///{home}/lake.db", warehouse=warehouse, **properties)
    catalog.create_namespace("ns")
    table = catalog.create_table("ns.t", ONE.schema)
    table.append(ONE)
    return table


def test_files_in_s3(home, s3):
    project, (_, store) = crm_project(home), s3
    with store.open_output_stream("lake/in/a.csv") as file:
        file.write(b'a,b\n1,"x"\n')
    pq.write_table(ONE, "lake/in/deep/a.parquet", filesystem=store)
    assert rows(project, discover_source(project, Definition(path="s3://lake/in/a.csv"))) == [(1, "x")]
    folder = Definition(path="s3://lake/in", source_type="PARQUET", include_subfolders="true")
    assert rows(project, discover_source(project, folder)) == [ROW]
    with pytest.raises(SourceGone):
        discover_source(project, Definition(path="s3://no-bucket/b.csv"))


def test_snapshots_branches_and_field_ids(home):
    project, table = crm_project(home), new_table(home, f"file://{home}")
    first = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_branch(first, "audit").commit()
    table.append(ONE)
    record = discover_source(project, LOCAL)
    assert types_of(record) == {"id": "bigint", "name": "text", "s.x": "bigint", "s.y": "list<text>"}
    assert rows(project, record) == [ROW, ROW]
    assert rows(project, record, ["s.x"]) == [(1,), (1,)]

    table.update_schema().rename_column("name", "title").commit()
    pinned = discover_source(project, replace(LOCAL, name="old", iceberg_snapshot=str(first)))
    branch = discover_source(project, replace(LOCAL, name="audit", iceberg_branch="audit"))
    assert (rows(project, pinned, ["name"]), rows(project, branch, ["title"])) == ([("a",)], [("a",)])
    [change] = refresh(project, ["t"])
    assert (change.changed, change.removed) == (["name"], [])

    table.update_schema().delete_column("title").commit()
    table.update_schema().add_column("title", StringType()).commit()
    assert look(project, record).layout.column("title").field_id != record.layout.column("name").field_id
    for change in ({"iceberg_branch": "nope"}, {"iceberg_snapshot": "1"}, {"iceberg_table": "nope"}):
        with pytest.raises(SourceGone):
            discover_source(project, replace(LOCAL, name="x", **change))


def test_a_rest_catalog_over_s3(home, s3):
    project, (endpoint, _) = crm_project(home), s3
    access = {"endpoint": endpoint, "region": "us-east-1", "access-key-id": "a", "secret-access-key": "b"}
    table = new_table(home, "s3://lake/warehouse", **{f"s3.{key}": value for key, value in access.items()})
    loaded = {
        "metadata-location": table.metadata_location,
        "metadata": json.loads(table.metadata.model_dump_json()),
    }
    answers = {"config": {"defaults": {}, "overrides": {}}, "t": loaded}

    class Catalog(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.partition("?")[0].rpartition("/")[2]
            code = 200 if name in answers else 403 if name == "private" else 404
            self.send_response(code)
            self.end_headers()
            error = {"error": {"message": name, "type": "Error", "code": code}}
            self.wfile.write(json.dumps(answers.get(name, error)).encode())

    with HTTPServer(("127.0.0.1", 0), Catalog) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        rest = replace(
            LOCAL, iceberg_uri=f"http://127.0.0.1:{server.server_port}", s3_endpoint=endpoint,
            s3_access_key="${AWS_ACCESS_KEY_ID}", s3_secret_key="${AWS_SECRET_ACCESS_KEY}",
        )  # fmt: skip
        record = discover_source(project, rest)
        assert rows(project, record) == [ROW]
        for name, error in (("private", Forbidden), ("nope", SourceGone)):
            with pytest.raises(error):
                discover_source(project, replace(rest, iceberg_table=name))
        server.shutdown()
    assert "dummy-secret" not in (home / "catalog/hop/shop/sources/t.json").read_text()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(Unreachable):
            discover_source(
                project, replace(rest, name="x", iceberg_uri=f"http://127.0.0.1:{closed.getsockname()[1]}")
            )


@pytest.mark.parametrize(
    "secret", [{"s3_secret_key": "hunter22"}, {"iceberg_uri": "postgresql://me:hunter22@127.0.0.1/x"}]
)
def test_secrets_are_taken_only_as_variables(home, secret):
    with pytest.raises(ProjectError, match="as a variable") as error:
        discover_source(crm_project(home), replace(LOCAL, **secret))
    assert "hunter22" not in str(error.value)


def test_a_folder_in_s3_may_be_named_like_a_file(home, s3, hopcat):
    project, (_, store) = crm_project(home), s3
    pq.write_table(ONE, "lake/orders.parquet/country=BE/part-0.parquet", filesystem=store)
    for path in ("s3://lake/orders.parquet/", "s3://lake/orders.parquet"):
        hopcat(home, "catalog", "discover", "--file", path)
        assert rows(project, open_catalog(project).find("orders")) == [(*ROW, "BE")]


def test_few_requests_read_a_file_in_s3_and_none_an_unchanged_one(home, s3, monkeypatch):
    from moto.s3.responses import S3Response

    project, (_, store), requests = crm_project(home), s3, []

    def save(last):
        with store.open_output_stream("lake/big/a.csv") as file:
            file.write(b'n,t\n1,5" disk\n' + b"1,%s\n" % (b"x" * 1000) * 5000 + last)

    def looked(position=None):
        with sources.Session(project) as session:
            found = sources.look(session, contract, ["n"], position and SimpleNamespace(position=position))
            return found.rows and tuples(found.rows.batches)[-1][:1], found.position()

    save(b"2,x\n")
    contract, answer = (
        discover_source(project, Definition(path="s3://lake/big/a.csv")),
        S3Response._key_response,
    )
    monkeypatch.setattr(
        S3Response,
        "_key_response",
        lambda self, request, *rest: requests.append(request.method) or answer(self, request, *rest),
    )
    last, position = looked()
    assert (last, 0 < requests.count("GET") <= 7) == ((2,), True)
    save(b"3,x\n")  # the same size, and most likely the same second
    last, position = looked(position)
    requests.clear()
    assert (last, looked(position)[0], requests.count("GET")) == ((3,), None, 0)


def test_pyicebergs_own_settings_name_a_catalog(home, monkeypatch, hopcat):
    project, _ = crm_project(home), new_table(home, f"file://{home}")
    (home / ".pyiceberg.yaml").write_text(f"catalog:\n  lake:\n    uri: sqlite:///{home}/lake.db\n")
    monkeypatch.setenv("PYICEBERG_HOME", str(home))
    assert rows(project, discover_source(project, replace(LOCAL, iceberg_uri="lake"), key=["id"])) == [ROW]
    hopcat(home, "model", "generate")
    assert [source["rows_read"] for source in hopcat(home, "update", "--json")["sources"]] == [1]
    with pytest.raises(SourceError, match="Did you mean 'lake'"):
        discover_source(project, replace(LOCAL, name="x", iceberg_uri="laek"))


@pytest.mark.parametrize(
    ("variables", "scope"),
    [
        ({"ICEBERG_CREDENTIAL": "me:dummy-pw", "ICEBERG_SCOPE": "read"}, "read"),
        (
            {
                "PYICEBERG_CATALOG__A__URI": "{}",
                "PYICEBERG_CATALOG__A__CREDENTIAL": "me:dummy-pw",
                "PYICEBERG_CATALOG__A__SCOPE": "own",
            },
            "own",
        ),
        (
            {
                "PYICEBERG_CATALOG__DEFAULT__URI": "{}/other",
                "PYICEBERG_CATALOG__DEFAULT__CREDENTIAL": "me:dummy-pw",
            },
            None,
        ),
    ],
)
def test_a_rest_catalog_gets_its_own_credential_and_scope(home, monkeypatch, variables, scope):
    forms = []

    class Catalog(BaseHTTPRequestHandler):
        def do_POST(self):
            forms.append(parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode()))
            self.do_GET()

        def do_GET(self):
            self.send_error(401)

    with HTTPServer(("127.0.0.1", 0), Catalog) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        uri = f"http://127.0.0.1:{server.server_port}"
        for name, value in {**variables, "NO_PROXY": "127.0.0.1"}.items():
            monkeypatch.setenv(name, value.format(uri))
        with pytest.raises(SourceError):
            discover_source(crm_project(home), replace(LOCAL, iceberg_uri=uri))
        server.shutdown()
    assert {form["scope"][0] for form in forms} == ({scope} if scope else set())


def test_equality_deletes_are_named_before_any_read(home):
    """pyiceberg writes none, so the snapshot gets the summary that Flink would give it."""
    project, table = crm_project(home), new_table(home, f"file://{home}")
    contract, path = discover_source(project, LOCAL), Path(table.metadata_location.removeprefix("file://"))
    metadata = json.loads(path.read_text())
    metadata["snapshots"][0]["summary"]["total-equality-deletes"] = "2"
    path.write_text(json.dumps(metadata))
    assert "ns.t has equality deletes" in str(look(project, contract).error)
