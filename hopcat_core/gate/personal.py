"""The part of the model check that keeps personal fields out of the layers and tables that forbid them."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from hopcat_core.base.errors import HopcatError, unknown
from hopcat_core.base.text import first_few
from hopcat_core.models import ModelSet, Table
from hopcat_core.models.check import Problem
from hopcat_core.models.table import LAYERS

if TYPE_CHECKING:
    from hopcat_core.lineage import Ref
    from hopcat_core.personal import Marks


def _matches(table: Table, pattern: str) -> bool:
    names = (table.layer, LAYERS[table.layer], table.name)
    return any(fnmatchcase(name.casefold(), pattern.casefold()) for name in names)


def _forbidding(models: ModelSet) -> list[Table]:
    patterns = models.group.forbid_personal
    return [t for t in models.tables if t.managed and any(_matches(t, pattern) for pattern in patterns)]


def in_models(models: ModelSet) -> Iterator[Problem]:
    """The personal columns that the models would give such tables."""
    known = [*LAYERS, *LAYERS.values()]
    for pattern in models.group.forbid_personal:
        if pattern.casefold() not in known and not any(_matches(table, pattern) for table in models.tables):
            names = (*known, *(table.name for table in models.tables))
            yield Problem("error", "", "", f"`forbid_personal`: {unknown('layer or table', pattern, names)}")
    if not (tables := _forbidding(models)):
        return
    from hopcat_core.lineage import ROWS
    from hopcat_core.personal import marks_of

    marks = marks_of(models)
    for table in tables:
        origins = marks.origins(table.id)
        if ROWS in origins:
            what = f"Its SQL cannot be traced, so it may hold {_named(marks, origins[ROWS])}."
            yield _problem(models, table, what, "Write the SQL more plainly.")
            continue
        modelled = {column.name for column in marks.modelled(table)} if origins else set()
        for name in (name for name in origins if name in modelled):
            what = f"Its column {name} is made from {_named(marks, origins[name])}."
            yield _problem(models, table, what, "Take the column out of the model.")


def in_warehouse(models: ModelSet) -> Iterator[Problem]:
    """The personal columns that have left such tables' models, and still hold values."""
    if not (tables := _forbidding(models)):
        return
    from hopcat_core.personal import marks_of
    from hopcat_core.warehouse.sessions import open_homes

    if not (marks := marks_of(models)).exist:
        return
    try:
        with open_homes(models, tables, write=False) as homes:
            for table in tables:
                engine = homes[table.id].engine
                if (stored := engine.stored(table.target.schema, table.physical)) is None or stored.view:
                    continue
                name = engine.table(table.target.schema, table.physical)
                modelled = {column.name.casefold() for column in marks.modelled(table)}
                retired = (column for column in stored.layout.names if column.casefold() not in modelled)
                for column, origins in marks.left_over(table, retired).items():
                    if engine.first(f"SELECT 1 FROM {name} WHERE {engine.quote(column)} IS NOT NULL"):
                        held = _named(marks, origins)
                        what = f"Its column {column} has left the model, but still holds {held}."
                        remedy = f"Drop it: `ALTER TABLE {name} DROP COLUMN {engine.quote(column)}`."
                        yield _problem(models, table, what, remedy)
    except HopcatError as error:
        yield Problem("error", "", "", f"`forbid_personal` could not be checked in the warehouse. {error}")


def _named(marks: "Marks", origins: Sequence["Ref"]) -> str:
    marked = (ref for ref in origins if ref.column in marks.contracts[ref.node].personal)
    return first_few([f"{marks.contracts[ref.node].name}.{ref.column}" for ref in marked], 3)


def _problem(models: ModelSet, table: Table, what: str, remedy: str) -> Problem:
    model = models.model_of(table)
    message = f"{what} The group {models.name} forbids personal fields here. {remedy}"
    return Problem("error", model.name if model else "", table.name, message)
