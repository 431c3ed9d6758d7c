"""Gives a table the grants, indexes and comments of its plan, in the transaction that loads it."""

from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.plan.ddl import name_of
from hopcat_core.warehouse.plan.steps import AddIndex, Comment, Create, DropIndex, Grant, Revoke, TablePlan


def before_rows(engine: Engine, plan: TablePlan) -> None:
    """An index could stand in the way of a column's new type, and would slow the first rows down."""
    name = name_of(engine, plan.table)
    if plan.is_empty and plan.indexes and not any(isinstance(step, Create) for step in plan.steps):
        engine.drop_indexes(name, [index.stem for index in plan.indexes])
    if stems := [step.stem for step in plan.steps if isinstance(step, DropIndex)]:
        engine.drop_indexes(name, stems)


def after_rows(engine: Engine, plan: TablePlan, *, has_rows: bool) -> None:
    name = name_of(engine, plan.table)
    for index in plan.indexes if plan.is_empty and has_rows else ():
        engine.index(name, index)
    for step in plan.steps:
        match step:
            case AddIndex(index) if not plan.is_empty:
                engine.index(name, index)
            case Grant(role):
                engine.grant(name, role)
            case Revoke(role):
                engine.revoke(name, role)
            case Comment(texts):
                engine.comment(name, dict(texts), is_view=plan.is_view)
