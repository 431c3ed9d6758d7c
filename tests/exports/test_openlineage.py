import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from uuid import UUID

import pytest
from bookshop import BUSINESS, CONFIG, bookshop, create_sources
from openlineage.client import facet_v2 as standard

from hopcat_core.exports.openlineage import observed
from hopcat_core.wave import Finished, update

SCHEMAS = {
    "schema": standard.schema_dataset.SchemaDatasetFacet,
    "columnLineage": standard.column_lineage_dataset.ColumnLineageDatasetFacet,
    "dataSource": standard.datasource_dataset.DatasourceDatasetFacet,
}


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            httpd.posts.append(
                (self.headers, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            )
            self.send_response(httpd.answer)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def do_GET(self):
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.posts, httpd.answer, httpd.url = [], 201, f"http://127.0.0.1:{httpd.server_port}/api/v1/lineage"
        threading.Thread(target=httpd.serve_forever, args=[0.01]).start()
        yield httpd
        httpd.shutdown()


def test_files_have_standard_names_and_column_lineage(home, hopcat):
    config = CONFIG.replace("sqlite:///crm.sqlite", "postgresql://me:hunter2@127.0.0.1/crm")
    bookshop(home, {"hopcat.yaml": config})
    assert hopcat(home, "export", "openlineage", "--json")["filesWritten"] == 10
    texts = {path.stem: path.read_text() for path in (home / "work/openlineage").iterdir()}
    assert not any("hunter2" in text for text in texts.values())
    event = json.loads(texts["dv_vault_sat_customer"])
    assert UUID(event["run"]["runId"])
    assert (event["job"]["namespace"], event["job"]["name"]) == ("hopcat/books", "dv/vault/sat_customer")
    source = {"namespace": "postgres://127.0.0.1:5432", "name": "crm.public.customer"}
    assert source.items() <= event["inputs"][0].items()
    facets = event["outputs"][0]["facets"]
    assert {name: facets[name]["_schemaURL"] for name in SCHEMAS} == {
        name: facet._get_schema() for name, facet in SCHEMAS.items()
    }
    how = {"type": "DIRECT", "subtype": "TRANSFORMATION", "masking": True}
    assert facets["columnLineage"]["fields"]["customer_hk"]["inputFields"][0] == source | {
        "field": "customer_id", "transformations": [how],
    }  # fmt: skip
    filtered = json.loads(texts["bv_business_paid_orders"])["outputs"][0]["facets"]["columnLineage"][
        "dataset"
    ]
    assert [each["field"] for each in filtered] == ["status"]


@pytest.mark.parametrize(("answer", "exits"), [(201, 0), (500, 1), (302, 1)])
def test_http(home, hopcat, server, answer, exits):
    bookshop(home, {"hopcat.yaml": CONFIG + f"openlineage: {{url: '{server.url}', api_key: k3y}}"})
    server.answer = answer
    summary = hopcat(home, "export", "openlineage", "--layer", "bv", "--json", exits=exits)
    assert (summary["httpPosted"], summary["httpFailed"]) == (2 - 2 * exits, 2 * exits)
    assert [headers["Authorization"] for headers, _ in server.posts] == ["Bearer k3y"] * 2


@pytest.mark.parametrize("answer", [201, 500])
def test_a_wave_tells_what_became_of_each_table(home, hopcat, server, answer):
    business = BUSINESS.replace(
        "status = 'paid'", "true union all by name select error('no')::text as status"
    )
    config = CONFIG + f"openlineage: {{url: '{server.url}'}}"
    models = bookshop(home, {"hopcat.yaml": config, "business.yaml": business})
    create_sources(home)
    server.answer = answer
    *_, last = observed(models, update(models))
    assert isinstance(last, Finished) and last.status == "PARTIAL"
    runs = {}
    for _, event in server.posts:
        runs.setdefault(event["job"]["name"], []).append(event["eventType"])
    assert runs["dv/vault/hub_order"] == ["START", "COMPLETE"]
    assert runs["bv/business/paid_orders"] == runs["sales/wave"] == ["START", "FAIL"]
    assert "dm/marts/f_sales" not in runs
    wave, first = server.posts[0][1], server.posts[1][1]
    assert first["run"]["facets"]["parent"]["run"]["runId"] == wave["run"]["runId"]
