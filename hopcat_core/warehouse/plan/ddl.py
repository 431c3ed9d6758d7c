"""The DDL that brings a table up to its model. Unless asked for more, it only creates, adds and widens."""

from collections.abc import Iterable, Sequence

from hopcat_core.base.errors import LoadError, ProjectError
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.types import TEXT, DataType, common_type, direction, holds
from hopcat_core.models import ModelSet, Table
from hopcat_core.models.layout import TargetColumn
from hopcat_core.project import Connection
from hopcat_core.warehouse.engines import Engine, engine_for
from hopcat_core.warehouse.plan.steps import AddColumn, Convert, Create, Ddl, Widen
from hopcat_core.warehouse.sql.values import Risk, Value, as_text, convert, refuse_loss

Retyped = tuple[Column, DataType]
"""A stored column, and the type of another kind that it should have."""


def name_of(engine: Engine, table: Table) -> str:
    return engine.table(table.target.schema, table.physical)


def other_kinds(
    engine: Engine, table: Table, wanted: Sequence[TargetColumn], stored: Layout
) -> list[Retyped]:
    """The stored columns that are of another kind than their model's. A hash key is the recipe's affair."""
    columns = (column for column in wanted if not _is_hash(table, column))
    pairs = (
        (stored.column(column.name), engine.storable(column.type, native=_from_sql(column)))
        for column in columns
    )
    return [
        (old, new)
        for old, new in pairs
        if old
        and engine.sql_type(old.type) != engine.sql_type(new)
        and direction(old.type, new) == "changes kind"
    ]


def refuse_lossy(engine: Engine, table: Table, steps: Sequence[Convert]) -> None:
    risks = []
    for step in steps:
        value, new = (
            Value(engine.quote(step.column), step.old, f"The stored {table.name}.{step.column}"),
            step.new,
        )
        sql, loss = convert(engine, value, new)
        if step.old.kind == "text":  # '007' is not the number 7
            loss = f"{value.sql} NOT IN ({as_text(engine, Value(sql, new))}, {engine.cast(sql, TEXT)})"
        if loss:
            risks.append(Risk(value, loss, f"{new}. Correct that row, or leave the column as it is.", True))
    refuse_loss(engine, name_of(engine, table), risks)


def _is_hash(table: Table, column: TargetColumn) -> bool:
    return table.layer == "dv" and column.role in ("hash key", "parent key")


def widening_sql(models: ModelSet, table: Table, column: str, old: DataType, new: DataType) -> str:
    """The statement that would change a column's type, offline; empty if the engine stores both alike."""
    name = table.target.connection
    try:
        engine = engine_for(models.project.connection(name))
    except ProjectError:  # its password need not be set
        engine = engine_for(Connection(name, models.project.dialect(name)))
    old, new = engine.storable(old), engine.storable(new)
    return (
        ""
        if engine.sql_type(old) == engine.sql_type(new)
        else "; ".join(engine.widening(name_of(engine, table), column, old, new))
    )


def changes(
    engine: Engine,
    table: Table,
    wanted: Sequence[TargetColumn],
    stored: Layout | None,
    *,
    convert: bool = False,
) -> tuple[list[Ddl], Layout]:
    """The steps that are needed, and the table's columns once they have run."""
    columns = [
        Column(modelled.name, engine.storable(modelled.type, native=_from_sql(modelled)))
        for modelled in wanted
    ]
    if reserved := next(
        (modelled.name for modelled in wanted if modelled.name in engine.can.reserved_columns), None
    ):
        raise LoadError(
            f"'{engine.connection.name}' keeps the column name {reserved} for itself. Give it another "
            f"name in the model, as in `attributes: [{{source_{reserved}: {reserved}}}]`."
        )
    if stored is None:
        hashes = frozenset(column.name for column in wanted if _is_hash(table, column))
        return [Create(tuple(columns), hashes)], Layout(tuple(columns))
    steps, after = list[Ddl](), {column.name: column for column in stored.columns}
    for column in columns:
        existing = stored.column(column.name)
        if existing is None:
            steps.append(AddColumn(column.name, column.type))
            after[column.name] = column
        elif existing.type == column.type or engine.sql_type(existing.type) == engine.sql_type(column.type):
            after[existing.name] = Column(existing.name, column.type)  # the engine may keep no lengths
        elif (wider := _widened(engine, existing.type, column.type)) is not None:
            steps.append(Widen(existing.name, existing.type, wider))
            after[existing.name] = Column(existing.name, wider)
    for old, new in other_kinds(engine, table, wanted, stored) if convert else ():
        steps.append(Convert(old.name, old.type, new))
        after[old.name] = Column(old.name, new)
    return steps, Layout(tuple(after.values()))


def statements(engine: Engine, name: str, steps: Iterable[Ddl]) -> list[str]:
    """Steps as SQL, for the table of that SQL name."""
    return [statement for step in steps for statement in _spelled(engine, name, step)]


def _spelled(engine: Engine, name: str, step: Ddl) -> list[str]:
    match step:
        case Create(columns, hashes):
            definitions = ",\n  ".join(
                f"{engine.quote(new.name)} "
                f"{engine.hash_type(new.type) if new.name in hashes else engine.sql_type(new.type)}"
                for new in columns
            )
            return [f"CREATE TABLE {name} (\n  {definitions}\n)"]
        case AddColumn(column, type_):
            return [f"ALTER TABLE {name} ADD COLUMN {engine.quote(column)} {engine.sql_type(type_)}"]
        case Widen(column, old, new):
            return engine.widening(name, column, old, new)


def _from_sql(column: TargetColumn) -> bool:
    """Whether the warehouse itself gave the type, rather than a source."""
    return not any(isinstance(input_.owner, str) for input_ in column.inputs)


def _widened(engine: Engine, stored: DataType, wanted: DataType) -> DataType | None:
    """A column of another kind is left as it is; its values are converted, and checked."""
    if stored.fixed and wanted.kind == stored.kind and wanted.size and wanted.size <= (stored.size or 0):
        return None
    if holds(stored, wanted) or direction(stored, wanted) == "changes kind":
        return None
    wider = engine.storable(common_type(stored, wanted))
    return wider if holds(wider, stored) and engine.sql_type(wider) != engine.sql_type(stored) else None


def refuse_null_key(engine: Engine, table: Table) -> None:
    """A driving key or a part of a reference's key may be NULL, but not in a primary key."""
    for column in table.primary_key if len(table.primary_key) > 1 else ():
        if engine.first(f"SELECT 1 FROM {name_of(engine, table)} WHERE {engine.quote(column)} IS NULL"):
            raise LoadError(
                f"{column} is NULL in some rows, so it cannot be part of a primary key. Mend the source, "
                "or take `primary_keys` out of the model."
            )


def constraints(engine: Engine, table: Table) -> list[str]:
    """The keys that the model asks for. They are built after a new table's first load, which is faster."""
    name, statements = name_of(engine, table), []
    if not engine.can.constraints:
        return []
    if table.target.primary_keys and (key := table.primary_key):
        statements.append(f"ALTER TABLE {name} ADD PRIMARY KEY ({engine.quote_all(key)})")
    for column, parent in table.references if table.target.foreign_keys else ():
        stored = engine.stored(parent.target.schema, parent.physical)
        if stored and len(stored.layout.primary_key) == 1:
            statements.append(
                f"ALTER TABLE {name} ADD FOREIGN KEY ({engine.quote(column)}) "
                f"REFERENCES {name_of(engine, parent)}"
            )
    return statements
