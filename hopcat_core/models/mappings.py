"""Checks the columns of a vault table against the source fields that they take."""

from collections.abc import Mapping
from dataclasses import replace

from hopcat_core.base import types
from hopcat_core.base.layout import Column, Layout
from hopcat_core.catalog import Contract
from hopcat_core.catalog.hop_types import HOP_TYPES, to_hop
from hopcat_core.models.layout import TargetColumn
from hopcat_core.models.modelset import ModelSet
from hopcat_core.models.table import Findings
from hopcat_core.models.vault import VaultTable

_ALIGN = "Once the contract is right, so must the model be; `hopcat model align` sees to a .hdv."
_FAMILIES = {"integer": "number", "decimal": "number", "float": "number", "date": "timestamp"}


def check_mapping(
    table: VaultTable, column: TargetColumn, models: ModelSet, live: Mapping[str, Layout]
) -> Findings:
    """A size that is too small only warns, since the load checks each value."""
    hop_style = table.rules.recipe.style == "hop"
    for source, name, transform in column.inputs:
        if not isinstance(source, str):
            continue
        contract = models.contracts[source]
        field = promised = models.contracts[source].layout.column(name)
        assert promised is not None
        if contract.key in live:
            field = live[contract.key].column(promised.physical)
        if field is None:
            yield "error", f"{source}.{name} is in the contract, but not in the source."
            continue
        if transform == "hash" and hop_style and (what := _unhashable(contract, promised)):
            yield (
                "error",
                f"The key {source}.{name} is {what}, which Hop hashes in a way hopcat cannot repeat.",
            )
        if transform != "copy" or column.role == "technical":
            continue
        # The contract rules where the source's type says less: in a file, or where lengths are not kept.
        says_more = family(field.type) == family(promised.type) and field.type != types.TEXT
        found = field.type if says_more else promised.type
        if found == column.type:
            continue
        pair = f"{source}.{name} is {found}, and {column.name} is {column.type}"
        if family(found) != family(column.type):
            lossless = column.type.kind == "text"
            if hop_style or column.type != types.TEXT:
                advice = "" if lossless else f" {_ALIGN}"
                yield (
                    "error" if hop_style and not lossless else "warning",
                    f"{pair}: the types differ in kind.{advice}",
                )
        elif is_narrower(column.type, found):
            yield "warning", f"{pair}. A value that does not fit fails the load. {_ALIGN}"


def is_narrower(column: types.DataType, source: types.DataType) -> bool:
    """Padding alone is no difference."""
    return types.direction(source, replace(column, fixed=source.fixed)) == "narrows"


def family(type_: types.DataType) -> str:
    """Types of one family differ in size, not in meaning."""
    return _FAMILIES.get(type_.kind, type_.kind if type_.kind not in ("uuid", "json", "other") else "text")


def _unhashable(contract: Contract, column: Column) -> str:
    """Why Hop's text for a key depends on masks, locale or time zone; empty if it does not."""
    type_ = column.type
    if "BigNumber" in (contract.hop_spelling(column.name).type, HOP_TYPES[to_hop(type_)[0]]):
        return f"a BigNumber ({type_})"
    if type_.kind in ("binary", "time") or type_.zoned:
        return f"a {type_}"
    has_mask = contract.format_of(column.name).format or contract.kind == "CSV"
    return "a timestamp with a mask" if type_.kind == "timestamp" and has_mask else ""
