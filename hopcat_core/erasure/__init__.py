"""Removes the personal values of some keys from every table of every group, and from every copy hopcat keeps.

keys          finds the hash keys
places        lists the tables that may hold such values; `personal/ways.py` says how their rows are found
records       takes the values out of history, reports, logs and data sets
blanking      sets them to NULL, in one transaction for each warehouse, with `bookkeeping`
unreached     says what is left

That transaction also adds the keys to `hopcat_erased`, which every later load heeds. The engine then purges
the old rows from its storage. Each step can be repeated, so an erasure that was stopped is run again.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from hopcat_core import personal
from hopcat_core.base.errors import HopcatError, ProjectError, unknown
from hopcat_core.base.layout import by_name
from hopcat_core.base.text import counted, first_few
from hopcat_core.erasure.blanking import Blanking, Seen, staged_texts
from hopcat_core.erasure.bookkeeping import Bookkeeping
from hopcat_core.erasure.keys import erased_keys
from hopcat_core.erasure.places import Places
from hopcat_core.erasure.records import Records
from hopcat_core.erasure.unreached import (
    changing_hands,
    emptied_measures,
    fields_of,
    in_keyless_rows,
    refused_from_now,
    stale_tables,
    unreached,
)
from hopcat_core.models import Table
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.ops import Ops, erasures, given_or_open
from hopcat_core.ops.erasures import ErasedKey
from hopcat_core.personal.owners import Owners
from hopcat_core.personal.ways import Ways
from hopcat_core.project import Project
from hopcat_core.project.connections import FILE_DIALECTS
from hopcat_core.warehouse.deliveries.erased import Finder, keep_erased
from hopcat_core.warehouse.sessions import Home, open_homes

__all__ = ["ErasedRows", "Erasure", "erase", "foresee_erasure"]


class ErasedRows(msgspec.Struct, frozen=True):
    place: str
    """A table's name, or what hopcat keeps there."""
    rows: int


class Erasure(msgspec.Struct, frozen=True):
    """The outcome of an erasure. It holds no key and no value."""

    hub: str
    environment: str
    key_count: int
    fields: list[str]
    """The personal fields of the sources, as `source.field`."""
    places: list[ErasedRows]
    """Those that had such values."""
    unreached: list[str]
    """In words, where the values may still be."""
    warnings: list[str]
    """In words, what goes with them."""
    done: bool

    @property
    def summary(self) -> str:
        where = f" in {self.environment}" if self.environment else ""
        what = f"{first_few(self.fields, 8)} of {counted(self.key_count, 'key')} of {self.hub}{where}"
        rows = counted(sum(place.rows for place in self.places), "row")
        return f"Erased {what}, in {rows}." if self.done else f"This erases {what}, in {rows}, for good."


def foresee_erasure(project: Project, hub: str, keys: Sequence[str]) -> Erasure:
    """What `erase` would do. It raises if that would be refused, and changes no table."""
    return _erase(project, hub, keys, None, write=False)


def erase(project: Project, hub: str, keys: Sequence[str], *, ops: Ops | None = None) -> Erasure:
    """Erase the personal values of these keys, each written as the hub has it. No undo takes that back."""
    return _erase(project, hub, keys, ops, write=True)


def _erase(project: Project, name: str, texts: Sequence[str], ops: Ops | None, *, write: bool) -> Erasure:
    marks = personal.project_marks(project)
    for models in marks.groups:
        personal.watch(models)
    ways = Ways(Owners(marks))
    hub = _hub(ways.owners.hubs, name)
    fields = fields_of(ways.owners, hub)
    if not texts:
        raise ProjectError(f"Name the keys of {hub.name} to erase.")
    tables = [table for table in marks.tables.values() if table.managed]
    with (
        open_homes(marks.groups[0], [*tables, hub], write=True) as homes,
        given_or_open(ops, project) as history,
    ):
        first = homes[hub.id]
        keys = erased_keys(Finder(first.engine, first.states, ways, str), hub, texts)
        blankings = [
            _blanking(home, ways, hub, keys, [table for table in tables if homes[table.id] is home])
            for home in dict.fromkeys(homes.values())
        ]
        values = _values(blankings)
        targets = [target for blanking in blankings for target in blanking.targets]
        left = list(unreached(ways, hub, fields, targets))
        records = Records(project, {seen.text for seen in values}, _own_texts(values))
        if write:  # first, since the values cannot be found again afterwards
            records.clean_history(history)
            records.clean_data_sets()
            if files := records.clean_files(set(_databases(project))):
                named = [project.portable(path).removeprefix("${PROJECT_HOME}/") for path in files]
                left.append(
                    f"Files that have one of the values, and are yours to change: {first_few(named, 10)}."
                )
        counts, stale = Counter[str](), stale_tables(ways, fields, targets)
        for blanking in blankings:
            blanking.prepare(values)
        left += in_keyless_rows(blankings)
        warnings = [*changing_hands(blankings), *refused_from_now(ways, hub)]
        for blanking in blankings:
            counts += _carried_out(blanking, keys, records, stale) if write else _counted(blanking)
        if write:
            erasures.record(history, keys)
    named = [f"{marks.contracts[ref.node].name}.{ref.column}" for ref in fields if not ways.owners.stays(ref)]
    warnings += emptied_measures(ways, targets, counts)
    places = [ErasedRows(label, rows) for label, rows in counts.items()]
    return Erasure(hub.name, project.environment.name, len(keys), named, places, left, warnings, done=write)


def _hub(hubs: Mapping[str, Hub], name: str) -> Hub:
    names = [(own, hub) for hub in hubs.values() for own in (hub.id, hub.name)]
    if (hub := by_name(name, names)) is None:
        raise ProjectError(unknown("hub", name, (hub.name for hub in hubs.values())))
    if len(namesakes := sorted({other.id for own, other in names if own == name})) > 1 and name not in hubs:
        raise ProjectError(f"Several hubs are named {name}. Name one of {', '.join(namesakes)}.")
    return hubs.get(name, hub)


def _blanking(home: Home, ways: Ways, hub: Hub, keys: Sequence[ErasedKey], tables: list[Table]) -> Blanking:
    chosen = staged_texts(
        home.engine, ["hash_key", "plain_key"], [(key.hash_key, key.plain_key) for key in keys]
    )
    finder = Finder(home.engine, home.states, ways, lambda _: chosen)
    return Blanking(finder, hub, Places(finder, tables).all())


def _values(blankings: Sequence[Blanking]) -> dict[Seen, bool]:
    """All personal values that the erased keys have, each with whether only they have it."""
    theirs = sum((blanking.values() for blanking in blankings), Counter[Seen]())
    anyones = sum((blanking.occurrences(theirs) for blanking in blankings if theirs), Counter[Seen]())
    return {seen: anyones[seen] <= count for seen, count in theirs.items()}


def _own_texts(values: Mapping[Seen, bool]) -> set[str]:
    return {seen.text for seen in values} - {seen.text for seen, is_own in values.items() if not is_own}


def _counted(blanking: Blanking) -> Counter[str]:
    with blanking.engine.transaction():
        return blanking.run(write=False)


def _carried_out(
    blanking: Blanking, keys: Sequence[ErasedKey], records: Records, stale: Sequence[Table]
) -> Counter[str]:
    engine = blanking.engine
    changing = list(dict.fromkeys(target.place.name for target in blanking.targets))
    bookkeeping = Bookkeeping(blanking.finder, changing)
    with engine.transaction():
        counts = blanking.run(write=True)
        keep_erased(engine, keys)
        bookkeeping.rewrite(
            records.without_values, (engine.table(table.target.schema, table.physical) for table in stale)
        )
    engine.purge(changing)
    bookkeeping.vouch()
    return counts


def _databases(project: Project) -> Iterator[Path]:
    """The files of the warehouses, which are purged, and of the sources, which are named anyway."""
    for name in (*project.config.connections, "warehouse"):
        with suppress(HopcatError):
            if (connection := project.connection(name)).dialect in FILE_DIALECTS:
                yield from (Path(f"{connection.database}{suffix}") for suffix in ("", ".wal", "-wal"))
