"""Stops a table from taking a key a second time because its field has become text.

The number 1.50 was hashed as 1.5, and 00007 as 7. As text they would be new keys, and the old ones deleted.
That holds for the key of a hub or dimension, the dependent key of a link and the driving key of a satellite.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from hopcat_core.base import personal
from hopcat_core.base.errors import LoadError
from hopcat_core.models import Table
from hopcat_core.models.kinds.link import Link
from hopcat_core.models.kinds.satellite import Satellite
from hopcat_core.models.vault import PREFIX_END, LinkFeed
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.kinds.parents import ParentKey
from hopcat_core.warehouse.options import update_command
from hopcat_core.warehouse.sql.clauses import aliased, numbered
from hopcat_core.warehouse.sql.keys import hash_part
from hopcat_core.warehouse.sql.values import Value, as_text

_NUMBER = """regexp_replace(
    CASE WHEN {0} LIKE '%.%' THEN regexp_replace({0}, '[.]?0*$', '') ELSE {0} END, '^[+]?0*', '')"""
_PLAIN = {
    "number": _NUMBER,
    "Integer": _NUMBER,
    "timestamp": "regexp_replace(replace({0}, 'T', ' '), '[0:. ]*$', '')",
    "boolean": "lower({0})",
    "uuid": "lower({0})",
}
"""For each sort of value: what is left of a text without the differences that the sort did not keep."""


class Keys(NamedTuple):
    rows: str
    """To follow a FROM."""
    values: Sequence[Value]
    hash: str = ""
    """What tells one key from another, if not its text."""
    parents: Sequence[Value] = ()
    """For a driving or dependent key: the hash keys that it is a key within."""


def without_prefix(engine: Engine, stored: Keys, prefix: str) -> Keys:
    """A hub's keys of one system, as that system spells them."""
    if not prefix:
        return stored
    first, *others = stored.values
    start = prefix + PREFIX_END
    rows = f"{stored.rows} WHERE strpos({first.sql}, {engine.literal(start)}) = 1"
    bare = first._replace(sql=f"substr({first.sql}, {len(start) + 1})")
    return stored._replace(rows=rows, values=[bare, *others])


def refuse_respelled_driving_key(load: Load[Table], satellite: Satellite, parent: ParentKey) -> None:
    """The table is the satellite, or another one with its grain."""
    table, fields = load.table, satellite.driving_key
    parent_hash = hash_part(load.engine, satellite.rules.recipe, parent.hash).value
    stored_hash = load.read_column(table, satellite.parent.hash_key)
    refuse_respelled_keys(
        load,
        [f"{satellite.feed.source}.{field.source}" for field in fields],
        Keys(parent.rows, [parent.feed.value(field.source) for field in fields], parents=[parent_hash]),
        Keys(load.name, [load.read_column(table, field.name) for field in fields], parents=[stored_hash]),
    )


def refuse_respelled_dependents(load: Load[Link], mapping: LinkFeed, key: ParentKey) -> None:
    link, ends = load.table, len(load.table.ends)
    delivered = [part.value for part in key.parts]
    names = [*(end.column for end in link.ends), *(field.name for field in link.dependents)]
    stored = [load.read_column(link, name) for name in names]
    refuse_respelled_keys(
        load,
        [f"{mapping.source}.{field}" for field in mapping.dependents],
        Keys(key.rows, delivered[ends:], key.hash, delivered[:ends]),
        Keys(load.name, stored[ends:], load.column(link.hash_key), stored[:ends]),
    )


def refuse_respelled_keys(load: Load[Table], labels: Sequence[str], delivered: Keys, stored: Keys) -> None:
    """`labels` name the key's fields as `plan/spelling.py` does."""
    before = [load.state.became_text.get(label.casefold(), "") for label in labels]
    if load.empty or load.is_adopted or not any(before):
        return
    engine, forms = load.engine, [_PLAIN.get(sort, "{0}") for sort in before]
    new, old = (_plain(engine, keys, forms) for keys in (delivered, stored))
    alike = [*numbered("p", (parent.sql for parent in stored.parents)), *numbered("k", forms)]
    twins = engine.first(
        f"""SELECT n.shown, o.shown FROM {new} AS n
        JOIN {old} AS o ON {" AND ".join(f"n.{column} = o.{column}" for column in alike)}
        WHERE NOT EXISTS (SELECT 1 FROM {old} AS x WHERE x.id = n.id)
          AND NOT EXISTS (SELECT 1 FROM {new} AS x WHERE x.id = o.id)"""
    )
    if twins:
        twins = tuple(personal.shown(key, *labels) for key in twins)
        adopt = update_command(load.models, "--adopt", load.table.id, given=load.options)
        raise LoadError(
            f"The key {', '.join(labels)} has become text, and ({twins[0]}) would count as a new key, though "
            f"the table has ({twins[1]}) from before. Restore the type, or point the contract at a view that "
            f"spells the key as the earlier type did. If they are different keys, run {adopt}."
        )


def _plain(engine: Engine, keys: Keys, forms: Sequence[str]) -> str:
    parents, texts = (
        [engine.bytewise(f"coalesce({as_text(engine, value)}, 'NULL')") for value in values]
        for values in (keys.parents, keys.values)
    )
    joined = partial(engine.concat_with, "', '")
    columns = numbered("p", parents) | numbered("k", map(str.format, forms, texts))
    columns |= {"id": keys.hash or joined([*parents, *texts]), "shown": joined(texts)}
    return engine.scratch(f"SELECT {aliased(columns)} FROM {keys.rows}")[0]
