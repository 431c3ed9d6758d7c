"""What a connection's URL says is honoured, or an error."""

import json
import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from servers import certificate, eventually, free_port, running
from sources.helpers import rows
from support import crm_project

from hopcat_core.base.errors import HopcatError, ProjectError, Unreachable
from hopcat_core.project.connections import parse_url
from hopcat_core.project.variables import Variables


def connection(url, home=Path("/")):
    return parse_url("crm", url, Variables(home, {}), home)


def first(url, sql, home=Path("/")):
    session = connection(url, home).connect()
    try:
        cursor = session.cursor()
        cursor.execute(sql)
        return tuple(cursor.fetchone())
    finally:
        session.close()


def test_every_option_that_chooses_what_a_name_means_makes_another_place():
    options = (
        "host=h&port=5433", "host=h&port=5434", "host=g&port=5433", "host=h&port=5433&dbname=other",
        "host=h&port=5433&hostaddr=127.0.0.2", "host=h&port=5433&user=u", "host=h&port=5433&service=s",
        "host=h&port=5433&options=-crole%3Dr", "host=h&port=5433&options=-csearch_path%3Ds",
        "host=h:5433&host=g:5433", "host=h:5433&host=f:5433",
    )  # fmt: skip
    urls = [f"postgresql:///db?{text}" for text in options]
    urls += [
        f"mysql://h/db?{text}" for text in ("", "unix_socket=/a", "unix_socket=/b", "init_command=USE+x")
    ]
    urls += [f"trino://u@h/c?{text}" for text in ("", 'roles={"c":"r"}', "access_token=a-test-token")]
    urls += [f"mssql+pyodbc:///?odbc_connect={text}" for text in ("DSN%3Da", "DSN%3Db")]
    assert (
        len({connection(url).place for url in urls})
        == len({connection(url).login for url in urls})
        == len(urls)
    )
    same = (
        "u@h:5433/db",
        "/db?host=h&port=5433&user=u",
        "u:a-test-password@h:5433/db?sslmode=require&connect_timeout=3",
    )
    assert len({connection(f"postgresql://{url}").place for url in same}) == 1


def test_a_source_that_only_an_option_tells_from_the_warehouse_is_not_read_in_place(home, database, hopcat):
    source, warehouse = database("postgresql"), database("postgresql")
    for id_, db in enumerate((source, warehouse), 1):
        db.sql(f"CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES ({id_})")
    hopcat(home, "init", home, "--source", f"crm={warehouse.url}?dbname={source.connection.database}")
    config = home / "hopcat.yaml"
    line = f"  warehouse: {warehouse.url}\n"
    config.write_text(config.read_text().replace("connections:\n", "connections:\n" + line))
    hopcat(home, "update")
    assert warehouse.sql("SELECT id FROM hub_t WHERE id > 0") == [(1,)]


def test_options_reach_the_server(database, home):
    postgres, mysql = database("postgresql"), database("mysql")
    at = postgres.connection
    hosts = f"host=127.0.0.1:{free_port()}&host={at.host}:{at.port}"
    url = f"postgresql://{at.user}:{at.password}@/?{hosts}&dbname={at.database}&client_encoding=LATIN1"
    assert first(url, "SELECT current_database(), chr(128512)") == (at.database, "😀")
    at = mysql.connection
    url = f"mysql://:{at.password}@/?host={at.host}&port={at.port}&user={at.user}&database={at.database}"
    sql = "SELECT database(), @mark, @@time_zone"
    assert first(f"{url}&init_command=SET+%40mark%3D7", sql) == (at.database, 7, "+00:00")
    sqlite = database("sqlite")
    sqlite.sql("CREATE TABLE t (a)")
    assert first(f"{sqlite.url}?timeout=7", "PRAGMA busy_timeout") == (7000,)


@pytest.mark.parametrize("options", ["charset=utf8", "charset=latin1", "charset=utf8&collation=utf8_bin"])
def test_a_narrow_charset_loses_no_character(crm, home, options):
    db, _, records = crm("mysql", "CREATE TABLE t (v text CHARSET utf8mb4)", "INSERT INTO t VALUES ('😀é')")
    assert rows(crm_project(home, f"{db.url}?{options}"), records["t"]) == [("😀é",)]


@pytest.mark.parametrize(
    ("dialect", "options", "message"),
    [
        ("mysql", "sslmode=require", "unknown option 'sslmode'"),
        ("mysql", "ssl_disabled=maybe", "must be true or false"),
        ("mysql", "ssl_ca=", "ssl_ca has no value"),
        ("mysql", "ssl_ca=nothing.pem", "nothing.pem"),
        ("mysql", "ssl_disabled=1&ssl_verify_cert=1", "both turns TLS off"),
        ("mysql", "charset=binary", "character set for text"),
        ("postgresql", "sslmode=require&sslmode=disable", "sslmode twice"),
        ("postgresql", "ssl_ca=x", "ssl_ca"),
        ("sqlite", "journal=wal", "unknown option 'journal'"),
        ("duckdb", "memory_limt=1GB", "memory_limt"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_an_error(database, dialect, options, message):
    db = database(dialect)
    db.sql("SELECT 1")
    with pytest.raises(HopcatError, match=message):
        connection(f"{db.url}?{options}").connect()


def test_trinos_options_are_sent_or_refused():
    sent = {}

    class Coordinator(BaseHTTPRequestHandler):
        def do_POST(self):
            sent.update(self.headers)
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"id": "1", "infoUri": "", "stats": {}}).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Coordinator) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"trino://me@127.0.0.1:{server.server_port}/lake"
        connection(url + '?roles={"lake":"reader"}&session_properties={"query_max_run_time":"1h"}').connect()
    assert "reader" in sent["X-Trino-Role"]
    assert sent["X-Trino-Session"] == "query_max_run_time=1h"
    for options, message in (
        ("role=x", "unknown option"),
        ("access_token=a-test-token&http_scheme=http", "needs https"),
    ):
        with pytest.raises(ProjectError, match=message):
            connection(f"{url}?{options}").connect()


def test_mysql_checks_the_authority_that_its_url_names(home, database):
    plain = database("mysql").url
    program = shutil.which("mariadbd", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if not program:
        pytest.skip("install MariaDB's server to run this test")
    certificate(home, "server")
    certificate(home, "unrelated")
    (home / "data").mkdir()
    port = free_port()
    settings = (
        f"--no-defaults --datadir={home}/data --bind-address=127.0.0.1 --port={port} --socket=s --user=root "
        "--skip-grant-tables --skip-innodb --default-storage-engine=MEMORY "
        f"--ssl-cert={home}/server.pem --ssl-key={home}/server.key"
    )

    def is_encrypted(options, host="127.0.0.1"):
        return bool(first(f"mysql://me@{host}:{port}/?{options}", "SHOW STATUS LIKE 'Ssl_cipher'", home)[1])

    with running(program, *settings.split(), log=home / "log"):
        eventually(lambda: "ready for connections" in (home / "log").read_text(), 30)
        assert is_encrypted("ssl_ca=server.pem")  # found from the project
        assert is_encrypted("ssl_ca=server.pem&ssl_disabled=false")
        assert is_encrypted("ssl_ca=server.pem&ssl_check_hostname=false", "localhost")
        assert not is_encrypted("ssl_disabled=true")
        for options, host in (
            ("ssl_ca=unrelated.pem", "127.0.0.1"),
            ("ssl_ca=unrelated.pem&ssl_check_hostname=false", "127.0.0.1"),
            ("ssl_verify_cert=true", "127.0.0.1"),
            ("ssl_ca=server.pem", "localhost"),
        ):
            with pytest.raises(Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
                is_encrypted(options, host)
    with pytest.raises(Unreachable, match="SSL"):  # with or without TLS, that server is not the named one
        connection(f"{plain}?ssl_ca=server.pem", home).connect()
