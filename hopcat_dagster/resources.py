"""The three things that assets, jobs and sensors work through. Subclass one to swap it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager

import dagster as dg

from hopcat_core import sources
from hopcat_core.base.errors import HopcatError
from hopcat_core.catalog import Record
from hopcat_core.models import ModelSet
from hopcat_core.ops import Ops, open_ops
from hopcat_core.project import Project
from hopcat_core.workspace import load_group, open_project


class CatalogResource(dg.ConfigurableResource["CatalogResource"]):
    """The project's files: contracts and models, as they are when a run starts."""

    project_dir: str
    catalog: str | None = None
    """A catalog to use in place of each group's."""

    def project(self) -> Project:
        return open_project(self.project_dir)

    def models(self, group: str | None = None) -> ModelSet:
        return load_group(self.project(), group, catalog=self.catalog)


class DiscoveryResource(dg.ConfigurableResource["DiscoveryResource"]):
    """Looks at live sources."""

    def discover(self, project: Project, records: Sequence[Record]) -> Mapping[str, sources.Discovery]:
        return sources.discover(project, records)


class OpsResource(dg.ConfigurableResource["OpsResource"]):
    """The history of harvests and loads. By default it is where the project keeps it."""

    connection: str | None = None
    history_schema: str | None = None

    def open(self, project: Project) -> AbstractContextManager[Ops]:
        return open_ops(project, self.connection, self.history_schema)


class Refused(dg.Failure):
    """One of hopcat's errors. Its message says it all, and trying again would change nothing."""

    def __init__(self, error: HopcatError) -> None:
        super().__init__(str(error), allow_retries=False)
        self.error = error


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except HopcatError as error:
        raise Refused(error) from None
