"""Keeps what Dagster shows in step with the project's status.

The status is rendered as the events that Dagster should have last, and compared with those that it has.
Only the difference is reported. Jobs do that before they end and a sensor does it on each tick, so it does
not matter which interface changed the status, or whether a run died halfway.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import dagster as dg

from hopcat_core.base import markdown
from hopcat_core.base.report import Section
from hopcat_core.base.text import when
from hopcat_core.catalog import open_catalog
from hopcat_core.harvest import timeline
from hopcat_core.harvest.compare import contract_fingerprint
from hopcat_core.harvest.history import Episode
from hopcat_core.harvest.report import drift_section
from hopcat_core.models import ModelSet
from hopcat_core.ops import Ops, harvests
from hopcat_core.ops.harvest_run import WORKING
from hopcat_core.ops.loads import SourceRead
from hopcat_core.status import ProjectStatus
from hopcat_dagster.checks import NO_VERDICT, Checks
from hopcat_dagster.graph import STATUS_CHECK, Graph, GroupAssets
from hopcat_dagster.resources import CatalogResource
from hopcat_dagster.results import Metadata, of_read, table_value
from hopcat_dagster.shown import shown_checks

DATA_VERSION = "dagster/data_version"
AssetEvent = dg.AssetMaterialization | dg.AssetCheckEvaluation
_OUTCOMES = {"ACKNOWLEDGED": "acknowledged", "CLOSED": "contract changed"}
_EPISODES = 20


@dataclass
class Mirror:
    """One reading of the status. Make a new one after anything that changes it."""

    graph: Graph
    catalog: CatalogResource
    ops: Ops
    instance: dg.DagsterInstance
    opened: Iterable[ModelSet] = ()

    @cached_property
    def status(self) -> ProjectStatus:
        return self.catalog.status(self.ops, self.opened)

    @cached_property
    def checks(self) -> Checks:
        return Checks(self.graph, self.status)

    def contracts(self, keys: Iterable[dg.AssetKey]) -> Iterator[dg.AssetMaterialization]:
        """A materialization of each contract, with its version and drift timeline.

        Deleted ones are left out.
        """
        project = self.catalog.project()
        for key in keys:
            known, group = self.graph.contracts[key], self.graph.owners.get(key)
            name = group.models.contracts.holder(known).name if group else self.catalog.catalog
            if contract := open_catalog(project, name).get(*known.key.rsplit("/", 1)):
                rows = list(map(self._episode, timeline(self.ops, contract.key).episodes[:_EPISODES]))
                section = Section(headers=("Change", "Detail", "First seen", "Outcome"), rows=rows)
                yield dg.AssetMaterialization(
                    key,
                    metadata={"drift timeline": table_value(section, "No harvest has found drift.")},
                    tags={DATA_VERSION: contract_fingerprint(contract, contract.layout)},
                )

    def _episode(self, episode: Episode) -> tuple[str, ...]:
        change = episode.change
        if episode.ended:
            outcome = f"{episode.outcome} {when(episode.ended.finished_at)}"
        else:  # no harvest has seen it end, but the status may have
            outcome = _OUTCOMES.get(self.status.verdict(change), "open")
        what = f"{change.change_kind} {change.field_name or ''}"
        return what, change.summary, when(episode.first_seen.finished_at), outcome

    def drift(self, group: GroupAssets) -> dg.AssetMaterialization:
        """What is open or acknowledged in the group's contracts, whichever group found it."""
        known = self.status.contracts
        contracts = [known[key] for key in group.models.sources if key in known]
        issues = [issue for contract in contracts for issue in contract.schema.issues]
        acknowledged = [issue for contract in contracts for issue in contract.acknowledged]
        unseen = [contract.name for contract in contracts if contract.schema.state in NO_VERDICT]
        empty = "No drift is known." if unseen else "Every source matches its contract."
        metadata: Metadata = {
            "changes": self.checks.findings([*issues, *acknowledged], empty),
            "change count": len(issues),
            "blocking": sum(issue.blocks for issue in issues),
        }
        if advice := self.checks.what_to_do(issues):
            metadata["fix"] = dg.MetadataValue.md(advice)
        if unseen:
            metadata["not looked at"] = ", ".join(unseen)
        for latest in harvests.list_runs(self.ops, group.models.name, limit=1):
            metadata["harvest_run_id"] = latest.harvest_run_id
            if latest.expected_baseline != WORKING:
                found = table_value(drift_section(harvests.read_run(self.ops, latest)), "No drift.")
                heading = markdown.escape(f"The latest harvest, against {latest.expected_baseline}:")
                parts = (metadata["changes"].value, heading, found.value)
                metadata["changes"] = dg.MetadataValue.md("\n\n".join(parts))
        return dg.AssetMaterialization(group.drift, metadata=metadata)

    @cached_property
    def _reads(self) -> dict[tuple[str, str], SourceRead]:
        """By group and contract name."""
        groups = self.status.groups.values()
        return {(group.name, read.name): read for group in groups for read in group.sources}

    def _source(self, record_key: str) -> Metadata:
        """A source's metadata: when it was last found, and the read of the first group that has loaded it."""
        contract = self.status.contracts[record_key]
        reads = (self._reads.get((group, contract.name)) for group in contract.groups)
        read = next(filter(None, reads), None)
        return {"found at (UTC)": when(contract.source.when)} | (of_read(read) if read else {})

    def _undone(self, group: GroupAssets) -> Iterator[dg.AssetMaterialization]:
        """A materialization of each undone table, which would otherwise still show the undone load's rows."""
        for table in self.status.groups[group.models.name].tables.values():
            if table.state == "UNDONE" and table.id in group.keys:
                metadata: Metadata = {"dagster/row_count": table.row_count or 0, "note": table.reason}
                yield dg.AssetMaterialization(group.keys[table.id], metadata=metadata)

    def warehouse(self, group: GroupAssets) -> dg.AssetMaterialization:
        """The materialization of a group's warehouse. Each load gives a new one, which blanks `verify`."""
        status = self.status.groups[group.models.name]
        metadata: Metadata = {"state": status.state, "reason": status.reason}
        if advice := self.checks.what_to_do(status.issues):
            metadata["fix"] = dg.MetadataValue.md(advice)
        if status.last_load:
            metadata["last load"] = status.last_load.load_id
        return dg.AssetMaterialization(group.warehouse, metadata=metadata)

    def unshown(self, events: Iterable[dg.AssetMaterialization]) -> list[dg.AssetMaterialization]:
        """The events that differ from their asset's last. A needless one would blank the asset's checks."""
        wanted = {event.asset_key: event for event in events}
        for key, entry in self.instance.get_latest_materialization_events(list(wanted)).items():
            last, event = entry.asset_materialization if entry else None, wanted[key]
            tags = (event.tags or {}).items()
            if last and last.metadata == event.metadata and tags <= (last.tags or {}).items():
                del wanted[key]
        return list(wanted.values())

    def asset_events(self, leaving: Iterable[dg.AssetKey] = ()) -> list[dg.AssetMaterialization]:
        """The materializations that Dagster lacks, apart from those of loads and of the `leaving` assets.

        This is slow, since it reads the timeline of every contract.
        """
        graph, status, left = self.graph, self.status, set(leaving)
        if status.unreadable:
            return []
        looks = {
            graph.contract_keys[key]: contract.source
            for key, contract in status.contracts.items()
            if key in graph.contract_keys and contract.source.state != "NEVER RUN"
        }
        groups = [
            group
            for name, group in graph.groups.items()
            if name in status.groups and not looks.keys().isdisjoint(group.contracts)
        ]
        found = {graph.sources[key]: key for key, look in looks.items() if look.state == "OK"}
        # The UI counts an external asset as missing until it is materialized. An observation does not do.
        events = [
            dg.AssetMaterialization(source, metadata=self._source(graph.contracts[key].key))
            for source, key in found.items()
            if source in graph.own_sources
        ]
        events += self.contracts(key for key in looks if key not in left)
        for group in groups:
            events += self._undone(group)
            if group.drift not in left:
                events.append(self.drift(group))
            events.append(self.warehouse(group))
        return self.unshown(events)

    def check_events(
        self, pending: Iterable[AssetEvent] = (), *, every_table: bool = True
    ) -> Iterator[dg.AssetCheckEvaluation]:
        """The checks that show something else, or that a materialization has blanked.

        `pending` are events that will be reported before these. Without `every_table`, a healthy table is
        left out unless it shows as unhealthy: a wave should not wait for an event more for each table.
        """
        if self.status.unreadable:
            return
        shown = shown_checks(self.instance, self.graph.checks)
        renewed = {event.asset_key for event in pending if isinstance(event, dg.AssetMaterialization)}
        for key, now in shown.items():
            wanted, last = self.checks.evaluation(key), now.evaluation
            if not now.ever_run:
                due = wanted.metadata["state"].value not in NO_VERDICT
            else:
                due = not now.in_progress and (
                    now.blank or key.asset_key in renewed or _differs(last, wanted)
                )
            can_wait = key.name == STATUS_CHECK and wanted.passed and (not last or last.passed)
            if due and (every_table or not can_wait):
                yield wanted if key.asset_key in renewed else now.aimed(wanted)

    def report(self, leaving: Iterable[dg.AssetKey] = ()) -> None:
        """Bring Dagster up to date now, from a run. `leaving` are the assets that the run has dealt with."""
        for event in self.asset_events(leaving):
            self.instance.report_runless_asset_event(event)
        for evaluation in self.check_events(every_table=False):
            self.instance.report_runless_asset_event(evaluation)


def _differs(shown: dg.AssetCheckEvaluation | None, wanted: dg.AssetCheckEvaluation) -> bool:
    """Whether two evaluations differ.

    The metadata holds the state, from which verdict and severity follow.
    """
    return not shown or (shown.description, shown.metadata) != (wanted.description, wanted.metadata)
