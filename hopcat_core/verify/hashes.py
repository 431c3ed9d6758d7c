"""Hashes the stored keys of hubs and links again."""

from collections.abc import Iterator, Sequence

from hopcat_core.base import types
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.kinds.link import Link
from hopcat_core.models.vault import HubFeed, Recipe
from hopcat_core.verify.subject import Rule, Subject
from hopcat_core.warehouse.deliveries.feed import Feed
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.kinds.new_keys import ghost_row
from hopcat_core.warehouse.sql import keys
from hopcat_core.warehouse.sql.keys import Part
from hopcat_core.warehouse.sql.values import Value

_NUMBERS = {"integer", "decimal", "float"}
_MOMENTS = {"date", "timestamp"}


class _Unspellable(Exception):
    """The stored key no longer tells how its source spelled it, as the number 7 does not of '007'."""


def not_ghost(subject: Subject, table: Hub | Link, hash_: str) -> str:
    """The condition that `hash_` is neither the unknown nor the invalid row's key in that table."""
    ghosts = (table.rules.unknown, table.rules.invalid)
    rows = (ghost_row(subject.engine, table, subject.layout, ghost) for ghost in ghosts)
    return " AND ".join(f"{hash_} IS DISTINCT FROM {row[table.hash_key]}" for row in rows)


def hash_rules(subject: Subject, table: Hub | Link) -> Iterator[Rule]:
    """A row passes if any of the table's sources would give its key that hash."""
    engine, recipe, stored = subject.engine, table.rules.recipe, subject.value(table.hash_key)
    conditions = [f"{stored.sql} IS NOT NULL"]
    try:
        if isinstance(table, Hub):
            names = [field.name for field in table.key]
            spellings = [_hub_parts(subject, table, feed, conditions) for feed in table.feeds]
        else:
            names = [*(end.column for end in table.ends), *(field.name for field in table.dependents)]
            ends = [keys.hash_part(engine, recipe, subject.column(end.column)) for end in table.ends]
            spellings = [
                ends + [
                    _part(subject, recipe, field.name, feed.source, source_field)
                    for field, source_field in zip(table.dependents, feed.dependents, strict=True)
                ]
                for feed in table.feeds
            ]  # fmt: skip
    except _Unspellable as cause:
        subject.notes.append(f"Its hash keys are not computed again: {cause}.")
        return
    if (stored.type.kind == "binary") == (recipe.form == "binary"):
        hashes = dict.fromkeys(keys.hash_key(engine, recipe, parts) for parts in spellings)
        conditions.append(not_ghost(subject, table, stored.sql))
        conditions += (f"{stored.sql} IS DISTINCT FROM {hash_}" for hash_ in hashes)
    yield Rule(
        subject.where(" AND ".join(conditions)),
        subject.values([*names, table.hash_key]),
        "wrong hash",
        "Rows whose hash key is not the hash of their key",
        "If the model's `hash` has changed, restore it. Otherwise correct the key in these rows.",
    )


def _hub_parts(subject: Subject, hub: Hub, feed: HubFeed, conditions: list[str]) -> list[Part]:
    """What that source's key was hashed from. Adds the `conditions` under which a row still shows it."""
    recipe, parts = hub.rules.recipe, []
    for field, source_fields in zip(hub.key, feed.key, strict=True):
        if len(source_fields) == 1:
            parts.append(_part(subject, recipe, field.name, feed.source, source_fields[0]))
        elif recipe.composed:
            parts.append(Part(subject.value(field.name)))
        else:
            parts += _split(subject.engine, recipe, subject.column(field.name), source_fields, conditions)
    return parts


def _split(
    engine: Engine, recipe: Recipe, joined: str, fields: Sequence[str], conditions: list[str]
) -> Iterator[Part]:
    """The parts of a composite key that is stored joined, where none of them holds the delimiter."""
    if not recipe.delimiter:
        raise _Unspellable("its key is stored joined without a delimiter")
    delimiter = engine.literal(recipe.delimiter)
    between = (len(fields) - 1) * len(recipe.delimiter)
    conditions.append(f"length({joined}) - length(replace({joined}, {delimiter}, '')) = {between}")
    if recipe.style == "safe":
        conditions.append(f"strpos({joined}, '\\') = 0")
    for place in range(1, len(fields) + 1):
        text = f"nullif(split_part({joined}, {delimiter}, {place}), {engine.literal(recipe.null)})"
        yield Part(Value(text, types.TEXT))


def _part(subject: Subject, recipe: Recipe, column: str, source: str, field: str) -> Part:
    """A stored key column, to be spelled as that source field is."""
    engine, contracts, value = subject.engine, subject.models.contracts, subject.value(column)
    if (promised := contracts[source].layout.column(field)) is None:
        raise _Unspellable(f"{source} has no field {field}")
    kinds = {promised.type.kind, value.type.kind}
    part = Feed(contracts[source], "", {field: value}).part(field)
    if promised.type.kind == "float" and kinds <= _NUMBERS:
        return part._replace(value=Value(engine.cast(value.sql, promised.type), promised.type))
    if len(kinds) == 1 or kinds <= _NUMBERS - {"float"} or kinds <= _MOMENTS:
        return part
    if value.type.kind == "text" and (recipe.style == "safe" or part.hop_type in ("", "Integer")):
        return part._replace(hop_type="")
    raise _Unspellable(f"{column} is stored as {value.type}, but {source} delivers {promised.type}")
