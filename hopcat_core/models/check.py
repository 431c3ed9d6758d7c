"""The model check: what would fail or mislead in a load, found without opening a connection."""

from collections.abc import Mapping
from functools import cache, partial
from types import MappingProxyType

import msgspec

from hopcat_core.base import types
from hopcat_core.base.errors import ProjectError
from hopcat_core.base.layout import Column, Layout, by_name
from hopcat_core.models import sqltext
from hopcat_core.models.kinds.fact import Fact
from hopcat_core.models.layout import Layouts
from hopcat_core.models.mappings import check_mapping
from hopcat_core.models.modelset import ModelSet
from hopcat_core.models.prefixed_lookups import lookup_faults
from hopcat_core.models.table import Findings, Query, Severity, Table, repeated
from hopcat_core.models.vault import VaultTable

MAX_NAME_BYTES = 63


class Problem(msgspec.Struct, frozen=True):
    severity: Severity
    model: str
    table: str
    """Empty for a problem of the whole model or group."""
    message: str


def check_models(models: ModelSet, live: Mapping[str, Layout] = MappingProxyType({})) -> list[Problem]:
    """Errors first. Where `live` has a source's layout, by record key, mappings are checked against it."""
    problems = []
    for model in models.models:
        problems += [Problem("error", model.name, "", refusal) for refusal in model.refusals]
        if not model.tables:
            problems.append(Problem("warning", model.name, "", "It defines no tables."))
    try:
        tables = {table.id: table for table in models.tables}
    except ProjectError as error:
        return [*problems, Problem("error", "", "", str(error))]
    layouts = Layouts(models, cache(partial(_described, models)))
    for model in models.models:
        for table in model.tables:
            try:
                for severity, message in _check(tables.get(table.id, table), layouts, live):
                    problems.append(Problem(severity, model.name, table.name, message))
            except ProjectError as error:
                problems.append(Problem("error", model.name, table.name, str(error)))
    return sorted(dict.fromkeys(problems), key=lambda problem: problem.severity)


def _described(models: ModelSet, table: Table, query: Query) -> Layout | None:
    """The names of a query's columns, where its text states them all."""
    if query.is_whole_contract:
        return models.contracts[query.sources[0][1]].layout
    tree = sqltext.parse(query.sql, models.dialect(table, query))
    if (
        tree
        and tree.selects
        and all(select.key in ("alias", "column") and not select.is_star for select in tree.selects)
    ):
        return Layout(tuple(Column(select.output_name, types.TEXT) for select in tree.selects))
    return None


def _check(table: Table, layouts: Layouts, live: Mapping[str, Layout]) -> Findings:
    models = layouts.models
    if not table.is_stored:
        yield from table.faults(models)
    if not table.managed:
        return
    dialect = models.project.dialect(table.target.connection)
    for contract in models.contracts.all(filter(None, table.sources)):
        if contract.kind == "PIPELINE" and not by_name(contract.name, models.project.config.feeds.items()):
            yield (
                "error",
                f"{contract.name} is a Hop pipeline. Name a file or function under `feeds` in hopcat.yaml.",
            )
    for parent in table.parents:
        if parent.target.connection.casefold() != table.target.connection.casefold():
            here, there = (models.project.connection(own.target.connection) for own in (table, parent))
            if here.address != there.address:
                yield "error", f"It is on '{here.name}', but {parent.name} is on '{there.name}'. Use one."
    found = list(table.faults(models))
    yield from found
    if any(severity == "error" for severity, _ in found):
        return  # its layout cannot be worked out
    columns = layouts.of(table)
    layouts.source_fields(table)
    names = [column.name for column in columns]
    for name in repeated(names):
        yield "error", f"It has two columns named {name}. Rename one."
    for name in (table.physical, *names):
        if len(name.encode()) > MAX_NAME_BYTES:
            severity: Severity = "error" if dialect == "postgresql" else "warning"
            yield severity, f"PostgreSQL cuts the name {name} to {MAX_NAME_BYTES} bytes. Shorten it."
    yield from (("error", fault) for fault in table.unknown_columns(names) if names)
    if table.grants and dialect == "trino":
        yield "warning", "hopcat gives no `grants` on Trino. Use Trino's own access control."
    for input_ in table.row_inputs:
        described = isinstance(input_.owner, Query) and layouts.describe(table, input_.owner)
        if described and not described.column(input_.column):
            yield "error", f"Its query has no column {input_.column}."
    yield from table.misfits(models)
    if isinstance(table, Fact):
        yield from lookup_faults(models, table)
    if isinstance(table, VaultTable):
        for column in columns:
            yield from check_mapping(table, column, models, live)
