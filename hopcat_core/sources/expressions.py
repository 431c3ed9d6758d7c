"""The SQL of a contract's derived fields and row filter: what it reads, its type, and its spelling.

It is written in DuckDB's dialect, and a DuckDB in this process works it out, whatever the source and the
warehouse are. See `evaluation.py`, and for a load `warehouse/deliveries/deriving.py`.
"""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING

from msgspec.structs import replace

from hopcat_core.base import types
from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.text import one_line
from hopcat_core.base.types import DataType
from hopcat_core.catalog import Contract
from hopcat_core.models import sqltext
from hopcat_core.project.sessions import SqlSession

if TYPE_CHECKING:
    from sqlglot import exp

DIALECT = "duckdb"
FILTER = ""
"""Stands in a derived field's place for the row filter."""
Case = Callable[[str, bool], str]
"""Gives the SQL for a text in upper case, or else in lower case."""
_ANY_DECIMAL = DataType("decimal", 18, 4)
"""Stands for an unbounded decimal while a type is worked out."""


def title(contract: Contract, field: str) -> str:
    return f"The derived field {contract.name}.{field}" if field else f"The row filter of {contract.name}"


def tree_of(contract: Contract, field: str) -> "exp.Expr":
    """The parsed expression of a derived field, or of the row filter. Callers share the one tree."""
    try:
        return _parsed(contract.derived[field] if field else contract.where)
    except ProjectError as error:
        raise ProjectError(f"{title(contract, field)} {error}") from None


@cache
def _parsed(sql: str) -> "exp.Expr":
    import sqlglot
    from sqlglot import exp

    logger = logging.getLogger("sqlglot")  # it warns of a statement that it does not know
    was_disabled, logger.disabled = logger.disabled, True
    try:
        trees = sqlglot.parse(sql, DIALECT)
    except (sqlglot.errors.SqlglotError, RecursionError):
        raise ProjectError(f"cannot be read as SQL: {sql}") from None
    finally:
        logger.disabled = was_disabled
    if len(trees) != 1 or not isinstance(tree := trees[0], exp.Condition | exp.Interval):
        raise ProjectError(f"must be one SQL expression, and this is not: {sql}")
    if tree.find(exp.Query, exp.AggFunc, exp.Window, exp.Star, exp.Columns, exp.Explode, exp.Placeholder):
        raise ProjectError("must go by one row alone. For more, make a query the source, with --query.")
    if sqltext.is_volatile(f"SELECT {sql}", DIALECT):
        raise ProjectError("reads the clock or a random value, so an unchanged row would change.")
    return tree


def named_by(contract: Contract, field: str) -> list[str]:
    """The fields that one expression names. One that the contract has lost is as the SQL spells it."""
    from sqlglot import exp

    names = (_field_of(column) for column in tree_of(contract, field).find_all(exp.Column))
    return list(dict.fromkeys(own.name if (own := contract.layout.column(name)) else name for name in names))


def _field_of(column: "exp.Column") -> str:
    """A nested field, such as address.city, needs no quotes."""
    return ".".join(part.name for part in column.parts)


def inputs_of(contract: Contract, field: str, through: Sequence[str] = ()) -> list[str]:
    """The source's own fields that an expression reads, also through other derived fields."""
    if field in through:
        raise ProjectError(f"{title(contract, field)} reads itself: {' → '.join((*through, field))}.")
    found = (
        inputs_of(contract, name, (*through, field)) if name in contract.derived else [name]
        for name in named_by(contract, field)
    )
    return list(dict.fromkeys(name for names in found for name in names))


def depth_of(contract: Contract, field: str) -> int:
    """A derived field's depth: one more than that of the deepest derived field that it reads."""
    inputs_of(contract, field)  # refuses a cycle
    beneath = (name for name in named_by(contract, field) if name in contract.derived)
    return 1 + max((depth_of(contract, name) for name in beneath), default=0)


def expressions_of(contract: Contract, names: Iterable[str]) -> list[str]:
    """The derived fields among these, and `FILTER` if the contract has a row filter."""
    return [*(name for name in names if name in contract.derived), *([FILTER] if contract.where else [])]


def source_fields(contract: Contract, names: Sequence[str]) -> list[str]:
    """What the source must give for these fields: its own among them, and then what expressions read."""
    inputs = (name for field in expressions_of(contract, names) for name in inputs_of(contract, field))
    wanted = list(dict.fromkeys((*(name for name in names if name not in contract.derived), *inputs)))
    return wanted or as_in_source(contract).layout.names[:1]  # a constant still has a value for each row


def as_in_source(contract: Contract) -> Contract:
    """The contract without its derived fields and row filter. A key with a derived field is dropped too."""
    if not contract.has_expressions:
        return contract
    layout, derived = contract.layout, contract.derived.keys()
    columns = [column for column in layout.columns if column.name not in derived]
    if derived & set(layout.primary_key):
        columns = [replace(column, key_position=0) for column in columns]
    references = tuple(key for key in layout.foreign_keys if not derived & set(key.columns))
    return replace(contract, layout=Layout(tuple(columns), references), derived={}, where="")


def with_derived(live: Layout, contract: Contract) -> Layout:
    """A source's live layout with the contract's derived fields, which are therefore never drift."""
    own = [
        replace(column, key_position=0)
        for column in contract.layout.columns
        if column.name in contract.derived
    ]
    taken = {column.name.casefold() for column in own}
    return replace(
        live, columns=(*(column for column in live.columns if column.name.casefold() not in taken), *own)
    )


def translated(
    contract: Contract,
    field: str,
    values: Mapping[str, tuple[str, DataType]],
    case: Case | None,
) -> str:
    """An expression as DuckDB runs it. `values` has the SQL and type of each field that it reads."""
    from sqlglot import ErrorLevel, UnsupportedError, exp
    from sqlglot.optimizer.annotate_types import annotate_types

    def spelled(node: exp.Expr) -> str:
        try:
            return node.sql(DIALECT, comments=False, unsupported_level=ErrorLevel.RAISE)
        except UnsupportedError as error:
            raise ProjectError(f"{title(contract, field)} cannot be used: {one_line(error)}") from None

    def typed(sql: str, type_: DataType) -> exp.Expr:
        """A column as an operand. Whole numbers are computed with in 64 bits, whatever their type."""
        if type_.kind == "integer" and types.holds(types.BIGINT, type_):
            return exp.cast(exp.var(sql), "bigint")
        return exp.cast(exp.var(sql), "text") if type_.kind == "text" else exp.paren(exp.var(sql))

    def filled(node: exp.Expr) -> exp.Expr:
        if not isinstance(node, exp.Column):
            return node
        own = contract.layout.column(_field_of(node))
        assert own is not None
        if own.name in contract.derived:
            return typed(translated(contract, own.name, values, case), own.type)
        return typed(*values[own.name])

    tree = exp.paren(tree_of(contract, field).transform(filled), copy=False)
    if case:
        for like in list(tree.find_all(exp.ILike)):
            sides = {side: exp.Lower(this=like.args[side]) for side in ("this", "expression")}
            like.replace(exp.Like(**like.args | sides))
        for call in reversed(list(tree.find_all(exp.Upper, exp.Lower))):  # innermost first
            call.replace(typed(case(spelled(call.this), isinstance(call, exp.Upper)), types.TEXT))
    return spelled(annotate_types(tree, dialect=DIALECT))


def formula(contract: Contract, field: str) -> str:
    """A derived field's SQL over the source's own fields. Spacing, comments and case make no difference."""
    from sqlglot import ErrorLevel, exp

    def followed(node: exp.Expr) -> exp.Expr:
        if not isinstance(node, exp.Column):
            return node
        own = contract.layout.column(name := _field_of(node))
        if own and own.name in contract.derived:
            inner = exp.var(formula(contract, own.name))
            return exp.paren(inner) if node.parent else inner
        return exp.var(name.casefold())

    inputs_of(contract, field)  # refuses a cycle
    tree = tree_of(contract, field).unnest().transform(followed)
    return str(tree.sql(DIALECT, comments=False, unsupported_level=ErrorLevel.IGNORE))


# In a DuckDB of its own


def with_type(local: SqlSession, contract: Contract, field: str) -> Contract:
    """The contract with the type that a derived field has. Raises if its SQL, or the filter's, is wrong."""
    type_ = _type_of(local, contract, field)
    if field == FILTER and type_ != types.BOOLEAN:
        raise ProjectError(f"{title(contract, FILTER)} must be a condition, such as region = 'EU'.")
    columns = (
        replace(own, type=type_, native="") if own.name == field and own.type != type_ else own
        for own in contract.layout.columns
    )
    return replace(contract, layout=replace(contract.layout, columns=tuple(columns)))


def _type_of(local: SqlSession, contract: Contract, field: str) -> DataType:
    read = []
    for name in inputs_of(contract, field):
        if (column := contract.layout.column(name)) is None:
            raise ProjectError(
                f"{title(contract, field)} reads an {unknown('field', name, contract.layout.names)}"
            )
        read.append(column)
    is_unbounded = any(_is_unbounded(column.type) for column in read)
    nulls = ", ".join(
        f"CAST(NULL AS {local_type(column.type, _ANY_DECIMAL)}) AS c{i}" for i, column in enumerate(read)
    )
    sql = translated(contract, field, numbered(read), None)
    with local.explained(
        lambda _, message, __: ProjectError(f"{title(contract, field)} is wrong: {message}")
    ):
        [(_, name, *_)] = local.rows(f"DESCRIBE SELECT {sql} FROM (SELECT {nulls or 1})")
    type_ = types.parse_type(name)
    if type_.kind == "other":
        raise ProjectError(f"{title(contract, field)} gives a {name}, which no column holds. Add a CAST.")
    return types.DECIMAL if type_.kind == "decimal" and is_unbounded else type_


def _is_unbounded(type_: DataType) -> bool:
    return type_.kind == "decimal" and (type_.size is None or type_.size > 38)


def local_type(type_: DataType, unbounded: DataType) -> str:
    match type_.kind:
        case "decimal" if _is_unbounded(type_):
            return str(unbounded)
        case "decimal":
            return f"decimal({type_.size},{type_.scale})"
        case "integer":
            return "bigint" if types.holds(types.BIGINT, type_) else "decimal(20,0)"
        case "float":
            return "real" if type_.size == 32 else "double"
        case "timestamp":
            return "timestamptz" if type_.zoned else "timestamp"
        case "boolean" | "date" | "time" | "uuid":
            return type_.kind
    return "blob" if type_.kind == "binary" else "text"


def numbered(columns: Sequence[Column]) -> dict[str, tuple[str, DataType]]:
    return {column.name: (f"c{place}", column.type) for place, column in enumerate(columns)}
