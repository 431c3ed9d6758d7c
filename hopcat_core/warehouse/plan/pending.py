"""The DDL that the next update would run, for the gate's check of the warehouse."""

from hopcat_core.base.text import one_line
from hopcat_core.models import ModelSet
from hopcat_core.warehouse.apply.update import open_update
from hopcat_core.warehouse.options import UpdateOptions, update_command
from hopcat_core.warehouse.plan import ddl
from hopcat_core.warehouse.plan.steps import DefineView, Refuse


def pending_ddl(models: ModelSet) -> dict[str, list[str]]:
    """The DDL that the next load would run, by table id. What must not be run by hand is a comment."""
    tables, found = [table for table in models.tables if table.managed], {}
    convert = update_command(models, "--ddl", "convert")
    with open_update(models, tables, UpdateOptions(dry_run=True, load=False)) as update:
        update.plan(tables, {})
        for plan in update.plans.values():
            table, engine = plan.table, update.engine_of(plan.table)
            name = ddl.name_of(engine, table)
            lines = ddl.statements(engine, name, plan.ddl)
            lines += [
                f"CREATE VIEW {name} -- as its query gives" for step in plan.steps if step == DefineView(True)
            ]
            if isinstance(plan.obstacle, Refuse):
                lines.append(f"-- {one_line(plan.obstacle.reason)}")
            elif plan.layout and not plan.is_view:
                for old, new in ddl.other_kinds(engine, table, plan.wanted, plan.layout):
                    lines.append(f"-- {one_line(old.name)} is {old.type}; {convert} makes it {new}")
            found[table.id] = lines
    return {id_: lines for id_, lines in found.items() if lines}
