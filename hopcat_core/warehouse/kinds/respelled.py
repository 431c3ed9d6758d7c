"""Stops a hub or dimension from taking a key a second time because its field has become text.

The number 1.50 was hashed as 1.5, and 00007 as 7. As text they would be new keys, and the old ones deleted.
"""

from collections.abc import Sequence
from typing import NamedTuple

from hopcat_core.base.errors import LoadError
from hopcat_core.models import Table
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.options import update_command
from hopcat_core.warehouse.sql.clauses import aliased, numbered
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


def refuse_respelled_keys(load: Load[Table], labels: Sequence[str], delivered: Keys, stored: Keys) -> None:
    """`labels` name the key's fields as `plan/spelling.py` does."""
    before = [load.state.became_text.get(label.casefold(), "") for label in labels]
    if load.empty or load.is_adopted or not any(before):
        return
    engine, forms = load.engine, [_PLAIN.get(sort, "{0}") for sort in before]
    new, old = (_plain(engine, keys, forms) for keys in (delivered, stored))
    twins = engine.first(
        f"""SELECT n.shown, o.shown FROM {new} AS n
        JOIN {old} AS o ON {" AND ".join(f"n.{k} = o.{k}" for k in numbered("k", forms))}
        WHERE NOT EXISTS (SELECT 1 FROM {old} AS x WHERE x.id = n.id)
          AND NOT EXISTS (SELECT 1 FROM {new} AS x WHERE x.id = o.id)"""
    )
    if twins:
        adopt = update_command(load.models, "--adopt", load.table.id, given=load.options)
        raise LoadError(
            f"The key {', '.join(labels)} has become text, and ({twins[0]}) would count as a new key, though "
            f"the table has ({twins[1]}) from before. Restore the type, or point the contract at a view that "
            f"spells the key as the earlier type did. If they are different keys, run {adopt}."
        )


def _plain(engine: Engine, keys: Keys, forms: Sequence[str]) -> str:
    texts = [engine.bytewise(as_text(engine, value)) for value in keys.values]
    shown = " || ', ' || ".join(texts)
    columns = numbered("k", map(str.format, forms, texts)) | {"id": keys.hash or shown, "shown": shown}
    return engine.scratch(f"SELECT {aliased(columns)} FROM {keys.rows}")[0]
