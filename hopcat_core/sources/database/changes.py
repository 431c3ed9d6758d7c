"""Chooses how the changes of a table are found."""

from dataclasses import replace

from hopcat_core.sources.database import cursor, mysql, mysql_checksums, pg_key_ranges, postgresql
from hopcat_core.sources.database.selection import Selection
from hopcat_core.sources.look import Copy, Keys, Look, Parts, Whole
from hopcat_core.sources.position import Position, digests, resumed

_RESPELLED = "a foreign key is read in its parent's spelling"
_SPELLED_ONCE = ("integer", "uuid", "other")
"""Kinds whose values stay distinct as text."""


def look(selection: Selection, copy: Copy | None) -> Look:
    found = _look(selection, copy)
    is_keyed = found.method in ("row versions", "checksums") and not _flaw_of_key(selection)
    return replace(found, is_keyed=is_keyed, notes=selection.notes)


def _look(selection: Selection, copy: Copy | None) -> Look:
    database = selection.database
    if selection.contract.deliveries.cursor:
        why = cursor.obstacle(selection)
        return _full_read(selection, why) if why else cursor.look(selection, copy)
    if database.stamp and selection.contract.table.table and selection.table.is_stored:
        return _unless_unchanged(selection, copy)
    if not (isinstance(database, mysql.Dialect | postgresql.Dialect) and selection.contract.table.table):
        return _full_read(selection, "")
    if not selection.table.layout().primary_key:
        return _full_read(selection, "it has no primary key")
    if isinstance(database, mysql.Dialect):
        return mysql_checksums.look(database, selection, copy)
    why = _obstacle_to_row_versions(selection)
    return _full_read(selection, why) if why else _row_versions(database, selection, copy)


def _full_read(selection: Selection, why: str) -> Look:
    return Look("full read", Whole(), selection.rows(), lambda: "", why)


class _Stamp(Position, frozen=True, tag="stamp"):
    stamp: str


def _unless_unchanged(selection: Selection, copy: Copy | None) -> Look:
    """A look at a table in a database file: it is read whole, or not at all if the file is unchanged."""
    now = _Stamp(digests(selection.premises()), selection.database.stamp)
    before, why = resumed(_Stamp, (copy.position or None) if copy else None, now.premises)
    if before == now:
        return Look("snapshot", Parts(()), None, now.text)
    return Look("full read", Whole(), selection.rows(), now.text, why)


def _flaw_of_key(selection: Selection) -> str:
    """Why two rows could share the contract's key as it is read. Empty if they cannot."""
    key, enforced = selection.only(selection.key_places), selection.table.primary_key
    if not enforced or {column.name for column in key.live} != set(enforced):
        return "the contract's key is not the table's primary key"
    for own, found in zip(key.columns, key.live, strict=True):
        is_spelled = found.type.kind in _SPELLED_ONCE and own.type.kind == "text"
        if own.type.kind != found.type.kind and not is_spelled:
            return f"the key {own.name} is converted"
    if key.values != list(map(selection.database.expression, key.live)):
        return _RESPELLED
    return ""


def _obstacle_to_row_versions(selection: Selection) -> str:
    """Each row must have a key of its own in the warehouse, and values that depend on that row alone."""
    if flaw := _flaw_of_key(selection):
        return flaw
    if selection.table.row_filters is not None:
        return "row security applies"
    return _RESPELLED if selection.parents else ""


def _row_versions(database: postgresql.Dialect, selection: Selection, copy: Copy | None) -> Look:
    with database.explained(selection.contract.name):
        found = database.changes(selection.name, copy.position if copy else None, selection.premises())
    if not found.position:
        return _full_read(selection, found.why)
    if found.condition is None or 0 < (found.changed or 0) == found.total:
        return Look("row versions", Whole(), selection.rows(), lambda: found.position, found.why)
    rows = selection.rows(found.condition) if found.changed else None
    scope = Keys(
        found.total,
        every_key=lambda: selection.keys(database.slices(selection.name)),
        ranges=lambda: pg_key_ranges.key_ranges(database, selection),
    )
    return Look("row versions", scope, rows, lambda: found.position)
