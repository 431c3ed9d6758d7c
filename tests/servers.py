"""Processes, a webhook and a browser for tests. All listen on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

BIN = Path(sys.executable).parent


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition, seconds=180):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.3)
    return value


@contextmanager
def running(program, *args, log, env=(), cwd=None):
    with log.open("a") as output:
        process = subprocess.Popen(
            [BIN / program, *map(str, args)],
            stdout=output,
            stderr=output,
            env={**os.environ, **dict(env)},
            cwd=cwd,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(70)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        print(log.read_text()[-3000:])


def certificate(folder, name):
    """A self-signed one for 127.0.0.1, which is its own authority."""
    arguments = (
        f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name} "
        f"-addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.pem"
    )
    subprocess.run(["openssl", *arguments.split()], cwd=folder, check=True, capture_output=True)


def graphql(port, query):
    """None while the server is starting."""
    body = json.dumps({"query": query}).encode()
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/graphql", body, {"Content-Type": "application/json"}
    )
    with suppress(OSError), urllib.request.urlopen(request, timeout=60) as response:
        return json.load(response)["data"]


def asset_keys(port):
    nodes = (graphql(port, "{assetNodes {assetKey {path}}}") or {}).get("assetNodes", [])
    return {"/".join(node["assetKey"]["path"]) for node in nodes}


def statuses(port, job):
    """Of a job's runs, oldest first."""
    found = graphql(
        port, f'{{runsOrError(filter: {{pipelineName: "{job}"}}) {{... on Runs {{results {{status}}}}}}}}'
    )
    return [run["status"] for run in found["runsOrError"]["results"]][::-1]


@contextmanager
def webhook(failures=0, retry_after=None):
    """Yields its URL and the texts that it has taken. It first refuses `failures` times."""
    taken, answers = [], [429 if retry_after else 503] * failures

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            taken.extend([] if answers else [body["text"]])
            self.send_response(answers.pop() if answers else 200)
            if retry_after:
                self.send_header("Retry-After", str(retry_after))
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/services/T0/hook-secret", taken
        server.shutdown()
