"""The numbered migrations of hopcat's own tables in a warehouse. Format n is the result of the first n."""

import re
from collections.abc import Callable

from hopcat_core.base.errors import HopcatError
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal.entries import has_journal, journal_tables
from hopcat_core.warehouse.journal.state import STATE_TABLE, States


def _state(engine: Engine, _: States) -> None:
    ledger = engine.ledger
    name = ledger.table("", STATE_TABLE)
    ledger.quietly(f"CREATE TABLE {name} (table_name VARCHAR, state VARCHAR, token VARCHAR)")


def _journal(engine: Engine, _: States) -> None:
    """A journal whose state was dropped describes tables that may be gone too, so it starts anew."""
    ledger = engine.ledger
    for table, column in zip(journal_tables(engine), ("load", "entry"), strict=True):
        name = ledger.table("", table)
        ledger.quietly(f"DROP TABLE IF EXISTS {name}")
        ledger.quietly(f"CREATE TABLE {name} (load_id VARCHAR, position BIGINT, {column} VARCHAR)")


def _deliveries(engine: Engine, states: States) -> None:
    """Each source's copy takes the place of its `hopcat_seen_…` table, which held nothing of its own."""
    for name in states.names():
        if re.search(r'"hopcat_seen_[0-9a-f]{16}"$', name):
            engine.drop(name)
            states.forget(engine, name)


MIGRATIONS: tuple[Callable[[Engine, States], None], ...] = (_state, _journal, _deliveries)
JOURNAL_FORMAT = MIGRATIONS.index(_journal) + 1


def refuse_later_format(engine: Engine, states: States) -> None:
    if states.format > len(MIGRATIONS):
        raise HopcatError(
            f"A later hopcat wrote the warehouse '{engine.connection.name}', in format {states.format}. "
            f"This one knows {len(MIGRATIONS)}. Upgrade."
        )


def migrate(engine: Engine, states: States) -> None:
    """All at once or not at all."""
    if missing := MIGRATIONS[states.format :]:
        with engine.ledger.transaction():
            for migration in missing:
                migration(engine, states)
            states.set_format(engine, len(MIGRATIONS))
    elif not has_journal(engine):  # it was dropped by hand, or another warehouse made the ledger
        _journal(engine, states)
