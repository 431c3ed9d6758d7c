"""What the YAML of all table kinds shares."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.types import DataType, parse_type
from hopcat_core.base.yamlfile import Settings
from hopcat_core.models.table import Field

T = TypeVar("T")
Renames = list[str | dict[str, str]] | dict[str, str]
"""Columns: `name`, or `name: source_field` where the two differ."""


class TableSpec(Settings):
    table: str = ""
    """The stored name, if not the model's."""
    description: str = ""
    descriptions: dict[str, str] = {}
    """By column."""
    grants: list[str] | None = None
    """The roles that may read it, if not those of its model."""
    indexes: list[list[str]] = []
    """Each a column, or a list of them."""
    external: bool = False
    """Something else creates and loads it."""


class QuerySpec(TableSpec, rename={"from_": "from"}):
    """Give one of `sql`, `file`, `from` and `source`."""

    sql: str = ""
    file: str = ""
    """A file with the SQL, found from the model's folder."""
    from_: str = ""
    """A table whose rows to take."""
    source: str = ""
    """A contract whose rows to take."""
    connection: str = ""
    """Where the SQL runs, if not on the warehouse."""


def entries(value: Sequence[str | Mapping[str, T]] | Mapping[str, T]) -> list[tuple[str, T | None]]:
    """Name and setting of each item, whether written as a list of names, a map, or a mix."""
    items = [value] if isinstance(value, Mapping) else value
    return [pair for item in items for pair in ([(item, None)] if isinstance(item, str) else item.items())]


def declared_type(declared: Mapping[str, str], name: str) -> DataType | None:
    if name not in declared:
        return None
    if (type_ := parse_type(declared[name])).kind == "other":
        raise ProjectError(f"unknown type '{declared[name]}'. Use a SQL type such as bigint or varchar(50).")
    return type_


def fields(names: Renames, declared: Mapping[str, str], untracked: Sequence[str] = ()) -> tuple[Field, ...]:
    return tuple(
        Field(name, source or name, declared_type(declared, name), name not in untracked)
        for name, source in entries(names)
    )


def only_known(what: str, names: Sequence[str] | Mapping[str, Any], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            raise ProjectError(unknown(what, name, known))


def stem(name: str, *prefixes: str) -> str:
    """A table's name without its kind: `customer` for `hub_customer`."""
    return next((name[len(prefix) :] for prefix in prefixes if name.lower().startswith(prefix)), name)
