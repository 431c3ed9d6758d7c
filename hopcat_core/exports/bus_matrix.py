"""The Kimball bus matrix: which facts use which dimensions."""

import csv
import io
from collections import Counter
from collections.abc import Iterator

import msgspec

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.layout import by_name
from hopcat_core.base.report import Report, Section
from hopcat_core.base.text import csv_cell
from hopcat_core.hop.metadata import read_metadata
from hopcat_core.models import ModelSet, Table
from hopcat_core.models.kinds.dimension import Dimension
from hopcat_core.models.kinds.fact import Fact
from hopcat_core.models.kinds.junk import Junk
from hopcat_core.models.kinds.ranges import Ranges

HEADERS = ("Business", "Level 1", "Level 2", "Level 3", "Fact", "Grain", "Model", "Model file", "Table type")
_LEVELS = ("domain", "level1", "level2", "level3")
_TYPES = {"transaction": "FACT"}


class FactRow(msgspec.Struct, frozen=True):
    process: tuple[str, ...]
    """Business and three levels, some perhaps empty."""
    fact: str
    table: str
    """The fact's id."""
    grain: str
    model: str
    model_file: str
    table_type: str
    roles: list[int]
    """How often it uses each dimension."""


class BusMatrix(msgspec.Struct, frozen=True):
    group: str
    dimensions: list[str]
    facts: list[FactRow]
    warnings: list[str]
    dimension_tables: list[str]
    """The id of each of `dimensions`."""

    def rows(self) -> list[list[str]]:
        marks = {0: "", 1: "X"}
        return [
            [
                *fact.process,
                fact.fact,
                fact.grain,
                fact.model,
                fact.model_file,
                fact.table_type,
                *(marks.get(uses, str(uses)) for uses in fact.roles),
            ]
            for fact in self.facts
        ]

    def csv(self) -> str:
        """The matrix as CSV, with a byte order mark, and `'` before what a spreadsheet would take for a
        formula."""
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(
            map(csv_cell, row) for row in ([*HEADERS, *self.dimensions], *self.rows())
        )
        return "\ufeff" + text.getvalue()

    def html(self) -> str:
        rows = [[" › ".join(filter(None, row[:4])), *row[4:6], *row[len(HEADERS) :]] for row in self.rows()]
        matrix = Section(headers=["Business process", "Fact", "Grain", *self.dimensions], rows=rows)
        notes = [Section(text=note) for note in (self.warnings if rows else ["The group has no facts."])]
        return Report(f"Bus matrix of {self.group}", [matrix, *notes]).html()


def bus_matrix(models: ModelSet) -> BusMatrix:
    facts = [table for table in models.tables if isinstance(table, Fact) and table.fact_kind != "bridge"]
    used = (role.dimension for fact in facts for role in fact.roles)
    labels: dict[tuple[str, str], str] = {}
    for table in (*(table for model in models.models for table in model.tables), *used):
        if isinstance(table, Dimension) and table.label:
            labels[_identity(table)] = table.label
        elif isinstance(table, Dimension | Junk | Ranges):
            labels.setdefault(_identity(table), table.name)
    columns = sorted(labels, key=lambda column: labels[column].casefold())
    rows = []
    for fact in facts:
        model, counts = models.model_of(fact), Counter(_identity(role.dimension) for role in fact.roles)
        assert model is not None
        rows.append(
            FactRow(
                (*fact.process, "", "", "", "")[:4],
                fact.name,
                fact.id,
                fact.grain_text or ", ".join(fact.grain),
                model.name,
                models.project.portable(model.path),
                _TYPES.get(fact.fact_kind, f"{fact.fact_kind.upper()}_FACT"),
                [counts.get(column, 0) for column in columns],
            )
        )
    rows.sort(key=lambda row: [text.casefold() for text in (*row.process, row.fact)])
    return BusMatrix(
        models.name,
        dimensions=[labels[column] for column in columns],
        facts=rows,
        warnings=list(_misfits(models, rows)),
        dimension_tables=[table_id for _, table_id in columns],
    )


def _identity(table: Table) -> tuple[str, str]:
    """What identifies a dimension: its connection and id. One name in two databases is two dimensions."""
    return "" if isinstance(table, Ranges) else table.target.connection.casefold(), table.id


class _Process(msgspec.Struct, rename="camel"):
    name: str
    parent_name: str | None = None


def _misfits(models: ModelSet, rows: list[FactRow]) -> Iterator[str]:
    """A warning for each level of a fact's process that the business process catalog lacks.

    A group that names no catalog is checked against all of them.
    """
    catalogs = read_metadata(models.project, "business-process-catalog")
    if name := models.group.business_process_catalog:
        if (own := by_name(name, catalogs.items())) is None:
            raise ProjectError(
                f"The group '{models.name}': {unknown('business process catalog', name, catalogs)}"
            )
        catalogs = {name: own}
    try:
        levels = [
            [
                process
                for catalog in catalogs.values()
                for process in msgspec.convert(catalog.get(level) or [], list[_Process])
            ]
            for level in _LEVELS
        ]
    except msgspec.ValidationError as error:
        raise ProjectError(f"A file in metadata/business-process-catalog is damaged: {error}.") from None
    for row in rows if catalogs else ():
        for depth, (text, parent) in enumerate(zip(row.process, ("", *row.process), strict=False)):
            known = [
                process.name
                for process in levels[depth]
                if not parent or (process.parent_name or parent).casefold() == parent.casefold()
            ]
            if text and text.casefold() not in map(str.casefold, known):
                yield f"{row.fact}: {unknown(HEADERS[depth].lower(), text, known)}"
