"""The DDL that brings a table up to its model. Unless asked for more, it only creates, adds and widens."""

from collections.abc import Sequence

from hopcat_core.base.errors import LoadError, ProjectError
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.sql import quote, quote_all
from hopcat_core.base.text import one_line
from hopcat_core.base.types import TEXT, DataType, common_type, direction, holds
from hopcat_core.models import ModelSet, Table
from hopcat_core.models.layout import Layouts, TargetColumn, primary_key
from hopcat_core.models.vault import Hub, Link, Satellite, Status
from hopcat_core.project import Connection
from hopcat_core.warehouse.engines import Engine, Stored, engine_for
from hopcat_core.warehouse.journal.state import State
from hopcat_core.warehouse.options import update_command
from hopcat_core.warehouse.plan.meaning import missing_column
from hopcat_core.warehouse.sql.values import Risk, Value, as_text, convert, refuse_loss

WIDEN = "SET DATA TYPE"
Retyped = tuple[Column, DataType]
"""A stored column, and the type of another kind that it should have."""


def name_of(engine: Engine, table: Table) -> str:
    return engine.table(table.target.schema, table.physical)


def widen(engine: Engine, name: str, column: str, type_: DataType) -> str:
    using = f" USING {engine.cast(quote(column), type_)}" * engine.converts_on_request
    return f"ALTER TABLE {name} ALTER COLUMN {quote(column)} {WIDEN} {engine.sql_type(type_)}{using}"


def other_kinds(
    engine: Engine, table: Table, wanted: Sequence[TargetColumn], stored: Layout
) -> list[Retyped]:
    """The stored columns that are of another kind than their model's. A hash key is the recipe's affair."""
    columns = (c for c in wanted if not _is_hash(table, c))
    pairs = ((stored.column(c.name), engine.storable(c.type, native=_from_sql(c))) for c in columns)
    return [
        (old, new)
        for old, new in pairs
        if old
        and engine.sql_type(old.type) != engine.sql_type(new)
        and direction(old.type, new) == "changes kind"
    ]


def refuse_lossy(engine: Engine, table: Table, kinds: Sequence[Retyped]) -> None:
    risks = []
    for old, new in kinds:
        value = Value(quote(old.name), old.type, f"The stored {table.name}.{old.name}")
        sql, loss = convert(engine, value, new)
        if old.type.kind == "text":  # '007' is not the number 7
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
        else widen(engine, name_of(engine, table), column, new)
    )


def pending_ddl(models: ModelSet) -> dict[str, list[str]]:
    """What the next update would run, by table id. For a table made by SQL, only whether it is missing."""
    layouts, found = Layouts(models), {}
    tables = [table for table in models.tables if table.managed]
    for name in dict.fromkeys(table.target.connection for table in tables):
        engine = engine_for(models.project.connection(name))
        engine.dry = True
        with engine.open(write=False):
            for table in (each for each in tables if each.target.connection == name):
                stored = engine.stored(table.target.schema, table.physical)
                if table.queries:
                    found[table.id] = [f"CREATE TABLE {name_of(engine, table)} -- as its query gives"] * (
                        not stored
                    )
                else:
                    found[table.id] = _pending(models, engine, table, layouts.of(table), stored)
    return {id_: statements for id_, statements in found.items() if statements}


def _pending(
    models: ModelSet, engine: Engine, table: Table, wanted: Sequence[TargetColumn], stored: Stored | None
) -> list[str]:
    """What must not be run by hand is only a comment."""
    name, layout = name_of(engine, table), stored.layout if stored else Layout(())
    refusal = missing_column(models, name, table, wanted, layout, State()) if stored else None
    if refusal and engine.has_rows(name):
        return [f"-- {one_line(refusal)}"]
    kinds = other_kinds(engine, table, wanted, layout)
    command = update_command(models, "--ddl", "convert")
    comments = (f"-- {one_line(old.name)} is {old.type}; {command} makes it {new}" for old, new in kinds)
    return [*plan(engine, table, wanted, stored)[0], *comments]


def plan(
    engine: Engine,
    table: Table,
    wanted: Sequence[TargetColumn],
    stored: Stored | None,
    kinds: Sequence[Retyped] = (),
) -> tuple[list[str], Layout]:
    """The statements that are needed, and the table's columns once they have run."""
    name = name_of(engine, table)
    columns = [Column(each.name, engine.storable(each.type, native=_from_sql(each))) for each in wanted]
    if stored is None:
        hashes = {c.name for c in wanted if _is_hash(table, c)}
        definitions = ",\n  ".join(
            f"{quote(c.name)} {(engine.hash_type if c.name in hashes else engine.sql_type)(c.type)}"
            for c in columns
        )
        return [f"CREATE TABLE {name} (\n  {definitions}\n)"], Layout(tuple(columns))
    if stored.view:
        raise LoadError(f"{name} is a view in the warehouse, but a table in the model. Drop the view.")
    statements, after = [], {each.name: each for each in stored.layout.columns}
    for column in columns:
        existing = stored.layout.column(column.name)
        if existing is None:
            statements.append(
                f"ALTER TABLE {name} ADD COLUMN {quote(column.name)} {engine.sql_type(column.type)}"
            )
            after[column.name] = column
        elif engine.sql_type(existing.type) == engine.sql_type(column.type):  # it may keep no lengths
            after[existing.name] = Column(existing.name, column.type)
        elif (wider := _widened(engine, existing.type, column.type)) is not None:
            statements.append(widen(engine, name, existing.name, wider))
            after[existing.name] = Column(existing.name, wider)
    for old, new in kinds:
        statements.append(widen(engine, name, old.name, new))
        after[old.name] = Column(old.name, new)
    return statements, Layout(tuple(after.values()))


def _from_sql(column: TargetColumn) -> bool:
    """Whether the warehouse itself gave the type, rather than a source."""
    return not any(isinstance(each.owner, str) for each in column.inputs)


def _widened(engine: Engine, stored: DataType, wanted: DataType) -> DataType | None:
    """A column of another kind is left as it is; its values are converted, and checked."""
    if stored.fixed and wanted.kind == stored.kind and wanted.size and wanted.size <= (stored.size or 0):
        return None
    if holds(stored, wanted) or direction(stored, wanted) == "changes kind":
        return None
    wider = engine.storable(common_type(stored, wanted))
    return wider if holds(wider, stored) and engine.sql_type(wider) != engine.sql_type(stored) else None


def constraints(engine: Engine, table: Table) -> list[str]:
    """The keys that the model asks for. They are built after a new table's first load, which is faster."""
    name, statements = name_of(engine, table), []
    if not engine.has_constraints:
        return []
    if table.target.primary_keys and (key := primary_key(table)):
        statements.append(f"ALTER TABLE {name} ADD PRIMARY KEY ({quote_all(key)})")
    for column, parent in _references(table) if table.target.foreign_keys else ():
        stored = engine.stored(parent.target.schema, parent.physical)
        if stored and len(stored.layout.primary_key) == 1:
            statements.append(
                f"ALTER TABLE {name} ADD FOREIGN KEY ({quote(column)}) REFERENCES {name_of(engine, parent)}"
            )
    return statements


def _references(table: Table) -> list[tuple[str, Hub | Link]]:
    if isinstance(table, Link):
        return [(end.column, end.hub) for end in table.ends]
    if isinstance(table, Satellite | Status):
        parent = (table.satellite if isinstance(table, Status) else table).parent
        return [(parent.hash_key, parent)]
    return []
