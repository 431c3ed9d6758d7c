import json
import re
import threading
import time
from datetime import UTC, date, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest
from sources.helpers import tuples, types_of
from support import crm_project, write

from hopcat_core import load_group, open_project, sources
from hopcat_core.base.errors import SourceError
from hopcat_core.catalog import open_catalog
from hopcat_core.lineage import Ref, build_lineage
from hopcat_core.sources.look import Keys, Whole

MANUAL = Path(__file__).parents[2] / "docs/queries-and-functions.md"
JOIN = "SELECT o.id, o.total * 2 AS twice, o.made, c.name FROM orders o JOIN customer c ON c.id = o.customer"


def found(home, name):
    return open_catalog(open_project(home)).find(name)


def drift(home, hopcat):
    run = hopcat(home, "harvest", "--all", "--json")
    assert not run["error_count"], run["subjects"]
    return [(change["change_kind"], change["field_name"]) for change in run["changes"]]


def looked(home, name, before=None):
    """A look that goes on from the look `before`."""
    copy = before and SimpleNamespace(position=before.position, rows=1, changed=0)
    with sources.Session(open_project(home)) as session:
        look = sources.look(session, found(home, name), None, copy)
        read = sorted(tuples(look.rows.batches))
        return SimpleNamespace(rows=read, scope=look.scope, why=look.why, position=look.position())


@pytest.fixture(params=["sqlite", "duckdb", "postgresql", "mysql"])
def shop(request, home, database):
    db = database(request.param)
    db.sql(
        "CREATE TABLE customer (id integer PRIMARY KEY, name varchar(9))",
        "CREATE TABLE orders (id integer PRIMARY KEY, customer integer, total integer, made date)",
        "INSERT INTO customer VALUES (1, 'Ann')",
        "INSERT INTO orders VALUES (1, 1, 5, '2024-01-01'), (2, 1, 6, '2024-01-09')",
    )
    crm_project(home, db.url)
    return db


def test_a_query_is_read_follows_a_cursor_and_drifts(home, hopcat, shop):
    write(home, {"sql/big.sql": JOIN + ";\n"})
    hopcat(home, "catalog", "discover", "--connection=crm", "--query=sql/big.sql", "--key=id")
    hopcat(home, "catalog", "set", "big", "--cursor=id", "--look-back=0")
    first = looked(home, "big")
    assert first.rows == [(1, 10, date(2024, 1, 1), "Ann"), (2, 12, date(2024, 1, 9), "Ann")]
    assert drift(home, hopcat) == []

    shop.sql("INSERT INTO orders VALUES (3, 1, 7, '2024-01-10')")
    second = looked(home, "big", first)
    assert ([row[0] for row in second.rows], second.scope) == ([2, 3], Keys())

    write(home, {"sql/big.sql": JOIN + " WHERE o.id <> 2 -- a comment"})
    third = looked(home, "big", second)
    assert ([row[0] for row in third.rows], third.scope, third.why) == ([1, 3], Whole(), "the query changed")

    write(home, {"sql/big.sql": JOIN.replace("c.name", "o.customer")})
    assert drift(home, hopcat) == [("REMOVED", "name"), ("ADDED", "customer")]
    hopcat(home, "catalog", "refresh", "--drop=name")
    assert (drift(home, hopcat), found(home, "big").layout.primary_key) == ([], ("id",))


@pytest.mark.parametrize("shop", ["postgresql"], indirect=True)
@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("DELETE FROM orders RETURNING id", "must be one SELECT"),
        ("SELECT id, id FROM orders", "two columns named id"),
        ("SELECT nope FROM orders", "nope"),
        ("missing.sql", "Cannot read"),
    ],
)
def test_a_bad_query_is_refused(home, hopcat, shop, sql, message):
    assert message in hopcat(
        home, "catalog", "discover", "--connection=crm", "--name=q", "--query", sql, exits=1
    )
    assert shop.sql("SELECT count(*) FROM orders") == [(2,)]


@pytest.mark.parametrize("shop", ["duckdb"], indirect=True)
def test_both_kinds_load_and_a_query_has_lineage(home, hopcat, shop):
    write(home, {"feeds.py": "def rates():\n    yield {'currency': 'USD', 'bank': {'name': 'ECB'}}"})
    hopcat(home, "catalog", "discover", "--connection=crm", "--table=orders")
    hopcat(home, "catalog", "discover", "--connection=crm", "--name=big", "--query", JOIN, "--key=id")
    hopcat(home, "catalog", "discover", "--function=feeds:rates", "--key=currency")
    hopcat(home, "model", "generate")
    loaded = {table["table"]: table["rows_added"] for table in hopcat(home, "update", "--json")["tables"]}
    assert loaded["sat_big"] >= 2 and loaded["sat_rates"] >= 1
    lineage = build_lineage(load_group(open_project(home)))
    origins = {
        field: [lineage.label(edge.source) for edge in lineage.inputs(Ref(found(home, "big").key, field))]
        for field in ("twice", "name")
    }
    assert origins == {"twice": ["orders.total"], "name": ["customer.name"]}


@pytest.fixture
def feed(home, hopcat):
    crm_project(home)

    def define(body, *options, parameter="", exits=0):
        head = "from datetime import *\nfrom decimal import Decimal\nimport pyarrow as pa\n"
        (home / "feeds.py").write_text(f"{head}def feed({parameter}):\n    {body}\n")
        return options and hopcat(home, "catalog", "discover", "--function=feeds:feed", *options, exits=exits)

    return define


@pytest.mark.parametrize(
    "body",
    [
        "return [{'id': 1, 'v': 'a'}, {'id': 2}]",
        "yield [{'id': 1, 'v': 'a'}]; yield []; yield {'id': 2, 'v': None}",
        "return pa.table({'id': [1, 2], 'v': ['a', None]})",
        "yield pa.record_batch({'id': [1], 'v': ['a']}); yield pa.table({'v': [None], 'id': [2]})",
        "import pandas; yield pandas.DataFrame({'id': [1], 'v': ['a']}); yield {'id': 2}",
    ],
)
def test_a_function_gives_rows_in_any_form(home, feed, body):
    feed(body, "--key=id")
    assert types_of(found(home, "feed")) == {"id": "bigint", "v": "text"}
    assert looked(home, "feed").rows == [(1, "a"), (2, None)]


def test_types_nested_values_and_drift_of_dicts(home, hopcat, feed):
    first = (
        "{'id': 1, 'n': 2, 'd': Decimal('1.50'), 'at': '2024-01-02T03:00:00Z', 'a': {'b': '07'}, 'l': [1]}"
    )
    feed(f"return [{first}, {{'id': 2, 'n': 2.5, 'a': None}}]", "--key=id")
    assert types_of(found(home, "feed")) == {
        "id": "bigint", "n": "double", "d": "decimal(38,2)", "at": "timestamptz", "a.b": "text", "l": "text",
    }  # fmt: skip
    assert looked(home, "feed").rows == [
        (1, 2.0, Decimal("1.50"), datetime(2024, 1, 2, 3, tzinfo=UTC), "07", "[1]"),
        (2, 2.5, None, None, None, None),
    ]
    feed(f"yield from ({{'id': n}} for n in range(3000)); yield {first}")
    assert drift(home, hopcat) == []
    feed("return []")
    assert (drift(home, hopcat), looked(home, "feed").rows) == ([], [])
    feed("return [{'id': 1, 'n': 1, 'd': 1, 'at': None, 'a': None, 'new': 1}]")
    assert drift(home, hopcat) == [("REMOVED", "l"), ("ADDED", "new")]
    with pytest.raises(SourceError, match="has no column l"):
        looked(home, "feed")


def test_an_endless_function_is_only_read_as_far_as_needed(home, hopcat, feed):
    feed("return pa.table({'id': pa.array([1], pa.int32())})", "--key=id")
    feed("print(1); import itertools; return ({'id': n} for n in itertools.count())")
    assert drift(home, hopcat) == []
    assert hopcat(home, "catalog", "read", "feed", "--limit=2", "--json") == [{"id": 0}, {"id": 1}]
    feed("return pa.table({'id': ['a']})")
    assert drift(home, hopcat) == [("CHANGED", "id")]


def test_a_function_gets_back_the_position_that_it_returned(home, feed):
    body = "n = (position or {'n': 0})['n'] + 1; yield {'id': n}; return {'n': n} if n < 3 else None"
    feed(body, "--key=id", parameter="position")
    looks = [looked(home, "feed")]
    for _ in range(3):
        looks.append(looked(home, "feed", looks[-1]))
    assert [(look.rows, look.scope) for look in looks] == [
        ([(1,)], Whole()), ([(2,)], Keys()), ([(3,)], Keys()), ([(3,)], Keys()),
    ]  # fmt: skip


def test_a_function_with_a_position_gives_all_rows_when_a_reconciliation_is_due(home, feed, monkeypatch):
    feed("yield {'id': (position or 0) + 1}; return 1", "--key=id", "--reconcile=1d", parameter="position")
    looks, start = [looked(home, "feed")], time.time()
    for hours in (20, 25, 45):
        monkeypatch.setattr(time, "time", lambda hours=hours: start + hours * 3600)
        looks.append(looked(home, "feed", looks[-1]))
    assert [(look.rows, look.scope) for look in looks] == [([(1,)], Whole()), ([(2,)], Keys())] * 2


def test_a_position_needs_a_key(home, feed):
    feed("yield {'id': 1}; return 1", "--name=feed", parameter="position")
    with pytest.raises(SourceError, match="needs a key"):
        looked(home, "feed")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("yield {'id': 1}; 1 / 0", "feeds:feed failed: ZeroDivisionError"),
        ("raise SystemExit(3)", "failed: SystemExit"),
        ("return {'id': 1}", "must give rows"),
        ("return []", "gave no row"),
        ("yield 5", "must be a dict"),
    ],
)
def test_a_function_that_fails_says_why(feed, body, message):
    assert message in feed(body, "--name=feed", exits=1)


def test_the_manuals_dlt_resource_reads_only_the_pages_that_changed(home, hopcat, monkeypatch):
    tickets = [
        {"id": n, "updated_at": f"2024-01-{n:02}T00:00:00+00:00", "by": {"name": "Ann"}} for n in range(1, 8)
    ]
    asked = []

    class Helpdesk(BaseHTTPRequestHandler):
        def do_GET(self):
            query = {name: value for name, [value] in parse_qs(urlsplit(self.path).query).items()}
            asked.append(query)
            start, since = int(query.get("start", 0)), query.get("updated_since", "")
            own = [ticket for ticket in tickets if ticket["updated_at"] >= since][start:]
            after = f"{url}/tickets?{urlencode(query | {'start': start + 3})}" if own[3:] else None
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"tickets": own[:3], "next": after}).encode())

    crm_project(home)
    [code] = re.findall(r"```python\n(# helpdesk.py.*?)```", MANUAL.read_text(), re.DOTALL)
    [command] = re.findall(r"\$ hopcat (.*helpdesk:tickets.*)", MANUAL.read_text())
    (home / "helpdesk.py").write_text(code)
    with HTTPServer(("127.0.0.1", 0), Helpdesk) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HELPDESK_URL", url := f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("RUNTIME__DLTHUB_TELEMETRY", "false")
        hopcat(home, *command.split())
        first = looked(home, "tickets")
        tickets[0] |= {"updated_at": "2024-02-01T00:00:00+00:00", "by": {"name": "Bo"}}
        asked.clear()
        second = looked(home, "tickets", first)
        server.shutdown()
    assert [row[0] for row in first.rows] == [1, 2, 3, 4, 5, 6, 7]
    assert [(row[0], row[2]) for row in second.rows] == [(1, "Bo"), (7, "Ann")]
    assert (asked, second.scope) == ([{"updated_since": "2024-01-06T23:00:00+00:00"}], Keys())


def test_undo_and_a_failed_read_leave_a_functions_position(home, hopcat, feed):
    def log():
        return (home / "asked").read_text().split()

    body = (
        f"print(position, file=open({str(home / 'asked')!r}, 'a'), flush=True); n = (position or 0) + 1; "
        "yield {'id': n, 'v': 'a'}; FAIL; return n"
    )
    feed(body.replace("FAIL", "pass"), "--key=id", "--delivery-type=FULL_SNAPSHOT", parameter="position")
    hopcat(home, "model", "generate")
    hopcat(home, "update")
    hopcat(home, "update")
    hopcat(home, "undo", "--yes")
    feed(body.replace("FAIL", "assert not position"), parameter="position")
    assert "AssertionError" in hopcat(home, "update", exits=1)
    feed(body.replace("FAIL", "pass"), parameter="position")
    for _ in range(2):
        [read] = hopcat(home, "update", "--json")["sources"]
    assert [position for position in log() if position != "None"] == ["1", "1", "1", "2"]
    assert (read["method"], read["rows_read"], read["rows_changed"]) == ("position", 1, 1)
