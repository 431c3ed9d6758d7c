"""A cursor on a table or query: whether it can be used, and its condition in each dialect."""

from datetime import datetime, timedelta

from hopcat_core.base.sql import literal
from hopcat_core.sources import cursor
from hopcat_core.sources.cursor import NUMBERS, is_moment
from hopcat_core.sources.database.selection import ALIAS, Selection
from hopcat_core.sources.kinds import Rows
from hopcat_core.sources.look import Copy, Look

_IN_UTC = ("postgresql", "mysql", "duckdb", "trino")
"""Dialects whose sessions take a TIMESTAMP literal as UTC, to the microsecond."""


def obstacle(selection: Selection) -> str:
    """Why the contract's cursor cannot be used. Empty if it can."""
    settings = selection.contract.deliveries
    if (place := selection.place(settings.cursor)) is None:
        return f"the cursor {settings.cursor} is not among the fields that are read"
    type_ = selection.columns[place].type
    if not (is_moment(type_) or type_.kind in NUMBERS):
        return f"the cursor {settings.cursor} is no date, timestamp or number"
    if settings.look_back and isinstance(settings.look_back, timedelta) != is_moment(type_):
        return f"the look-back does not suit the type of the cursor {settings.cursor}"
    return ""


def look(selection: Selection, copy: Copy | None) -> Look:
    """A look that follows the table's cursor field. The cursor must have no `obstacle`."""
    place = selection.place(selection.contract.deliveries.cursor)
    assert place is not None

    def rows(lowest: int | datetime | None) -> Rows:
        return selection.rows("" if lowest is None else _condition(selection, place, lowest))

    premises = selection.premises() | {"the row policies changed": sorted(selection.table.row_filters or ())}
    followed = cursor.Followed(
        selection.contract, selection.columns, selection.database.opened, premises, rows
    )
    return cursor.look(followed, copy)


def _condition(selection: Selection, place: int, lowest: int | datetime) -> str:
    """SQL for at least the rows from a value on. A row that has a key may have no value yet."""
    column, live = selection.columns[place], selection.live[place]
    dialect, sql = selection.database.connection.dialect, selection.database.quote(ALIAS, live.name)
    by_moment = isinstance(lowest, datetime)
    moment = lowest.replace(tzinfo=None) if isinstance(lowest, datetime) else datetime.min
    if not by_moment and live.type.kind in NUMBERS:
        condition = f"{sql} >= {lowest}"
    elif by_moment and dialect == "sqlite" and column.name not in selection.contract.formats:
        # A moment is text there, in any zone, or else a number, which sorts before all text.
        condition = f"({sql} >= '{(moment - timedelta(days=1)).date()}' OR {sql} < '')"
    elif not (by_moment and is_moment(live.type)):
        return ""  # only the contract knows how to read it
    elif dialect in _IN_UTC:
        condition = f"{sql} >= {literal(moment)}"
    else:
        early = moment - timedelta(days=1) if live.type.zoned else moment
        text = f"'{early.isoformat('T' if dialect == 'mssql' else ' ', 'seconds')}'"
        condition = f"{sql} >= {text if dialect == 'mssql' else f'TIMESTAMP {text}'}"
    if not selection.key_places:
        return condition
    if dialect == "mysql" and by_moment:
        condition += f" OR {sql} < '0001-01-01'"  # 0000-00-00
    return condition if live.nullable is False else f"{condition} OR {sql} IS NULL"
