"""A table keeps the hash recipe that it was first loaded with."""

from dataclasses import fields

from hopcat_core.base import personal
from hopcat_core.base.errors import LoadError
from hopcat_core.models import Table
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.kinds.reference import Reference
from hopcat_core.models.vault import VaultTable
from hopcat_core.warehouse.journal.state import State
from hopcat_core.warehouse.plan.meaning import START_ANEW
from hopcat_core.warehouse.plan.review import Review
from hopcat_core.warehouse.sql import keys
from hopcat_core.warehouse.sql.values import Value, convert

_ADVICE = f"Every key would get a new hash. {START_ANEW}"


def hold(review: Review[Table]) -> None:
    """Refuse a load whose recipe differs from the table's, and remember this one."""
    table = review.table
    if not isinstance(table, VaultTable) or isinstance(table, Reference):
        return
    before, changes = review.state.recipe, differences(table, review.state)
    review.state.recipe = _settings(table)
    if review.empty:
        return
    if changes:
        raise LoadError(f"It was loaded with another hash recipe: {'; '.join(changes)}. {_ADVICE}")
    if not before and isinstance(table, Hub):
        _verify(review, table)


def differences(table: VaultTable, state: State) -> list[str]:
    """How the model's hash recipe differs from the one that the table was loaded with, in words."""
    now = _settings(table)
    return [
        f"{name} was '{old}', now '{now[name]}'"
        for name, old in state.recipe.items()
        if now.get(name, old) != old
    ]


def _settings(table: VaultTable) -> dict[str, str]:
    recipe = table.rules.recipe
    return {field.name: str(getattr(recipe, field.name)) for field in fields(recipe)}


def _verify(review: Review[Table], hub: Hub) -> None:
    """A hub that something else loaded has no record of its recipe, but its keys can be hashed again."""
    engine, rules = review.engine, hub.rules
    feeds = [(feed, mapping.key) for mapping in hub.feeds if (feed := review.feed(mapping.source))]
    if not feeds or any(len(column) > 1 for _, key in feeds for column in key):
        return
    stored = [Value(review.column(field.name), review.stored(field.name).type) for field in hub.key]
    hashes = [
        keys.ghost_hub_hash(engine, rules.recipe, ghost, len(stored))
        for ghost in (rules.unknown, rules.invalid)
    ]
    for feed, key in feeds:
        parts = feed.parts(engine, rules.recipe, key)
        if any(
            (part.value.type.kind == "text") != (value.type.kind == "text")
            for part, value in zip(parts, stored, strict=True)
        ):
            return  # the stored key no longer tells how the source spelled it
        as_sent = (
            value
            if value.type.kind == "text"
            else Value(convert(engine, value, part.value.type)[0], part.value.type)
            for part, value in zip(parts, stored, strict=True)
        )
        hashes.append(
            keys.hash_key(
                engine,
                rules.recipe,
                [part._replace(value=value) for part, value in zip(parts, as_sent, strict=True)],
            )
        )
    hash_key = review.column(hub.hash_key)
    if review.stored(hub.hash_key).type.kind != ("binary" if rules.recipe.form == "binary" else "text"):
        raise LoadError(f"Its hash keys are not stored in the form '{rules.recipe.form}'. {_ADVICE}")
    shown = keys.identity(engine, rules.recipe, stored)
    if found := engine.first(
        f"SELECT {shown} FROM {review.name} WHERE {hash_key} NOT IN ({', '.join(dict.fromkeys(hashes))})"
    ):
        example = personal.shown(found[0], *(field.name for field in hub.key))
        raise LoadError(
            f"It was loaded with another hash recipe: ({example}) has another hash there. {_ADVICE}"
        )
