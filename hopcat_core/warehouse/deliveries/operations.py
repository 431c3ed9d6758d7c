"""A feed of operations, as Debezium, DMS and their like write it: a field says what each row does to its
key."""

from hopcat_core.base import personal
from hopcat_core.base.errors import LoadError
from hopcat_core.warehouse.deliveries.feed import Feed
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.sql.values import as_text

UPSERTS = ("i", "insert", "c", "create", "r", "read", "snapshot", "u", "update", "upsert", "false")
DELETES = ("d", "delete", "true")
"""`true` and `false` are for a flag such as Debezium's `__deleted`."""
OUTSIDE_OPERATION = "outside the filter"
"""What a copy has for any operation whose row does not meet the contract's filter. It deletes."""


def _word(engine: Engine, feed: Feed) -> str:
    """SQL for what a row says that it does; empty where the feed has no such field."""
    field = feed.contract.layout.column(feed.contract.deliveries.operation)
    if field is None or field.name not in feed.values:
        return ""
    return f"coalesce(lower(trim({as_text(engine, feed.value(field.name))})), '')"


def deletes(engine: Engine, feed: Feed) -> str:
    """The condition that a row deletes its key; empty unless it is a feed of operations."""
    word = _word(engine, feed)
    return word and f"{word} IN ({', '.join(map(engine.literal, (*DELETES, OUTSIDE_OPERATION)))})"


def is_outside(engine: Engine, feed: Feed) -> str:
    return f"{_word(engine, feed)} = {engine.literal(OUTSIDE_OPERATION)}"


def refuse_unknown(engine: Engine, feed: Feed) -> None:
    name = f"{feed.contract.name}.{feed.contract.deliveries.operation}"
    if not (word := _word(engine, feed)):
        raise LoadError(f"The delivery lacks {name}, which says what its rows do.")
    known = ", ".join(map(engine.literal, (*UPSERTS, *DELETES, OUTSIDE_OPERATION)))
    if feed.count and (
        odd := engine.first(f"SELECT {word} FROM {feed.relation} WHERE {word} NOT IN ({known})")
    ):
        word = personal.shown(engine.literal(odd[0]), name)
        raise LoadError(
            f"{name} holds {word}, which is no operation. An insert or update is one of "
            f"{', '.join(UPSERTS)}, and a deletion one of {', '.join(DELETES)}."
        )
