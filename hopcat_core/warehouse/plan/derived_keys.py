"""Refuses another expression for a derived field that a table's stored keys were made from.

With `'y' || id` in place of `'x' || id`, every key would come in again as a new one, beside its old self.
"""

from collections.abc import Iterable, Iterator, Mapping

from hopcat_core.base.errors import LoadError
from hopcat_core.catalog import Contract
from hopcat_core.models import ModelSet, Query, Table
from hopcat_core.models.kinds.dimension import Dimension
from hopcat_core.models.kinds.fact import Fact
from hopcat_core.models.kinds.reference import Reference
from hopcat_core.models.origins import Origin, Origins
from hopcat_core.models.vault import VaultTable
from hopcat_core.sources import expressions
from hopcat_core.warehouse.options import UpdateOptions, adopted_tables
from hopcat_core.warehouse.plan.prefixes import rekeyed
from hopcat_core.warehouse.plan.review import Review


def hold(review: Review[Table]) -> None:
    """The state keeps the fields that have left the model, and those of other groups."""
    state = review.state
    if review.empty or review.is_adopted:
        state.derived_keys = {}
    for source, name in _key_fields(review.models, review.table):
        contract = review.models.contracts[source]
        field = contract.layout.column(name)
        if field is None or field.name not in contract.derived:
            continue
        now = expressions.formula(contract, field.name)
        old = state.derived_keys.setdefault(f"{contract.key}: {field.name}".casefold(), now)
        if old != now:
            raise rekeyed(
                review,
                f"Its keys were made with {contract.name}.{field.name} as `{old}`, which is now `{now}`, so "
                "they would come in again as new. To go on as before, restore the expression.",
            )


def hold_delivery(
    models: ModelSet, options: UpdateOptions, table: Table, contract: Contract, made_with: Mapping[str, str]
) -> None:
    """A delivery that came while the table was refused still has the other keys, once the SQL is restored."""
    changed = {
        name.casefold(): old
        for name, old in made_with.items()
        if name in contract.derived and old != expressions.formula(contract, name)
    }
    if not changed or table.id in adopted_tables(models, options):
        return
    for source, name in _key_fields(models, table):
        if models.contracts[source].key == contract.key and (old := changed.get(name.casefold())):
            raise LoadError(
                f"The delivery has keys from {contract.name}.{name} as `{old}`, which has changed since."
            )


def _key_fields(models: ModelSet, table: Table) -> Iterator[tuple[str, str]]:
    """The contracts and fields that identify the rows which the table keeps from load to load."""
    if isinstance(table, Reference):
        for feed in table.feeds if table.mode == "merge" else ():
            yield from ((feed.source, name) for name in feed.fields[: len(table.key)])
    elif isinstance(table, VaultTable):
        yield from ((source, name) for source, name, *_ in table.key_inputs())
        yield from ((source, name) for source, key in table.hub_keys for name in key.names)
    elif isinstance(table, Dimension | Fact) and not table.mirrors and _has_derived_above(models, table):
        origins = Origins(models)
        for name in table.key if isinstance(table, Dimension) else table.grain:
            column = origins.column(table, name)
            for owner, field, _ in column.inputs if column else ():
                if isinstance(owner, Query):
                    yield from _fields_behind(origins, origins.in_query(table, owner, field))


def _fields_behind(origins: Origins, starts: Iterable[Origin]) -> Iterator[tuple[str, str]]:
    for owner, column in starts:
        if isinstance(owner, str):
            yield owner, column
        else:
            yield from _fields_behind(origins, origins.of(owner, column))


def _has_derived_above(models: ModelSet, table: Table) -> bool:
    """Asked first, because following a column through SQL takes time."""
    seen, waiting = set[str](), [table]
    while waiting:
        if (each := waiting.pop()).id not in seen:
            seen.add(each.id)
            if each.managed and any(contract.derived for contract in models.contracts.all(each.sources)):
                return True
            waiting += models.upstream(each)
    return False
