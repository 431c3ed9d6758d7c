"""hopcat as a Dagster component."""

import dagster as dg

from hopcat_dagster.definitions import build_definitions


class HopcatComponent(dg.Component, dg.Model, dg.Resolvable):
    """The contracts, harvests, drift and tables of a hopcat project."""

    project_dir: str
    """From the folder of this component's defs.yaml."""
    upstream: dict[str, str] = {}
    """For a contract, the key of an asset that fills its source."""

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        return build_definitions(context.path / self.project_dir, upstream=self.upstream)
