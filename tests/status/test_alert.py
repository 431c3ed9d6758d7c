"""Alerts, and a webhook that answers as Slack documents."""

import json
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support import project_with

from hopcat_core.base.errors import HopcatError
from hopcat_core.status.alert import Alert, RateLimited, news, post
from hopcat_core.status.webhook import Line

LIMITS = {"header": 150, "section": 3000, "context": 3000}


def texts(block):
    return block.get("elements") or [block["text"]]


class Slack(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.attempts.append(time.monotonic())
        blocks = body.get("blocks", [])
        if self.server.refusals:
            self.answer(*self.server.refusals.pop(0))
        elif len(blocks) > 50 or any(
            not 0 < len(t["text"]) <= LIMITS[b["type"]] for b in blocks for t in texts(b)
        ):
            self.answer(400, "invalid_blocks")
        elif not 0 < len(body["text"]) <= 4000:
            self.answer(400, "msg_too_long")
        else:
            self.server.taken.append(body)
            self.answer(200, "ok")

    def answer(self, code, text, retry_after=None):
        self.send_response(code)
        self.send_header("Location", "/elsewhere")
        if retry_after:
            self.send_header("Retry-After", retry_after)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def slack(tmp_path):
    with HTTPServer(("127.0.0.1", 0), Slack) as server:
        server.attempts, server.refusals, server.taken = [], [], []
        notify = f"{{webhook: 'http://127.0.0.1:{server.server_port}/T0/key', ui_url: 'http://ui.example/'}}"
        server.project = project_with(tmp_path, {"hopcat.yaml": f"name: shop\nnotify: {notify}"})
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_it_waits_as_long_as_it_is_asked_to(slack):
    slack.refusals.append((429, "rate_limited", "1"))
    assert post(slack.project, Alert("Drift", [Line("One")]))
    assert len(slack.taken) == 1 and slack.attempts[1] - slack.attempts[0] >= 1


@pytest.mark.parametrize("as_date", [False, True])
def test_a_long_wait_is_left_to_the_caller(slack, as_date):
    slack.refusals.append(
        (429, "rate_limited", formatdate(time.time() + 600, usegmt=True) if as_date else "600")
    )
    with pytest.raises(RateLimited) as refusal:
        post(slack.project, Alert("Drift", [Line("One")]))
    assert (refusal.value.seconds, len(slack.attempts)) == (pytest.approx(600, abs=30), 1)


@pytest.mark.parametrize("code", [404, 302])
def test_a_refusal_is_not_tried_again_and_keeps_the_url_secret(slack, code):
    slack.refusals.append((code, "no_service"))
    with pytest.raises(HopcatError, match=f"did not take the message.*{code}") as refusal:
        post(slack.project, Alert("Drift", [Line("One")]))
    assert "T0/key" not in str(refusal.value) and len(slack.attempts) == 1


@pytest.mark.parametrize(
    ("count", "text"),
    [(500, "short"), (20, "x" * 9000), (20, "a" + "&" * 2999)],
    ids=["many", "long", "escapes"],
)
def test_a_large_alert_fits_and_counts_what_is_left_out(slack, count, text):
    post(slack.project, Alert("T" * 400, [Line(text, "/assets/a")] * count))
    *shown, rest = (block["text"]["text"] for block in slack.taken[0]["blocks"] if block["type"] == "section")
    assert shown and rest.startswith(f"And {count - len(shown)} more.")
    assert "&" not in shown[0].replace("&amp;", ""), "no escape is cut in half"


def test_names_stay_text_and_each_line_links_to_its_page(slack):
    post(
        slack.project,
        Alert("Drift", [Line("<!channel> *a* & <http://x|b>", "/assets/a|b> c?view=checks&x=1")]),
    )
    [body] = slack.taken
    _, section, link = (texts(block)[0] for block in body["blocks"])
    escaped = "&lt;!channel&gt; *a* &amp; &lt;http://x|b&gt;"
    assert (section["type"], section["text"]) == ("plain_text", escaped)
    assert escaped in body["text"] and body["mrkdwn"] is False
    assert link["text"] == "<http://ui.example/assets/a%7Cb%3E%20c?view=checks&amp;x=1|Open in Dagster>"


def test_each_issue_is_told_once_for_all_groups_and_clears_only_when_that_is_known(shop):
    known = {}

    def told():
        alert = news(known, shop.status(), lambda key: "/" + key.rpartition("/")[2])
        return [(line.text.partition(" (text)")[0], line.path) for line in alert.lines] if alert else []

    shop.sql("ALTER TABLE customer DROP COLUMN email")
    shop("harvest", "care")
    assert told() == [("New, blocking (sales, care): customer.email is gone from the source", "/customer")]
    shop("harvest", "sales")
    assert told() == []
    shop.sql("ALTER TABLE customer RENAME TO away")
    shop("harvest", "care")
    assert [text.partition(" It ")[0] for text, _ in told()] == [
        "New, blocking (sales, care): customer is gone."
    ]
    shop.sql("ALTER TABLE away RENAME TO customer", "ALTER TABLE customer ADD COLUMN email text")
    shop("gate", "care")
    assert sorted(text for text, _ in told()) == [
        "Cleared: customer source unavailable.",
        "Cleared: customer.email removed.",
    ]
    assert known == {}
