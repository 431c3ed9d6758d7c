"""Refuses a change of a key's type that would make stored keys look new.

Keys are compared and hashed as text. The text `A0EE…` and the uuid `a0ee…` are one key to the source, but
two here, and so are `007` and 7. A key may go from text to another type only if every stored key is already
spelled as that type spells it. The other way round takes source rows to tell; see `kinds/respelled.py`.
"""

from hopcat_core.base import personal
from hopcat_core.base.errors import LoadError
from hopcat_core.base.types import DataType
from hopcat_core.models import Table
from hopcat_core.models.kinds.dimension import Dimension
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.vault import PREFIX_END, VaultTable
from hopcat_core.warehouse.plan.ddl import name_of
from hopcat_core.warehouse.plan.review import Review
from hopcat_core.warehouse.sql import keys
from hopcat_core.warehouse.sql.values import Value

_NUMBER = "0|-?[1-9][0-9]*|-?(0|[1-9][0-9]*)[.][0-9]*[1-9]"
_MOMENT = "[0-9]{4}-[0-9]{2}-[0-9]{2}( [0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]{6})?)?"
_PATTERNS = {
    "number": _NUMBER,
    "Integer": _NUMBER,
    "timestamp": _MOMENT,
    "boolean": "true|false",
    "uuid": "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
}
"""What `as_text` makes of each sort of value. The names are stored; those with a capital are Hop's."""
_AS_GIVEN = ("text", "String")


def _sort_of(type_: DataType) -> str:
    """Types of one sort spell a value alike."""
    if type_.kind in ("integer", "decimal", "float"):
        return "number"
    if type_.kind in ("date", "timestamp"):
        return "timestamp with a zone" if type_.zoned else "timestamp"
    return "text" if type_.kind in ("json", "other") else type_.kind


def hold(review: Review[Table]) -> None:
    """Check each key field that a vault table reads."""
    for source, field, holder, column in (
        review.table.key_inputs() if isinstance(review.table, VaultTable) else ()
    ):
        if feed := review.feed(source):
            part = feed.part(field)
            value = part.value._replace(label=f"{feed.contract.name}.{field}")
            as_hop_spells = holder.rules.recipe.style == "hop" and value.type.kind != "uuid"
            refuse_respelled(review, value, holder, column, keys.hop_type_of(part) if as_hop_spells else "")


def refuse_respelled(review: Review[Table], key: Value, holder: Table, column: str, sort: str = "") -> None:
    """`holder` has the key's earlier values in `column`. That is empty where they are joined with others."""
    sort, label = sort or _sort_of(key.type), key.label.casefold()
    before, review.state.spellings[label] = review.state.spellings.get(label), sort
    if before and before not in _AS_GIVEN and sort in _AS_GIVEN:
        review.state.became_text[label] = before
    if review.empty or sort in (before, *_AS_GIVEN) or review.is_adopted:
        return
    found = review.engine.stored(holder.target.schema, holder.physical)
    kept = found.layout.column(column) if found and column else None
    if column and not kept:  # it holds no earlier keys
        return
    stored = Value(review.engine.quote(kept.name), kept.type) if kept else None
    if before is None:  # the table has no record of it, but its column may tell
        modelled = next(
            (wanted.type for wanted in review.wanted if wanted.name == column and holder is review.table),
            None,
        )
        if not (stored and modelled) or stored.type.kind != "text" or _sort_of(modelled) == "text":
            return
        before = "text"
    example = ""
    if stored and before in _AS_GIVEN and stored.type.kind == "text" and sort in _PATTERNS:
        if not (odd := _misspelled(review, holder, stored, _PATTERNS[sort])):
            return
        example = f", such as {personal.shown(review.engine.literal(odd), key.label)},"
    raise LoadError(
        f"The key {key.label} was {before} and is now {sort}, which is spelled otherwise. Stored keys"
        f"{example} would count as deleted, and come in again as new. Restore the type, or point the "
        "contract at a view that spells the key as before. Or start anew: drop or rename the tables."
    )


def _misspelled(review: Review[Table], holder: Table, stored: Value, pattern: str) -> str:
    """A stored key that does not match the pattern, other than a ghost row's or the unknown member's."""
    rules = holder.rules if isinstance(holder, VaultTable) else None
    placeholders = [rules.unknown.key, rules.invalid.key] if rules else []
    placeholders += ["?"] if isinstance(holder, Dimension) else []
    text = review.engine.bytewise(stored.sql)
    if isinstance(holder, Hub) and holder.prefixes.used:
        start = f"^({'|'.join(holder.prefixes.used)}){PREFIX_END}"
        text = f"regexp_replace({text}, {review.engine.literal(start)}, '')"
    if rules and rules.recipe.casing != "none":
        text = f"lower({text})"
    if rules and rules.recipe.trim:
        text = review.engine.trim(text)
    found = review.engine.first(
        f"""SELECT {stored.sql} FROM {name_of(review.engine, holder)}
        WHERE regexp_replace({text}, {review.engine.literal(f"^({pattern})$")}, '') <> ''
          AND {stored.sql} NOT IN ({", ".join(map(review.engine.literal, ["", *placeholders]))})"""
    )
    return str(found[0]) if found else ""
