"""The state of a project as data. Every interface renders these types, and none works out a state itself."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal, get_args

import msgspec

from hopcat_core.lineage import Reach
from hopcat_core.ops.harvest_run import Change
from hopcat_core.ops.loads import HeldBy, Load, SourceRead
from hopcat_core.quality import Side

State = Literal[
    "BROKEN", "FAILED", "BLOCKING", "HELD", "PARTLY HELD", "INTERRUPTED", "SKIPPED", "WARNING", "READY",
    "UNDONE", "RUNNING", "NOT CHECKED", "NOT MEASURED", "NEVER RUN", "OK",
]  # fmt: skip
"""Worst first. `docs/status.md` says what each means."""
WORST_FIRST: tuple[State, ...] = get_args(State)
Action = Literal[
    "accept", "rename", "convert", "acknowledge", "confirm", "edit", "harvest", "measure", "load"
]
OF_DELIVERIES = ("CONTENT", "REJECTED", "LATE")
"""The kinds of a contract's issues that come from its loads."""
_FINDING_KINDS = {
    "ADDED": ("FIELD_ADDED",),
    "REMOVED": ("FIELD_REMOVED", "MAPPING_BROKEN"),
    "CHANGED": ("FIELD_TYPE_CHANGED",),
}


def worst(states: Iterable[State]) -> State:
    return min(states, key=WORST_FIRST.index, default="OK")


class Fix(msgspec.Struct, frozen=True):
    """One way out, as a shell command and as the arguments that another interface needs to do the same."""

    action: Action
    """`convert` is an accept, followed by a load with `--ddl convert`. `edit` changes a contract."""
    group: str
    command: str
    advice: str = ""
    """What to do or to make sure of first."""
    source: str = ""
    """The contract's name."""
    renames: dict[str, str] = {}
    """The new column of each field."""
    issue_id: str = ""
    """What `acknowledge` names."""
    baseline: str = ""
    """The version tag that the finding is against."""
    harvest_run_id: str = ""
    """The harvest to accept. Empty if the last look was not a stored harvest, so that a new one is needed."""

    @property
    def accepts(self) -> bool:
        """Whether it writes the source's layout into the contract, with all of its changes."""
        return self.action in ("accept", "rename", "convert")


class Issue(msgspec.Struct, frozen=True, kw_only=True):
    """One thing that is wrong, once for all the groups that it concerns."""

    id: str
    """Stays the same for as long as the issue is open."""
    kind: str
    """A kind of gate finding, or QUALITY, CONTENT, REJECTED, LATE, MODEL, LOAD, GROUP or HISTORY."""
    severity: str
    """BLOCKING, WARNING or INFO; ERROR for a rule that could not be measured."""
    blocks: bool
    """Whether it fails a wave, under the policy of any of its groups."""
    subject: str
    """A source, `source.field`, a table or a group."""
    message: str
    """Whole sentences, which never quote the data."""
    groups: list[str]
    node: str = ""
    """A contract's record key or a table's id, as in the lineage graph."""
    column: str = ""
    cause: str = ""
    """An error's own words, which may quote the data."""
    reaches: list[Reach] = []
    holds: list[str] = []
    """The names of the tables that may not load because of it."""
    fixes: list[Fix] = []
    """The usual one first."""
    acknowledgement: str = ""

    @property
    def state(self) -> State:
        """BLOCKING only if it fails a wave, whatever its severity."""
        return "BLOCKING" if self.blocks else "OK" if self.severity == "INFO" else "WARNING"

    @property
    def label(self) -> str:
        """The one word that heads it, wherever it is listed."""
        if self.acknowledgement:
            return "ACKNOWLEDGED"
        if self.blocks and self.kind == "LOAD":
            return "FAILED"
        return "INFO" if self.state == "OK" else self.state


def severity_rank(severity: str) -> int:
    return ("ERROR", "BLOCKING", "WARNING", "INFO").index(severity)


def by_severity(issues: Iterable[Issue]) -> list[Issue]:
    return sorted(issues, key=lambda issue: (not issue.blocks, severity_rank(issue.severity)))


def state_of(issues: Iterable[Issue]) -> State:
    return worst(issue.state for issue in issues)


class Check(msgspec.Struct, frozen=True):
    state: State
    reason: str
    when: datetime | None = None
    """Of the look or measurement that it rests on."""
    issues: list[Issue] = []
    """The most severe first."""


class ContractStatus(msgspec.Struct, frozen=True, kw_only=True):
    key: str
    name: str
    groups: list[str]
    """Those that read it."""
    state: State
    """That of its worst check, like `reason`."""
    reason: str
    source: Check
    """Whether the last look found the table or file."""
    schema: Check
    """What the gate says of the last look, given today's contract and models."""
    quality: Check | None
    """None if no group has a rule for it."""
    content: Check | None
    """None unless the content gate holds its delivery, or rows of it are set aside."""
    freshness: Check | None
    """None unless it says how often it expects news."""
    read: Check | None
    """What the last load read of it, and what waits. None before the first."""
    acknowledged: list[Issue]
    harvest_run_id: str
    """The stored harvest, of any group, that took the last look. Empty if something else took it."""

    @property
    def issues(self) -> list[Issue]:
        checks = (self.schema, self.quality, self.content, self.freshness)
        return [issue for check in checks if check for issue in check.issues]


class TableStatus(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    name: str
    layer: str
    group: str
    state: State
    reason: str
    """Whole sentences, which never quote the data."""
    cause: str = ""
    """An error's own words, which may quote the data."""
    held_by: HeldBy = ""
    fixes: list[Fix] = []
    loaded_at: datetime | None = None
    """When it last loaded, whatever has happened since. `row_count` is from that load."""
    row_count: int | None = None
    quality: Check | None = None
    """None if it has no rule."""


class GroupStatus(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    state: State
    reason: str
    contracts: list[str] = []
    """Record keys."""
    tables: dict[str, TableStatus] = {}
    """Those that it loads, by id, in load order. Empty if the group is BROKEN."""
    gate: Check = Check("NEVER RUN", "")
    """The verdict of this group's own gate."""
    quality: dict[Side, Check] = {}
    """Of this group's own rules, for each side that has some."""
    last_load: Load | None = None
    load: Check = Check("NEVER RUN", "")
    """How the last load went."""
    sources: list[SourceRead] = []
    """What was last read of each of its sources, and what that load left waiting."""
    catch_up: str = ""
    """If a wave should start now for READY tables, the id of the load that held them."""
    issues: list[Issue] = []
    """All that is open in its contracts, tables and models, the most severe first."""


class ProjectStatus(msgspec.Struct, frozen=True):
    project: str
    groups: dict[str, GroupStatus]
    contracts: dict[str, ContractStatus]
    """By record key, those that a group reads."""
    unreadable: str = ""
    """Why the history cannot be read. Everything then shows as if it had never run."""
    environment: str = ""

    @property
    def title(self) -> str:
        return f"{self.project} ({self.environment})" if self.environment else self.project

    def verdict(self, change: Change) -> str:
        """What a harvested change amounts to today: BLOCKING, WARNING, INFO, ACKNOWLEDGED or CLOSED.

        Empty for a contract that no group reads.
        """
        if (contract := self.contracts.get(change.subject_key)) is None:
            return ""
        kinds = _FINDING_KINDS.get(change.change_kind, (change.change_kind,))
        signature = "" if change.change_kind in ("ADDED", "REMOVED") else change.signature
        for issue in (*contract.schema.issues, *contract.acknowledged):
            if issue.kind in kinds and issue.column == (change.field_name or "") and signature in issue.id:
                return issue.label
        return "CLOSED"
