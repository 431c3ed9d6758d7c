"""The waves of several groups in one run, each as far as an orchestrator selected it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import get_args

from hopcat_core import sources
from hopcat_core.base.names import spelling
from hopcat_core.gate import GateOptions, gate
from hopcat_core.guards import check_connections, check_named
from hopcat_core.harvest import HarvestOptions, HarvestRun
from hopcat_core.harvest.run import Discover
from hopcat_core.models import ModelSet
from hopcat_core.ops import Ops
from hopcat_core.quality import Side, measure, subjects
from hopcat_core.wave import Event, UpdateOptions, Wave


@dataclass(frozen=True)
class GroupPart:
    """One group's share of a run that an orchestrator selected."""

    models: ModelSet
    harvest: bool = False
    tables: Sequence[str] | None = None
    """The ids of those to load. None for all."""
    look: Sequence[str] = ()
    """The record keys of contracts to compare with their sources, if nothing is loaded."""
    measure: Sequence[str] = ()
    """The record keys and table ids whose quality to measure, if nothing is loaded."""


def run_parts(
    parts: Sequence[GroupPart],
    options: UpdateOptions,
    *,
    harvest_options: HarvestOptions | None = None,
    gate_options: GateOptions | None = None,
    ops: Ops | None = None,
    discover: Discover = sources.discover,
    watch: Callable[[ModelSet, Iterator[Event]], Iterator[Event]] | None = None,
) -> Iterator[tuple[GroupPart, Event]]:
    """The waves of several groups: the guards of all, the harvests of all, then the rest of each in turn.

    `watch` wraps the events of each load.
    """
    check_named([part.models for part in parts], options)
    harvest_options, gate_options = harvest_options or HarvestOptions(), gate_options or GateOptions()
    waves = []
    for part in parts:
        names = [contract.name for contract in part.models.sources.values()]
        confirm, discard = (
            tuple(n for n in own if spelling(n, names)) for own in (options.confirm, options.discard)
        )
        wave = Wave(
            part.models,
            replace(options, tables=tuple(part.tables or ()), confirm=confirm, discard=discard),
            gate_options,
            ops,
            discover,
        )
        loading = part.tables is None or bool(part.tables)
        if loading:
            check_connections(part.models)
        waves.append((part, wave, wave.guard() if loading else None))
    runs: dict[str, HarvestRun] = {}
    for part, wave, _ in waves:
        if part.harvest:
            yield part, runs.setdefault(part.models.name, wave.harvest(harvest_options))
    partial = harvest_options.source_group or harvest_options.connection  # it may vouch for too little
    for part, wave, tables in waves:
        run = runs.get(part.models.name)
        if tables is None:
            events = _checks_alone(part, wave)
        else:
            events = wave.chain(tables, None if partial else run)
            events = watch(part.models, events) if watch else events
        yield from ((part, event) for event in events)


def _checks_alone(part: GroupPart, wave: Wave) -> Iterator[Event]:
    """The checks that were asked for with no load to answer them. They report, and fail nothing."""
    if part.look and not part.harvest:
        yield gate(part.models, wave.gate_options, ops=wave.ops, discover=wave.discover)
    for side in get_args(Side) if part.measure else ():
        wanted = set(part.measure)
        if names := [
            subject.contract.name for subject in subjects(part.models, side) if subject.key in wanted
        ]:
            yield measure(part.models, side, only=names, ops=wave.ops, ad_hoc=True)
