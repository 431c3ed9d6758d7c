"""Runs a command while a Trino coordinator and two workers are up on loopback.

    python tests/trino/cluster.py pytest tests/trino

The command finds the cluster in HOPCAT_TEST_TRINO and the nodes' process ids in HOPCAT_TEST_TRINO_PIDS.
HOPCAT_TRINO_HOME names a conda-forge environment with trino-server; micromamba makes it if it is missing.
With HOPCAT_TRINO_WORKERS=0 the coordinator works alone, which does for all but the test of a lost worker.
"""

import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

import psycopg
import requests
import trino

HOME = Path(os.environ.get("HOPCAT_TRINO_HOME", "~/.cache/hopcat/trino")).expanduser()
WORKERS = int(os.environ.get("HOPCAT_TRINO_WORKERS", "2"))
SERVER = HOME / "opt/trino-server"
JVM = [
    "-Xmx2G", "-Xss2M", "-XX:+UseSerialGC", "-Xmn400M", "-XX:+ExitOnOutOfMemoryError",
    "-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=256M",  # short runs never repay the second compiler
    "-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote",
    "-Djdk.attach.allowAttachSelf=true", "-Dfile.encoding=UTF-8",
    "-Dcom.sun.management.jmxremote.host=127.0.0.1", "-Djava.rmi.server.hostname=127.0.0.1",
]  # fmt: skip
CONFIG = """
node.environment=test
node.id={name}
node.bind-ip=127.0.0.1
node.internal-address=127.0.0.1
coordinator={leads}
http-server.http.port={port}
http-server.log.enabled=false
discovery.uri=http://127.0.0.1:{first}
plugin.dir={root}/plugin
catalog.config-dir={root}/catalog
query.max-memory-per-node=1300MB
memory.heap-headroom-per-node=400MB
query.remote-task.max-error-duration=20s
task.concurrency=2
"""
COORDINATOR = f"""
node-scheduler.include-coordinator={"false" if WORKERS else "true"}
query.max-history=50
query.min-expire-age=2m
"""
LAKE = """
connector.name=iceberg
iceberg.catalog.type=jdbc
iceberg.jdbc-catalog.catalog-name=lake
iceberg.jdbc-catalog.driver-class=org.postgresql.Driver
iceberg.jdbc-catalog.connection-url=jdbc:postgresql://{url.hostname}:{port}{url.path}
iceberg.jdbc-catalog.connection-user={url.username}
iceberg.jdbc-catalog.connection-password={password}
iceberg.jdbc-catalog.default-warehouse-dir=file://{root}/lake
iceberg.extended-statistics.collect-on-write=false
"""
CATALOG_TABLES = """
CREATE TABLE iceberg_tables (
  catalog_name text, table_namespace text, table_name text,
  metadata_location text, previous_metadata_location text,
  PRIMARY KEY (catalog_name, table_namespace, table_name));
CREATE TABLE iceberg_namespace_properties (
  catalog_name text, namespace text, property_key text, property_value text,
  PRIMARY KEY (catalog_name, namespace, property_key))"""


@contextmanager
def catalog_database():
    server, name = os.environ["HOPCAT_TEST_POSTGRES"], f"hopcat_test_{secrets.token_hex(6)}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            admin.execute(f"ALTER DATABASE {name} SET synchronous_commit = off")
            url = f"{server.rpartition('/')[0]}/{name}"
            with psycopg.connect(url) as db:
                db.execute(CATALOG_TABLES)
            yield url
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


@contextmanager
def process(command, **options):
    child = subprocess.Popen(command, **options)
    try:
        yield child
    finally:
        child.kill()
        child.wait()


@contextmanager
def node(root, name, port, first):
    (folder := root / name).mkdir()
    leads = port == first
    config = CONFIG.format(name=name, leads=str(leads).lower(), port=port, first=first, root=root)
    (folder / "config.properties").write_text(config + COORDINATOR * leads)
    java = [HOME / "bin/java", *JVM, f"-Djava.io.tmpdir={folder}", "-Dconfig=config.properties"]
    command = [*java, "-cp", f"{SERVER}/lib/*", "io.trino.server.TrinoServer"]
    with (folder / "log").open("w") as log, process(command, cwd=folder, stdout=log, stderr=log) as child:
        yield child


def wait_for_workers(root, port, nodes):
    deadline = time.monotonic() + 400
    while time.monotonic() < deadline and all(each.poll() is None for each in nodes):
        with suppress(trino.exceptions.Error, trino.exceptions.HttpError, requests.RequestException):
            cursor = trino.dbapi.connect("127.0.0.1", port, "hopcat", max_attempts=1).cursor()
            if cursor.execute(
                "SELECT count(*) FROM system.runtime.nodes WHERE state = 'active'"
            ).fetchall() == [[len(nodes)]]:
                return
        time.sleep(1)
    sys.exit("Trino did not start.\n" + "\n".join(log.read_text()[-3000:] for log in root.glob("*/log")))


@contextmanager
def cluster():
    """Yields the environment variables that describe it."""
    if not SERVER.exists():
        install = ["micromamba", "create", "-qy", "-p", HOME, "--override-channels", "-c", "conda-forge"]
        subprocess.run([*install, "trino-server=434"], check=True)
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hopcat-trino-")))
        catalog = stack.enter_context(catalog_database())
        for folder in ("catalog", "plugin", "lake"):
            (root / folder).mkdir()
        for plugin in ("iceberg", "memory"):
            (root / "plugin" / plugin).symlink_to(SERVER / "plugin" / plugin)
        url = urlsplit(catalog)
        lake = LAKE.format(url=url, port=url.port or 5432, password=url.password or "unused", root=root)
        (root / "catalog/lake.properties").write_text(lake)
        (root / "catalog/memory.properties").write_text("connector.name=memory")
        ports = free_ports(1 + WORKERS)
        names = ("coordinator", *(f"worker-{number + 1}" for number in range(WORKERS)))
        nodes = [stack.enter_context(node(root, *each, ports[0])) for each in zip(names, ports, strict=True)]
        wait_for_workers(root, ports[0], nodes)
        setting = f"iceberg_catalog={quote(catalog, safe='')}"
        yield {
            "HOPCAT_TEST_TRINO": f"trino://hopcat@127.0.0.1:{ports[0]}/lake?{setting}",
            "HOPCAT_TEST_TRINO_PIDS": " ".join(str(each.pid) for each in nodes),
        }


if __name__ == "__main__":
    for each in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, lambda number, _: sys.exit(128 + number))
    with cluster() as variables, process(sys.argv[1:], env=os.environ | variables) as child:
        sys.exit(child.wait())
