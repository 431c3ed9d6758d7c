"""Database servers that a test starts on loopback, each with data of its own."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from servers import certificate, eventually, free_port
from support import needs

# PostgreSQL and PgBouncer refuse to run as root.
AS_USER = {"user": 65534, "group": 65534} if os.geteuid() == 0 else {}


def conda(package, name):
    return Path(needs("HOPCAT_TEST_PROGRAMS")) / package / "bin" / name


def debian(name):
    needs("HOPCAT_TEST_PROGRAMS")
    return shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin") or pytest.fail(f"no {name}")


def hand_over(path):
    if AS_USER:
        os.chown(path, AS_USER["user"], AS_USER["group"])


@contextmanager
def folder():
    with tempfile.TemporaryDirectory(prefix="hopcat-server-") as name:
        hand_over(name)
        yield Path(name)


def run(*command, cwd, **options):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, **AS_USER, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def serving(*command, cwd, port, ready="", stop=15, **options):
    """Until its log says `ready` and it listens. It is ended with the signal `stop`."""

    def is_up():
        assert process.poll() is None, log.read_text()
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return ready in log.read_text()

    log = cwd / f"{port}.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            command, cwd=cwd, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **AS_USER, **options
        )
    try:
        eventually(is_up, 60)
        yield
    finally:
        process.send_signal(stop)
        process.wait(30)


def initdb(home, data):
    options = ["-D", data, "-U", "me", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"]
    run(conda("postgresql", "initdb"), *options, cwd=home)


def serving_postgresql(home, data, port, more="", stop=signal.SIGQUIT):
    settings = f"port={port} listen_addresses=127.0.0.1 unix_socket_directories= fsync=off {more}"
    command = (conda("postgresql", "postgres"), "-D", data, *(f"-c{word}" for word in settings.split()))
    return serving(*command, cwd=home, port=port, ready="ready to accept", stop=stop)


@contextmanager
def idle_postgresql():
    """One that starts no transaction by itself. Yields its URL."""
    with folder() as home:
        initdb(home, "data")
        with serving_postgresql(home, "data", port := free_port(), "autovacuum=off"):
            yield f"postgresql://me@127.0.0.1:{port}/postgres"


@contextmanager
def postgresql():
    """The newest PostgreSQL, with TLS, and a standby. Yields both ports and the certificate."""

    def server(data, port):
        tls = f"ssl=on ssl_cert_file={home}/server.pem ssl_key_file={home}/server.key"
        return serving_postgresql(home, data, port, f"wal_level=logical {tls}")

    with folder() as home:
        certificate(home, "server")
        hand_over(home / "server.key")
        first = free_port()
        initdb(home, "main")
        with server("main", first):
            copying = f"-D standby -h 127.0.0.1 -p {first} -U me -R -N -c fast"
            run(conda("postgresql", "pg_basebackup"), *copying.split(), cwd=home)
            with server("standby", second := free_port()):
                yield first, second, home / "server.pem"


@contextmanager
def pgbouncer(server_port, mode, *more):
    """With its stock settings, but for the mode and `more`. Yields its port."""
    with folder() as home:
        port = free_port()
        (home / "users").write_text('"me" ""\n')
        lines = (
            "[databases]", f"* = host=127.0.0.1 port={server_port}", "[pgbouncer]", "listen_addr = 127.0.0.1",
            f"listen_port = {port}", "unix_socket_dir =", "auth_type = trust", "auth_file = users",
            f"pool_mode = {mode}", *more,
        )  # fmt: skip
        (home / "settings.ini").write_text("\n".join(lines))
        with serving(debian("pgbouncer"), "settings.ini", cwd=home, port=port, stop=9):
            yield port


@contextmanager
def mysql():
    """Yields a URL for its root."""
    with folder() as home:
        port, program = free_port(), conda("mysql", "mysqld")
        settings = (
            f"--no-defaults --datadir={home}/data --tmpdir={home} --innodb-redo-log-capacity=8M".split()
        )
        run(program, *settings, "--initialize-insecure", cwd=home)
        settings += f"--bind-address=127.0.0.1 --port={port} --socket={home}/s --mysqlx=OFF".split()
        with serving(program, *settings, cwd=home, port=port, ready="ready for connections", stop=9):
            yield f"mysql://root@127.0.0.1:{port}/mysql"


@contextmanager
def firebird(script):
    """One database, which `script` fills and which holds its own login. Yields its URL."""
    server, shell = debian("firebird"), debian("isql-fb")
    installed = next(Path("/usr/lib").glob("*/firebird/*/plugins")).parent
    with folder() as home:
        port, file = free_port(), home / "shop.fdb"
        for name in ("plugins", "intl", "firebird.msg"):
            (home / name).symlink_to(installed / name)
        (home / "firebird.conf").write_text(
            f"RemoteBindAddress = 127.0.0.1\nRemoteServicePort = {port}\nSecurityDatabase = {file}\n"
        )
        environment = os.environ | dict.fromkeys(("FIREBIRD", "FIREBIRD_LOCK", "FIREBIRD_TMP"), str(home))
        creating = (
            f"CREATE DATABASE '{file}' DEFAULT CHARACTER SET UTF8;\n"
            f"CREATE USER SYSDBA PASSWORD 'a-test-password';\nCOMMIT;\n{script}\nCOMMIT;\n"
        )
        run(shell, "-b", "-q", "-ch", "UTF8", "-u", "SYSDBA", cwd=home, input=creating, env=environment)
        with serving(server, cwd=home, port=port, env=environment, stop=9):
            yield f"firebird+firebird://SYSDBA:a-test-password@127.0.0.1:{port}/{file}?charset=UTF8"
