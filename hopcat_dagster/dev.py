"""Runs the Dagster UI and daemon on a project, and reloads them when its files change."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import dagster as dg
import filelock
import watchfiles
from dagster_graphql import DagsterGraphQLClient, DagsterGraphQLClientError

from hopcat_core.base.errors import HopcatError, ProjectError
from hopcat_core.base.files import write_atomically
from hopcat_core.project import Project
from hopcat_core.project.project import DAGSTER_HOME_VARIABLE
from hopcat_dagster.graph import Graph
from hopcat_dagster.instance import clear_orphans, dagster_home, open_instance
from hopcat_dagster.resources import CatalogResource
from hopcat_dagster.standalone import LENIENT_VARIABLE, PROJECT_VARIABLE, standalone

LOCATION = "hopcat"
_WORKSPACE = f"""\
load_from:
  - python_module: {{module_name: hopcat_dagster.standalone, attribute: defs, location_name: {LOCATION}}}
"""
_STOPS = {"SIGINT", "SIGTERM", "SIGHUP"}  # a shell starts background jobs with SIGINT ignored
_SUFFIXES = {".yaml", ".yml", ".json", ".sql", ".hdv", ".hbv", ".hdm", ".hsm"}


def broken_groups(home: Path) -> dict[str, HopcatError]:
    """Why each group that cannot run is left out. Raises if nothing would be left to run."""
    graph = Graph(CatalogResource(project_dir=str(home)), {}, skip_broken=True)
    if graph.broken and not graph.groups:
        raise next(iter(graph.broken.values()))
    try:
        dg.Definitions.validate_loadable(standalone(home, skip_broken=True))
    except dg.DagsterInvalidDefinitionError as error:
        raise ProjectError(f"Dagster refuses the project: {error}") from None
    return graph.broken


def serve(project: Project, host: str, port: int, tell: Callable[[str], None]) -> int:
    """Run Dagster's UI and daemon until interrupted. Returns Dagster's exit code."""
    left_out = broken_groups(project.home)
    for name, error in left_out.items():
        tell(f"The group {name} is left out until it is mended. {error}")
    home = dagster_home(project)
    try:
        only_one = filelock.FileLock(home / "dev.lock", blocking=False).acquire()
    except filelock.Timeout:
        raise HopcatError("`hopcat dev` is already running on this project.") from None
    if _answers(host, port):
        raise HopcatError(f"Port {port} is in use. --port picks another.")
    write_atomically(home / "workspace.yaml", _WORKSPACE)
    command = [
        sys.executable,
        "-m",
        "dagster",
        "dev",
        "--host",
        host,
        "--port",
        str(port),
        "--log-level",
        "warning",
    ]
    environment = {"DAGSTER_HOME": str(home), PROJECT_VARIABLE: str(project.home), "PYTHONWARNINGS": "ignore"}
    environment[LENIENT_VARIABLE] = "1"  # each run reads the files anew
    for stop in signal.Signals:
        if stop.name in _STOPS:  # Windows has no SIGHUP
            signal.signal(stop, signal.default_int_handler)
    with only_one, open_instance(home) as instance:
        clear_orphans(instance, home, launched_too=not project.variables.get(DAGSTER_HOME_VARIABLE))
        server = subprocess.Popen(command, cwd=home, env=os.environ | environment, start_new_session=True)
        tell(f"The Dagster UI is starting at http://{host}:{port}. Ctrl-C stops it.")
        try:
            # With a filter of its own, it would yield nothing for as long as Dagster writes its history.
            changes = watchfiles.watch(
                project.home, watch_filter=None, rust_timeout=2000, yield_on_timeout=True
            )
            shapes_graph = _shapes_graph(project)
            stale = ready = False
            while server.poll() is None:
                if not ready and (ready := _answers(host, port)):
                    tell("It is ready.")
                if any(shapes_graph(Path(path)) for _, path in next(changes)) or stale:
                    stale = not _reload(project.home, left_out, DagsterGraphQLClient(host, port), tell)
                clear_orphans(instance, home)
                time.sleep(1)  # changes are gathered meanwhile
        except KeyboardInterrupt:
            return 0
        finally:
            server.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                server.wait(60)
            server.kill()
    return server.returncode


def _answers(host: str, port: int) -> bool:
    with suppress(OSError), socket.create_connection((host, port), timeout=1):
        return True
    return False


def _shapes_graph(project: Project) -> Callable[[Path], bool]:
    """A test of whether a changed file can change the asset graph.

    Settings, models and contracts can. What waves publish and what sources deliver cannot.
    """
    catalogs = [project.catalog_folder(name)[1] for name in project.catalog_names]

    def matters(path: Path) -> bool:
        if path.suffix.lower() not in _SUFFIXES and not path.name.startswith(".env"):
            return False
        if any(map(path.is_relative_to, catalogs)):
            return "sources" in path.parts and "catalog-versions" not in path.parts
        if path.suffix == ".json":
            return any(map(path.is_relative_to, project.metadata_folders)) or path.parent.name in (
                project.home.name,
                "environments",
            )
        return not any(map(path.is_relative_to, (project.home / "data", project.work)))

    return matters


def _reload(
    home: Path, left_out: dict[str, HopcatError], client: DagsterGraphQLClient, tell: Callable[[str], None]
) -> bool:
    """Reload the code location, and keep `left_out` up to date. False means: try again later.

    If a group has newly broken, the UI keeps the last good graph, so that a typo takes no group out of it.
    """
    try:
        broken = broken_groups(home)
        if newly_broken := broken.keys() - left_out.keys():
            raise broken[min(newly_broken)]
        client.reload_repository_location(LOCATION)
        for mended in left_out.keys() - broken.keys():
            del left_out[mended]
    except HopcatError as error:
        tell(f"The UI keeps the last good graph. {error}")
    except DagsterGraphQLClientError:  # it is still starting
        return False
    else:
        tell("Reloaded.")
    return True
