"""Views of stored harvests: a run's subjects, a subject's fields, and a subject over time."""

from datetime import datetime
from typing import Literal

import msgspec
from msgspec.structs import replace

from hopcat_core.base.layout import Layout
from hopcat_core.base.report import Section
from hopcat_core.base.text import when
from hopcat_core.harvest.diff import describe
from hopcat_core.ops import Ops
from hopcat_core.ops.harvest_run import Change, HarvestRun, Subject
from hopcat_core.ops.harvests import subject_history
from hopcat_core.sources.kinds import match_columns


class FieldPair(msgspec.Struct, frozen=True):
    field_name: str
    expected: str | None
    discovered: str | None


class Visit(msgspec.Struct, frozen=True):
    """A subject in one harvest."""

    harvest_run_id: str
    finished_at: datetime | None
    expected_baseline: str
    discovery_status: str
    in_sync: bool
    change_count: int


class Episode(msgspec.Struct):
    """One change, from the harvest that first saw it to the one that no longer did."""

    change: Change
    last_good: Visit | None
    """The last successful harvest before this change appeared."""
    first_seen: Visit
    ended: Visit | None = None
    outcome: Literal["open", "reverted", "contract changed", "ended"] = "open"
    """`ended` where Hop stored the run, which does not tell how."""


class Timeline(msgspec.Struct, frozen=True):
    subject_key: str
    last_good: Visit | None
    """The latest harvest that found the subject in sync."""
    episodes: list[Episode]
    """Newest first, like `visits`."""
    visits: list[Visit]


def filtered(
    run: HarvestRun, *, changed: bool = False, connection: str = "", source_type: str = ""
) -> HarvestRun:
    """The run with only some subjects, and their changes. Names ignore case."""

    def wanted(subject: Subject) -> bool:
        pairs = ((connection, subject.database_meta_name), (source_type, subject.source_type))
        named = all(not asked or asked.casefold() == (has or "").casefold() for asked, has in pairs)
        return named and (not changed or subject.change_count > 0)

    subjects = list(filter(wanted, run.subjects))
    keys = {subject.subject_key for subject in subjects}
    return replace(
        run, subjects=subjects, changes=[change for change in run.changes if change.subject_key in keys]
    )


def side_by_side(run: HarvestRun, subject_key: str) -> list[FieldPair]:
    """The expected fields, each beside the column that was discovered for it; then the other columns."""
    expected, live = (layouts.get(subject_key, Layout(())).columns for layouts in (run.expected, run.layouts))
    matched = match_columns(expected, live)
    taken = {column.name for column in matched.values()}
    return [
        *(
            FieldPair(
                column.name,
                describe(column),
                describe(matched[column.name]) if column.name in matched else None,
            )
            for column in expected
        ),
        *(FieldPair(column.name, None, describe(column)) for column in live if column.name not in taken),
    ]


def timeline(ops: Ops, subject_key: str) -> Timeline:
    """A subject's harvests and changes over time.

    A failed discovery neither starts nor ends a change, and each baseline has changes of its own.
    """
    visits, episodes = [], []
    open_: dict[str, dict[object, Episode]] = {}
    previous: dict[str, tuple[Visit, str]] = {}
    for run, subject, changes in subject_history(ops, subject_key):
        baseline, contract = run.expected_baseline, subject.contract_fingerprint
        state = (subject.discovery_status, subject.in_sync, subject.change_count)
        visits.append(visit := Visit(run.harvest_run_id, run.finished_at, baseline, *state))
        if subject.discovery_status != "OK":
            continue
        before, contract_before = previous.get(baseline, (None, ""))
        earlier, current = open_.get(baseline, {}), dict[object, Episode]()
        for change in changes:
            identity = (change.change_kind, change.field_name, change.signature, bool(change.file))
            if identity not in earlier and identity not in current:
                episodes.append(Episode(change, before, visit))
                current[identity] = episodes[-1]
            elif identity in earlier:
                current[identity] = earlier.pop(identity)
        for episode in earlier.values():
            episode.ended = visit
            if contract and contract_before:
                episode.outcome = "reverted" if contract == contract_before else "contract changed"
            else:
                episode.outcome = "ended"
        open_[baseline], previous[baseline] = current, (visit, contract)
    last_good = next((visit for visit in reversed(visits) if visit.in_sync), None)
    return Timeline(subject_key, last_good, episodes[::-1], visits[::-1])


def timeline_section(line: Timeline, limit: int | None = None) -> Section:
    def at(visit: Visit | None) -> str:
        return when(visit.finished_at) if visit else ""

    rows = [
        (episode.change.change_kind, episode.change.field_name, episode.change.summary,
         at(episode.last_good), at(episode.first_seen), f"{episode.outcome} {at(episode.ended)}".strip())
        for episode in line.episodes[:limit]
    ]  # fmt: skip
    text = f"Last in sync at {at(line.last_good)} UTC." if line.last_good else "No harvest found it in sync."
    return Section(
        "Timeline", text, ("Change", "Field", "Detail", "Last good", "First seen", "Outcome"), rows
    )
