"""The target axes: models against contracts and published lineage, and the warehouse against models."""

from collections.abc import Iterator, Sequence

import msgspec

from hopcat_core.base.errors import HopcatError
from hopcat_core.gate.findings import Finding, Judge
from hopcat_core.hop.lineage_records import Inputs, Tables, lineage_records, traced_tables
from hopcat_core.lineage import Reach
from hopcat_core.models import Table
from hopcat_core.models.mappings import is_narrower
from hopcat_core.project.controls import Severity


def _reach(table: Table, *columns: str) -> list[Reach]:
    return [Reach(table.id, table.name, table.layer, columns, not columns, False)]


def narrow_columns(judge: Judge, tables: Sequence[Table]) -> Iterator[Finding]:
    """Vault columns whose model declares a type that cannot hold all that the contract allows."""
    models = judge.models
    for table in (table for table in tables if table.managed and table.layer == "dv"):
        for column in judge.lineage.columns(table):
            for source, name, how in column.inputs:
                if not isinstance(source, str) or how != "copy" or column.role == "technical":
                    continue
                key, field = models.contracts[source].key, models.contracts[source].layout.column(name)
                if field and is_narrower(column.type, field.type):
                    yield Finding(
                        source=key,
                        kind="MODEL_ATTRIBUTE_NARROWER",
                        severity="BLOCKING",
                        field=field.name,
                        detail=f"it is {field.type}, but {table.name}.{column.name} is {column.type}",
                        impact=_reach(table, column.name),
                        advice=f"Make {column.name} {field.type} in the model of {table.name} "
                        "(`hopcat model align` does so in a .hdv), then:",
                        fix=judge.command("update"),
                        ddl=judge.widening(key, field.name, field.type),
                    )


def missing_ddl(judge: Judge, tables: Sequence[Table], expect_creation: bool) -> Iterator[Finding]:
    from hopcat_core.warehouse import pending_ddl

    finding = Finding(source="", kind="TARGET_DDL_REQUIRED", severity="WARNING", fix=judge.command("update"))
    try:
        pending = pending_ddl(judge.models)
    except HopcatError as error:
        yield msgspec.structs.replace(finding, detail=f"The warehouse could not be checked. {error}")
        return
    for table in (table for table in tables if table.id in pending):
        ddl = pending[table.id]
        missing = any(statement.startswith("CREATE") for statement in ddl)
        if not (missing and expect_creation):
            detail = "it is not in the warehouse" if missing else "the warehouse lacks columns or widths"
            yield msgspec.structs.replace(
                finding, table=table.name, detail=detail, impact=_reach(table), ddl=ddl
            )


def lineage_drift(judge: Judge) -> Iterator[Finding]:
    """How the models differ from the lineage that their last load published. This never fails the gate."""
    models = judge.models
    for model in models.models:
        contracts = lineage_records(models, judge.lineage, model)
        published = traced_tables(models.published_in(model).records(contracts[0].namespace))
        for kind, table, detail in _table_changes(published, traced_tables(contracts)) if published else ():
            severity: Severity = "INFO" if kind.endswith("ADDED") else "WARNING"
            yield Finding(
                source="", table=table, kind=f"LINEAGE_{kind}", severity=severity, detail=detail,
                advice="If it is meant, the next load publishes it:", fix=judge.command("update"),
                advisory=True,
            )  # fmt: skip


def _table_changes(old: Tables, new: Tables) -> Iterator[tuple[str, str, str]]:
    def sources(tables: Tables) -> Inputs:
        return {name: frozenset[str]().union(*inputs.values()) for name, (_, inputs) in tables.items()}

    for what, name, detail in _names(sources(old), sources(new)):
        yield f"TABLE_{what}", name, detail
    for name in (name for name in old if name in new):
        (was, before), (physical, after) = old[name], new[name]
        if was.casefold() != physical.casefold():
            yield "TABLE_RENAMED", name, f"it was stored as {was}, and now as {physical}"
        for what, column, detail in _names(before, after):
            yield f"FIELD_{what}", name, f"{column} {detail}".strip()
        for column, inputs in before.items():
            if inputs and after.get(column) and inputs != after[column]:
                then, now = (", ".join(sorted(fields)) for fields in (inputs, after[column]))
                yield "MAPPING_CHANGED", name, f"{column} took {then}, and now takes {now}"


def _names(old: Inputs, new: Inputs) -> Iterator[tuple[str, str, str]]:
    """What went and what came. One that went and one that came with the same inputs are a rename."""
    added = [name for name in new if name not in old]
    for name in (name for name in old if name not in new):
        if renamed := next((other for other in added if new[other] == old[name] and old[name]), None):
            added.remove(renamed)
            yield "RENAMED", name, f"is now {renamed}"
        else:
            yield "REMOVED", name, ""
    yield from (("ADDED", name, "") for name in added)
