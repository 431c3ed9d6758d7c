"""A project as Dagster definitions."""

from collections.abc import Callable, Mapping
from pathlib import Path

import dagster as dg

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.wave import Event
from hopcat_core.workspace import open_project
from hopcat_dagster import collector
from hopcat_dagster.assets import wave_assets
from hopcat_dagster.audit import verify_check
from hopcat_dagster.graph import Graph
from hopcat_dagster.jobs import project_jobs
from hopcat_dagster.resources import CatalogResource, DiscoveryResource, OpsResource
from hopcat_dagster.sensors import announce_drift, project_sensors
from hopcat_dagster.specs import external_specs


@collector.paused(for_good=True)
def build_definitions(
    project_dir: str | Path,
    *,
    upstream: Mapping[str, dg.AssetKey | str] = {},
    catalog: CatalogResource | None = None,
    discovery: DiscoveryResource | None = None,
    ops: OpsResource | None = None,
    on_event: Callable[[Event], None] | None = None,
    skip_broken: bool = False,
) -> dg.Definitions:
    """Assets, checks, jobs, schedules and sensors, to merge into a code location. No source is touched.

    `upstream` names, for a contract, an asset of your own that fills its source. `on_event` is called with
    each event of a wave. With `skip_broken`, a broken group has only jobs, which fail with the cause.
    """
    catalog = catalog or CatalogResource(project_dir=str(open_project(project_dir).home))
    keys = {
        name: dg.AssetKey.from_user_string(key) if isinstance(key, str) else key
        for name, key in upstream.items()
    }
    graph = Graph(catalog, keys, skip_broken)
    names = [record.name for record in graph.contracts.values()]
    if odd := keys.keys() - set(names):
        raise ProjectError(f"upstream: {unknown('contract', min(odd), names)}")
    jobs = project_jobs(graph)
    return dg.Definitions(
        assets=[*external_specs(graph), wave_assets(graph, on_event)]
        if graph.contracts or graph.groups
        else [],
        asset_checks=[verify_check(group) for group in graph.groups.values()],
        jobs=[announce_drift, *jobs.values()],
        schedules=graph.schedules,
        sensors=project_sensors(graph, jobs) if graph.groups else [],
        resources={
            "hopcat_catalog": catalog,
            "hopcat_discovery": discovery or DiscoveryResource(),
            "hopcat_ops": ops or OpsResource(),
        },
    )
