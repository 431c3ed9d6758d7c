"""Brings a contract's layout in line with its derived fields and row filter."""

from collections.abc import Mapping

from msgspec.structs import replace

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.layout import Column
from hopcat_core.base.types import TEXT
from hopcat_core.catalog import Contract
from hopcat_core.sources import expressions
from hopcat_core.sources.scratch import scratch_database


def with_expressions(contract: Contract, given: Mapping[str, str]) -> Contract:
    """The contract with these derived fields, each as SQL. An empty text takes one away."""
    for name, sql in given.items():
        own = contract.layout.column(name)
        name, columns = own.name if own else name, contract.layout.columns
        if own and name not in contract.derived:
            raise ProjectError(
                f"{contract.name}.{name} is the source's own. A derived field needs a new name."
            )
        derived = {**contract.derived, name: sql.strip()}
        if not derived[name]:
            if own is None:
                raise ProjectError(f"{contract.name} has no derived field {name}.")
            _refuse_if_used(contract, name)
            del derived[name]
            columns = tuple(column for column in columns if column is not own)
        elif own is None:
            columns = (*columns, Column(name, TEXT))
        contract = replace(contract, derived=derived, layout=replace(contract.layout, columns=columns))
    return contract


def _refuse_if_used(contract: Contract, name: str) -> None:
    for field in expressions.expressions_of(contract, contract.derived):
        if field != name and name in expressions.named_by(contract, field):
            raise ProjectError(f"{expressions.title(contract, field)} reads {name}. Change that first.")
    if name in contract.layout.primary_key:
        raise ProjectError(f"{name} is in the key of {contract.name}. First declare another, with --key.")


def typed(contract: Contract, before: Contract | None) -> Contract:
    """The contract with the current type of each derived field. Raises if new or changed SQL is wrong.

    Unchanged SQL may read a field that has since gone. The model check reports that.
    """
    if not contract.has_expressions:
        return contract
    if contract.deliveries.cursor in contract.derived:
        raise ProjectError(f"{contract.name}: --cursor needs a field that the source itself has.")
    was = {**before.derived, expressions.FILTER: before.where} if before else {}
    now = {**contract.derived, expressions.FILTER: contract.where}
    fields = expressions.expressions_of(contract, contract.derived)
    with scratch_database() as local:
        for field in sorted(fields, key=lambda field: expressions.depth_of(contract, field)):
            try:
                contract = expressions.with_type(local, contract, field)
            except ProjectError:
                if was.get(field) != now[field]:
                    raise
    return contract
