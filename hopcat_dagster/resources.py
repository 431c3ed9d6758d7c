"""The three things that assets, jobs and sensors work through. Subclass one to swap it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Self

import dagster as dg

from hopcat_core import sources
from hopcat_core.base.errors import HopcatError
from hopcat_core.catalog import Contract
from hopcat_core.models import ModelSet
from hopcat_core.ops import Ops, open_ops
from hopcat_core.project import Project
from hopcat_core.status import ProjectStatus, project_status
from hopcat_core.workspace import load_group, open_project
from hopcat_dagster import heartbeat


class CatalogResource(dg.ConfigurableResource["CatalogResource"]):
    """The project's files: contracts and models, as they are when a run starts."""

    project_dir: str
    catalog: str | None = None
    """A catalog to use in place of each group's."""

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Self]:
        """Every step of hopcat's uses this resource, so it is what keeps a monitored run's heartbeat."""
        instance, run = context.instance, context.run
        with ExitStack() as stack:
            if instance and run and instance.run_monitoring_enabled:
                stack.enter_context(heartbeat.beating(instance, run.run_id))
            stack.enter_context(super().yield_for_execution(context))
            yield self

    def project(self) -> Project:
        return open_project(self.project_dir)

    def models(self, group: str | None = None) -> ModelSet:
        return load_group(self.project(), group, catalog=self.catalog)

    def status(self, ops: Ops, opened: Iterable[ModelSet] = ()) -> ProjectStatus:
        """The status of the groups as `models` reads them.

        `opened` are groups that the caller has just read.
        """
        project, groups = self.project(), {models.name: models for models in opened}
        for name in project.config.groups.keys() - groups.keys():
            with suppress(HopcatError):  # the status says why it is broken
                groups[name] = self.models(name)
        return project_status(project, ops=ops, catalog=self.catalog, opened=groups.values())


class DiscoveryResource(dg.ConfigurableResource["DiscoveryResource"]):
    """Looks at live sources."""

    def discover(self, project: Project, contracts: Sequence[Contract]) -> Mapping[str, sources.Discovery]:
        return sources.discover(project, contracts)


class OpsResource(dg.ConfigurableResource["OpsResource"]):
    """The history of harvests and loads. By default it is where the project keeps it."""

    connection: str | None = None
    history_schema: str | None = None

    def open(self, project: Project) -> AbstractContextManager[Ops]:
        return open_ops(project, self.connection, self.history_schema)
