"""What can happen in a history. Each step does the same thing to the real project and to the plain model.

A step must make sense after any other, since `shrink.py` leaves steps out.
"""

from dataclasses import dataclass, replace
from datetime import datetime

from histories.checks import check_plan, check_same_rows
from histories.plain.table import Disagreement
from histories.sources import COLUMNS


@dataclass(frozen=True)
class Deliver:
    source: str
    rows: list[dict]
    dated: datetime
    """In a folder, the moment in the name of the new file."""

    def __str__(self):
        rows = [
            ", ".join(str(v) if isinstance(v, datetime) else repr(v) for v in r.values()) for r in self.rows
        ]
        return "\n    ".join(
            [
                f"{self.source}({', '.join(COLUMNS[self.source])}) as of {self.dated} holds",
                *(rows or ["no rows"]),
            ]
        )

    def run(self, real, plain):
        source = plain.sources[self.source]
        file = f"{self.source}_{self.dated:%Y%m%d%H%M}.csv" if source.file_by_file else f"{self.source}.csv"
        real.fill(self.source, self.rows, file)
        plain.up_to_date = False
        plain.sources.rows[self.source] = source.as_read(self.rows)
        plain.sources.files[self.source][file] = self.dated, self.rows


@dataclass(frozen=True)
class Load:
    moment: datetime
    command: str = "update"
    only: tuple[str, ...] = ()
    confirm: tuple[str, ...] = ()
    discard: tuple[str, ...] = ()
    planned: bool = False
    full_read: bool = False
    """The plain model does not know of it, since it must make no difference."""

    def __str__(self):
        options = [*(f"--table {name}" for name in self.only), *(f"--confirm {s}" for s in self.confirm)]
        options += [*(f"--discard {s}" for s in self.discard), *(["--full-read"] if self.full_read else [])]
        command = " ".join([f"hopcat {self.command} --load-date '{self.moment}'", *options])
        return f"hopcat plan; {command}" if self.planned else command

    def run(self, real, plain):
        only = tuple(name for name in self.only if name in plain.tables) if plain.all_made() else ()
        load = replace(self, only=only)
        plan, columns = (real.plan(load), real.columns()) if self.planned else (None, None)
        before = real.stored, plain.state()
        load_id, results = real.load(load)
        real.loads.append(Done(load, load_id, *before))
        plain.load(load, results, real.stored)
        if plan:
            check_plan(plan, results, plain, columns, real.columns())


@dataclass(frozen=True)
class Done:
    """A load that can be undone, with the real rows and the plain model's state before it."""

    load: Load
    load_id: str
    stored: dict
    state: tuple


@dataclass(frozen=True)
class Undo:
    loads: int
    again: bool = False
    """Only straight after a load: it is run again, and must give the rows that it gave."""

    def __str__(self):
        return f"hopcat undo, of {self.loads} load(s)" + ("; the load is run again" if self.again else "")

    def run(self, real, plain):
        kept, undone = real.loads[: -self.loads], real.loads[-self.loads :]
        only_the_latest = len(undone) == 1 and plain.up_to_date
        if not (kept or only_the_latest) or not undone:
            return
        loaded, repeatable = real.stored, self.again and plain.up_to_date
        real.undo(kept[-1].load_id if kept else "")
        real.loads = kept
        plain.restore(undone[0].state)
        plain.up_to_date, plain.doubted = False, []
        check_same_rows("undo", undone[0].stored, real.stored)
        if repeatable:
            undone[0].load.run(real, plain)
            check_same_rows("loading again", loaded, real.stored)


@dataclass(frozen=True)
class Confirm:
    moment: datetime

    def __str__(self):
        return (
            f"if the content gate held a source: hopcat update --load-date '{self.moment}' --confirm SOURCE"
        )

    def run(self, real, plain):
        if plain.doubted:
            Load(self.moment, confirm=tuple(plain.doubted)).run(real, plain)


@dataclass(frozen=True)
class Discard:
    moment: datetime
    source: str

    def __str__(self):
        return f"if a delivery waits: hopcat update --load-date '{self.moment}' --discard {self.source}"

    def run(self, real, plain):
        if plain.waiting(self.source):
            Load(self.moment, discard=(self.source,)).run(real, plain)


@dataclass(frozen=True)
class Verify:
    def __str__(self):
        return "hopcat verify, with --sources if the last step loaded every table"

    def run(self, real, plain):
        findings = [] if plain.damaged else real.verify(sources=plain.up_to_date)
        findings = [
            f for f in findings if f.check != "orphan" or not plain.has_orphans(f.table.split(".")[-1])
        ]
        if_behind = {"wrong pointer": "pit", "stale version": "history"}
        findings = [
            f for f in findings if not (f.check in if_behind and plain.tables[if_behind[f.check]].is_behind())
        ]
        if findings:
            raise Disagreement("\n  ".join([f"verify finds: {findings[0].check}", *map(str, findings)]))


@dataclass(frozen=True)
class Edit:
    table: str
    settings: dict

    def __str__(self):
        return f"{self.table} becomes {self.settings}"

    def run(self, real, plain):
        if self.table in real.tables:
            real.write_models(real.tables | {self.table: self.settings})
            plain.define(real.tables)


@dataclass(frozen=True)
class DeleteDay:
    source: str
    moment: datetime

    def __str__(self):
        return f"the rows from {self.moment} on are deleted by hand from the satellites of {self.source}"

    def run(self, real, plain):
        for satellite in plain.satellites_of(self.source):
            if satellite.forget(self.moment):
                real.delete_rows(satellite.name, self.moment, "load_end_date" in satellite.columns)
                plain.damaged, plain.up_to_date, real.loads = True, False, []


@dataclass(frozen=True)
class RenameColumn:
    """Breaking drift. A second time, the column gets its name back."""

    source: str
    field: str

    def __str__(self):
        return f"the column of {self.source}.{self.field} is renamed"

    def run(self, real, plain):
        real.alter(self.source, f"renamed {self.field}")
        plain.sources.renamed ^= {(self.source, self.field)}
        plain.sources.layouts[self.source] += 1
        plain.up_to_date = False


@dataclass(frozen=True)
class HarmlessDrift:
    source: str
    change: str

    def __str__(self):
        return f"{self.source} is {self.change}"

    def run(self, real, plain):
        if self.change not in real.changes[self.source]:
            real.alter(self.source, self.change)
            plain.sources.layouts[self.source] += 1


@dataclass(frozen=True)
class Accept:
    def __str__(self):
        return "hopcat harvest && hopcat apply --fields, with --rename for each renamed column"

    def run(self, real, plain):
        accepted = {
            (source, field) for source, field in plain.sources.broken if source in plain.read_sources()
        }
        real.accept(accepted)
        plain.sources.accept(accepted)
