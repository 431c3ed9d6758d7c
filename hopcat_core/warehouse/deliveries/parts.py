"""Sources that come in parts: each file under `files: each`, or each value of the `as_of` field.

A table records the name and digest of every part that it has taken in, so none is taken twice. A dated part
that comes late is put in its place: the table goes back to its moment, and takes the later parts in again.

    taken in             comes       turns
    31 Jan, 31 Mar       28 Feb      28 Feb (after going back to it), 31 Mar
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from hopcat_core.base import types
from hopcat_core.base.errors import LoadError, SourceError
from hopcat_core.base.text import first_few
from hopcat_core.catalog import Contract
from hopcat_core.models import Table
from hopcat_core.models.kinds.fact import Fact
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.kinds.link import Link
from hopcat_core.models.kinds.reference import Reference
from hopcat_core.models.vault import VaultTable
from hopcat_core.sources.earlier import name_order
from hopcat_core.sources.look import PART, FileSeen
from hopcat_core.warehouse.deliveries.copies import CopyRows, there_at
from hopcat_core.warehouse.deliveries.inbox import Source
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal.inbox import Delivery, Inbox, Part
from hopcat_core.warehouse.journal.state import State
from hopcat_core.warehouse.plan.ddl import name_of
from hopcat_core.warehouse.sql.values import convert

MOST_MOMENTS = 20_000

Taking = Literal["all", "last", "one by one", "together"]
"""How a table takes a source's parts: all or the last of those that are there; or the new ones, each in a
turn of its own or together."""


def by_file(contract: Contract) -> bool:
    return contract.files.mode == "each"


def is_dated(contract: Contract) -> bool:
    return bool(contract.deliveries.as_of_field or contract.deliveries.as_of_pattern)


def comes_in_parts(contract: Contract) -> bool:
    return by_file(contract) or is_dated(contract)


def taking(table: Table, contract: Contract) -> Taking:
    if table.mirrors:
        return "last" if contract.is_snapshot else "all"
    is_plain = all(query.is_whole_contract for query in table.queries) or table.only_new
    if isinstance(table, Reference) or (isinstance(table, Fact) and table.mode is None):
        return "all"
    if is_dated(contract) or restates(table, contract):
        return "one by one"
    if not is_plain:
        return "all"
    can_order = isinstance(table, VaultTable) or _appends(table)
    return "together" if can_order and not contract.is_snapshot else "one by one"


def takes_by_part(table: Table, contract: Contract) -> bool:
    """Whether the table takes in each part once, and keeps a record of those that it has."""
    return taking(table, contract) not in ("all", "last")


def last_of(some: Mapping[str, Part] | None) -> dict[str, Part]:
    return dict(list((some or {}).items())[-1:])


def restates(table: Table, contract: Contract) -> bool:
    """Whether the table keeps rows that each snapshot gives again, and so must compare them."""
    return contract.is_snapshot and _appends(table)


def only_last_shows(table: Table, contract: Contract) -> bool:
    """Whether, of all parts at once, only the last can be compared with the table's present state."""
    if taking(table, contract) != "one by one" or _appends(table):
        return False
    if not isinstance(table, VaultTable):
        return True
    return bool(contract.deliveries.as_of_field) or (contract.is_snapshot and is_dated(contract))


def _appends(table: Table) -> bool:
    return table.mode == "append" if isinstance(table, Fact) else bool(table.only_new)


def _minds_order(table: Table) -> bool:
    return not (isinstance(table, Hub | Link) or _appends(table))


# The parts of a delivery


def have_changed(source: Source, files: Mapping[str, FileSeen]) -> bool:
    """Whether files have come or gone that changed no row, as an empty one does."""
    latest, contract = source.inbox.latest, source.contract
    assert latest is not None
    if comes_in_parts(contract) != (latest.parts is not None):
        return True
    if by_file(contract) and not contract.deliveries.as_of_field:
        return _of_files(files) != latest.parts
    return _latest_file(contract, files) != latest.latest_file


def describe(source: Source, delivery: Delivery, files: Mapping[str, FileSeen], rows: str) -> None:
    """Give a new delivery its parts. `rows` is the relation of all its rows."""
    contract = source.contract
    delivery.latest_file = _latest_file(contract, files)
    if contract.deliveries.as_of_field:
        delivery.parts = _of_values(source.engine, contract, source.rows(delivery), rows)
    elif by_file(contract):
        delivery.parts = _of_files(files)


def _latest_file(contract: Contract, files: Mapping[str, FileSeen]) -> str:
    only_latest = contract.files.mode == "latest"
    return next(iter(files), "") if only_latest else ""


def _of_files(files: Mapping[str, FileSeen]) -> dict[str, Part]:
    found = {name: Part(file.part, file.digest, file.moment) for name, file in files.items()}
    return dict(sorted(found.items(), key=lambda pair: order(pair[0], pair[1].moment)))


def _as_of(engine: Engine, contract: Contract, copy: CopyRows) -> tuple[str, bool]:
    """SQL for a row's moment, and whether that is in UTC."""
    name, field = contract.name, contract.deliveries.as_of_field
    own = contract.layout.column(field)
    column = own and copy.column_for(own)
    if not column or (value := copy.value(column)).type.kind not in ("date", "timestamp"):
        raise SourceError(
            f"{name} takes its moments from {field}, which cannot be read as a date or timestamp."
        )
    return convert(engine, value._replace(sql=column), types.TIMESTAMP)[0], value.type.zoned


def digests_by_moment(engine: Engine, contract: Contract, inbox: Inbox, delivery: Delivery) -> dict[str, str]:
    """The digests that the parts of a stored delivery would get now, where a field dates them."""
    copy = CopyRows(inbox.copy_of(delivery), engine.table("", delivery.copy))
    found = _of_values(engine, contract, copy, copy.where(there_at(delivery.number)))
    return {name: part.digest for name, part in found.items()}


def _of_values(engine: Engine, contract: Contract, copy: CopyRows, rows: str) -> dict[str, Part]:
    name, field = contract.name, contract.deliveries.as_of_field
    moment, zoned = _as_of(engine, contract, copy)
    row_hash = engine.row_hash([(column, kept.type) for column, kept in copy.fields.items()])
    found = engine.rows(
        f"""SELECT moment, count(*), sum(row_hash)
        FROM (SELECT {moment} AS moment, {row_hash} AS row_hash FROM {rows} AS s WHERE {copy.is_good}) AS r
        GROUP BY moment ORDER BY moment LIMIT {MOST_MOMENTS + 1}"""
    )
    if any(value is None for value, _, _ in found):
        raise SourceError(f"{name} takes its moments from {field}, which is NULL in some rows.")
    if len(found) > MOST_MOMENTS:
        raise SourceError(
            f"{name}.{field} has more than {MOST_MOMENTS:,} values, and each would be a delivery. For "
            "the time of a row's change, unset `--as-of` and name the field in the satellite's `order_by`."
        )
    return {
        str(value): Part(0, f"{count}:{checksum}", value.replace(tzinfo=UTC) if zoned else value)
        for value, count, checksum in found
    }


def condition(engine: Engine, source: Source, copy: CopyRows, some: Mapping[str, Part]) -> str:
    """The condition that a row of the copy is in one of these parts."""
    if not some:
        return engine.false
    if not source.contract.deliveries.as_of_field:
        return f"{PART} IN ({', '.join(str(part.number) for part in some.values())})"
    moments = (engine.literal(datetime.fromisoformat(name)) for name in some)
    return f"{_as_of(engine, source.contract, copy)[0]} IN ({', '.join(moments)})"


def order(name: str, moment: datetime | None) -> tuple[datetime, tuple[str, str]]:
    return (moment or datetime.min).replace(tzinfo=None), name_order(name)


# The parts that a table has taken in


class Taken:
    """The parts of a source that a table has taken in, as its state records them.

    A table with several sources has each name after its contract's key.
    """

    def __init__(self, table: Table, contract: Contract, state: State) -> None:
        self._state, self._prefix = state, f"{contract.key}\n" if len(table.sources) > 1 else ""

    @property
    def digests(self) -> dict[str, str]:
        own = (pair for pair in self._state.deliveries.items() if pair[0].startswith(self._prefix))
        return {name.removeprefix(self._prefix): digest for name, digest in own}

    def moment(self, name: str) -> datetime | None:
        return self._state.moments.get(self._prefix + name)

    def add(self, some: Mapping[str, Part], load_date: datetime) -> None:
        for name, part in some.items():
            self._state.deliveries[self._prefix + name] = part.digest
            self._state.moments[self._prefix + name] = part.moment or load_date

    def from_(self, name: str, part: Part) -> list[str]:
        """The names of those that do not come before this part."""
        first = order(name, part.moment)
        return [own for own in self.digests if order(own, self.moment(own) or datetime.max) >= first]

    def forget(self, names: Iterable[str]) -> None:
        for name in names:
            del self._state.deliveries[self._prefix + name]
            self._state.moments.pop(self._prefix + name, None)


@dataclass(frozen=True)
class Due:
    """A part that a table has yet to take in."""

    name: str
    part: Part
    delivery: Delivery
    """The last that had it."""
    came: Delivery | None
    """The first that waits for the table and had it; None if none does."""


def due_parts(source: Source, table: Table, taken: Mapping[str, str]) -> list[Due]:
    """The parts that a table has yet to take in, in order.

    Of a file that was replaced while it waited, only the last content counts.
    """
    waiting, found = source.due(table), dict[str, Due]()
    latest = [delivery for delivery in source.inbox.deliveries[-1:] if delivery not in waiting]
    for delivery in (*waiting, *latest):
        for name, part in (delivery.parts or {}).items():
            known = (taken.get(name), source.inbox.discarded.get(name))
            if part.digest in known or _has_only_shrunk(source.contract, part, taken.get(name)):
                found.pop(name, None)
            elif name in found and found[name].part == part:
                found[name] = Due(name, part, delivery, found[name].came)
            else:
                found[name] = Due(name, part, delivery, None if delivery in latest else delivery)
    return sorted(found.values(), key=lambda due: order(due.name, due.part.moment))


def _has_only_shrunk(contract: Contract, part: Part, before: str | None) -> bool:
    """Changes that were delivered under a value of the field stay true when their rows move on."""
    if contract.is_snapshot or not contract.deliveries.as_of_field or not before or ":" not in before:
        return False
    return int(part.digest.partition(":")[0]) < int(before.partition(":")[0])


def first_waiting(source: Source) -> dict[str, str]:
    """Name and digest of the first part that waits for any table, and of those that go together with it."""
    firsts = []
    for table in source.readers if comes_in_parts(source.contract) else ():
        how = taking(table, source.contract)
        taken = Taken(table, source.contract, source.states.peek(name_of(source.engine, table))).digests
        if how not in ("all", "last") and (due := due_parts(source, table, taken)):
            firsts.append([one for one in due if one.came is due[0].came] if how == "together" else due[:1])
    first = min(firsts, key=lambda due: order(due[0].name, due[0].part.moment), default=[])
    return {one.name: one.part.digest for one in first}


def in_order(source: Source, table: Table, taken: Taken, due: Sequence[Due]) -> tuple[list[Due], bool]:
    """The parts to take in, and whether the table must first go back to the earliest. Raises if it cannot."""
    if not (due and _minds_order(table)):
        return list(due), False
    latest, contract, digests = source.inbox.latest, source.contract, taken.digests
    assert latest is not None
    there, first, coming = latest.parts or {}, due[0], {one.name for one in due}
    if not is_dated(contract):
        return _in_name_order(source, table, digests, due), False
    later = taken.from_(first.name, first.part)
    adds_to_it = contract.deliveries.as_of_field and not contract.is_snapshot
    if not later or (adds_to_it and later == [first.name]):
        return list(due), False
    same = [name for name in later if name in there and there[name].digest == digests[name]]
    lost = [name for name in later if name not in same and (adds_to_it or name not in coming)]
    if lost:
        raise LoadError(
            f"{contract.name}: {first.name} has come late. To put it in its place, the later deliveries "
            f"must be loaded again, and the source no longer has {first_few(lost, 3)} as loaded. Put those "
            f"back, or go on without it: `--discard {contract.name}`."
        )
    again = [Due(name, there[name], latest, None) for name in same if name not in source.inbox.discarded]
    return sorted((*due, *again), key=lambda one: order(one.name, one.part.moment)), True


def _in_name_order(source: Source, table: Table, taken: Mapping[str, str], due: Sequence[Due]) -> list[Due]:
    """A late file is refused, unless it has been renamed since it came."""
    assert source.inbox.latest is not None
    there, coming = source.inbox.latest.parts or {}, {one.name for one in due}
    newest = max((name for name in taken if name not in coming), key=name_order, default="")
    late = [one for one in due if newest and name_order(one.name) < name_order(newest)]
    in_time = [one for one in due if one not in late]
    for one in late:
        if one.name in there or all(other.part.digest != one.part.digest for other in in_time):
            gone = [name for name in taken if name not in there]
            raise _undated_and_late(source, table, one.name, newest, gone)
    return in_time


def _undated_and_late(source: Source, table: Table, late: str, later: str, gone: Sequence[str]) -> LoadError:
    emptying = f"DELETE FROM {name_of(source.engine, table)}"
    again = f"empty the table with `{emptying}`: the next load takes in all files, in order"
    if gone:
        again = f"put back {first_few(gone, 3)}, and {again}"
    return LoadError(
        f"{source.contract.name}: {late} is new or has changed, but comes before {later}, which is "
        f"already loaded. To go on without it, add `--discard {source.contract.name}`. To have it in the "
        f"history, undo the loads back to that of {later}, and load again. If they are too old to undo, "
        f"{again}, and dates them all at that load. Rename it only if it really is the newest. Where the "
        "files' names hold their dates, `hopcat catalog set --as-of` puts each in its place."
    )
