"""All that the status reads of one group from OPS."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from hopcat_core.models import ModelSet
from hopcat_core.ops import Ops, harvests, loads, quality, reads
from hopcat_core.ops.loads import Load, LoadedTable, SourceRead
from hopcat_core.ops.looks import Look
from hopcat_core.ops.quality import Outcome
from hopcat_core.quality import Side, Subject
from hopcat_core.quality.rules import Rule

Results = dict[str, tuple[Load, LoadedTable]]
"""By table id."""


@dataclass
class History:
    looks: dict[str, Look] = field(default_factory=dict)
    """By record key."""
    last_load: Load | None = None
    last_results: list[LoadedTable] = field(default_factory=list)
    tried: Results = field(default_factory=dict)
    """The last load that each table was part of."""
    loaded: Results = field(default_factory=dict)
    """The last load that loaded each table."""
    reads: dict[str, tuple[Load, SourceRead]] = field(default_factory=dict)
    """By contract name, the last load that looked at the source."""
    silent_since: dict[str, datetime] = field(default_factory=dict)
    """By contract name, the last news of each source that expects some."""
    outcomes: dict[tuple[str, Rule], Outcome] = field(default_factory=dict)
    """By subject key and rule. A rule that was added or edited since the last measurement has none."""


def read_looks(ops: Ops, groups: Sequence[ModelSet]) -> dict[str, dict[str, Look]]:
    """The latest look at each source, by group and record key.

    A look that any group took counts for all that share the contract.
    """
    wanted = {
        models.name: [
            (models.contracts.holder(contract).name, key) for key, contract in models.sources.items()
        ]
        for models in groups
    }
    found = harvests.latest_looks(ops, {source for sources in wanted.values() for source in sources})
    return {
        name: {source[1]: found[source] for source in sources if source in found}
        for name, sources in wanted.items()
    }


def read_history(
    ops: Ops, models: ModelSet, looks: dict[str, Look], ruled: Mapping[Side, Sequence[Subject]]
) -> History:
    history = History(looks)
    for load in loads.latest_loads(ops, models.name, limit=1):
        history.last_load, history.last_results = load, loads.loaded_tables(ops, load.load_id)
    history.tried = loads.latest_results(
        ops, models.name, {table.id for table in models.tables if table.managed}
    )
    history.loaded = {table: last for table, last in history.tried.items() if last[1].status == "LOADED"}
    if behind := history.tried.keys() - history.loaded.keys():
        history.loaded |= loads.latest_results(ops, models.name, behind, loaded=True)
    contracts = models.sources.values()
    history.reads = reads.latest_reads(ops, models.name, {contract.name for contract in contracts})
    expecting = {contract.name for contract in contracts if contract.deliveries.expect_every}
    history.silent_since = reads.silent_since(ops, models.name, expecting)
    for side, subjects in ruled.items():
        if subjects:
            with quality.opened(models.project, models.group.quality, ops) as store:
                history.outcomes |= _outcomes(store, models.name, side, subjects)
    return history


def _outcomes(
    ops: Ops, group: str, side: Side, subjects: Sequence[Subject]
) -> dict[tuple[str, Rule], Outcome]:
    stored, found = quality.latest_outcomes(ops, group, side), {}
    missing = any(subject.key not in stored for subject in subjects)
    of_last_run = quality.outcomes_of_last_run(ops, group, side) if missing else lambda *_: None
    for subject in subjects:
        for rule in subject.rules:
            if subject.key in stored:
                outcome = stored[subject.key].get(rule.fingerprint)
            else:
                outcome = of_last_run(subject.key, rule.id, rule.field)
            if outcome:
                found[subject.key, rule] = outcome
    return found
