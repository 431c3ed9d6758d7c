"""What an update would do, as data. It is a wave that stops short of writing, with the same guards."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal

import msgspec

from hopcat_core.base.report import Report, Section
from hopcat_core.base.text import counted
from hopcat_core.gate import GateOptions
from hopcat_core.models import ModelSet, Table
from hopcat_core.ops import Ops
from hopcat_core.warehouse import opening_home
from hopcat_core.warehouse.plan.steps import STEP_NAMES, AddColumn, Create, DefineView, LoadRows, Step, Widen
from hopcat_core.wave import Checked, Event, Finished, TableDone, UpdateOptions, Wave


class PlannedStep(msgspec.Struct, frozen=True, omit_defaults=True):
    step: str
    """create, add_column, widen, convert, define_view, rebuild, grant, revoke, index, drop_index, comment,
    load, skip or refuse."""
    words: str
    column: str = ""

    @classmethod
    def of(cls, step: Step) -> "PlannedStep":
        return cls(
            STEP_NAMES[type(step)], str(step), step.column if isinstance(step, AddColumn | Widen) else ""
        )


class PlannedTable(msgspec.Struct, frozen=True):
    table: str
    """Its id."""
    name: str
    layer: str
    status: str
    """PLANNED, or what would stop it: HELD, SKIPPED or FAILED."""
    steps: list[PlannedStep]
    reaches: list[str]
    """The tables that are made from it, if it changes or is refused."""
    message: str
    rows: dict[str, int] | None
    """How many it would get added, changed, removed and quarantined. None where they were not counted."""
    sql: list[str]

    @property
    def changes(self) -> list[PlannedStep]:
        return [step for step in self.steps if step.step not in ("load", "skip", "refuse")]


class Plan(msgspec.Struct, frozen=True):
    group: str
    environment: str
    passed: bool
    """False when `update` would fail."""
    reasons: list[str]
    """Why, each cause once."""
    warnings: list[str]
    """Those of the model check."""
    tables: list[PlannedTable]

    @classmethod
    def of(cls, models: ModelSet, events: Sequence[Event], *, rows: bool = False) -> "Plan":
        """From the events of a dry run."""
        finished = events[-1]
        assert isinstance(finished, Finished)
        problems = (problem for event in events if isinstance(event, Checked) for problem in event.problems)
        warnings = [f"{p.table or p.model}: {p.message}" for p in problems if p.severity == "warning"]
        children: dict[str, list[Table]] = {}
        for table in models.tables:
            for parent in models.upstream(table):
                children.setdefault(parent.id, []).append(table)
        tables = [_planned(done, children, rows) for done in finished.tables]
        return cls(
            models.name, models.project.environment.name, finished.passed, finished.reasons, warnings, tables
        )

    @property
    def subject(self) -> str:
        return f"{self.group} in {self.environment}" if self.environment else self.group

    @property
    def summary(self) -> str:
        changing = sum(bool(table.changes) for table in self.tables)
        stopped = sum(table.status != "PLANNED" for table in self.tables)
        total = counted(len(self.tables), "table")
        if not self.passed:
            return f"An update of {self.subject} would fail: {stopped:,} of {total} would not load."
        if changing:
            return f"An update of {self.subject} would change {changing:,} of its {total}."
        if any(table.rows is not None for table in self.tables):
            return (
                f"No definition changes: an update of {self.subject} would load its {total}. "
                "Rows are counted for the Raw Data Vault only."
            )
        return f"Nothing to change: an update of {self.subject} would load its {total} as they are defined."

    def sections(self) -> list[Section]:
        """Those that have something to say."""
        changes = [
            (table.name, "; ".join(step.words for step in table.changes), ", ".join(table.reaches))
            for table in self.tables
            if table.changes
        ]
        stopped: dict[str, list[str]] = {}
        for table in self.tables:
            if table.status != "PLANNED":
                stopped.setdefault(table.status, []).append(table.name)
        rows = [
            (table.name, *table.rows.values())
            for table in self.tables
            if table.rows and any(table.rows.values())
        ]
        sql = (
            f"-- {table.name}\n" + "".join(f"{text};\n" for text in table.sql)
            for table in self.tables
            if table.sql
        )
        found = [
            Section(
                "Why it would fail",
                headers=("Cause, and the way out",),
                rows=[(reason,) for reason in self.reasons],
            ),
            Section(
                "Would not load",
                headers=("Status", "Tables"),
                rows=[(s, ", ".join(n)) for s, n in stopped.items()],
            ),
            Section("Changes", headers=("Table", "Steps", "Reaches"), rows=changes),
            Section("Rows", headers=("Table", "Added", "Changed", "Removed", "Quarantined"), rows=rows),
            Section("Warnings", headers=("Warning",), rows=[(warning,) for warning in self.warnings]),
            Section("SQL", code="\n".join(sql)),
        ]
        return [section for section in found if section.rows or section.code]

    def report(self) -> Report:
        return Report(f"Plan for {self.subject}", [Section(text=self.summary), *self.sections()])


def _planned(done: TableDone, children: dict[str, list[Table]], rows: bool) -> PlannedTable:
    table, result = done.table, done.result
    is_new = any(isinstance(step, Create) or step == DefineView(is_new=True) for step in done.steps)
    is_quiet = result.status in ("HELD", "SKIPPED") or all(isinstance(step, LoadRows) for step in done.steps)
    counts = {
        name: getattr(result, f"rows_{name}") for name in ("added", "changed", "removed", "quarantined")
    }
    return PlannedTable(
        table.id,
        table.name,
        table.layer,
        result.status,
        list(map(PlannedStep.of, done.steps)),
        [] if is_new or is_quiet else _below(table, children),
        result.message,
        counts if rows and done.ok and table.layer == "dv" else None,
        done.sql,
    )


def _below(table: Table, children: dict[str, list[Table]]) -> list[str]:
    """Nearest first."""
    found, waiting = dict[str, str](), [table]
    for parent in waiting:
        new: Iterable[Table] = [child for child in children.get(parent.id, ()) if child.id not in found]
        found |= {child.id: child.name for child in new}
        waiting += new
    return list(found.values())


def plan(
    models: ModelSet,
    options: UpdateOptions | None = None,
    *,
    sql: bool = False,
    rows: bool = False,
    gate_options: GateOptions | None = None,
    ops: Ops | None = None,
) -> Plan:
    """What an update with these options would do. It writes nothing, and needs only read access.

    `sql` adds the statements. `rows` reads the sources, and counts what each vault table would gain or lose.
    """
    preview: list[Literal["sql", "rows"]] = ["sql"] if sql else []
    preview += ["rows"] if rows else []
    options = replace(options or UpdateOptions(), dry_run=True, preview=tuple(preview))
    with opening_home(models) as home:
        events = list(Wave(models, options, gate_options or GateOptions(), ops, home=home).update())
    return Plan.of(models, events, rows=rows)
