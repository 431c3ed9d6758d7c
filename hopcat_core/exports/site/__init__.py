"""The group as one HTML file that needs no server, network or other file."""

from contextlib import suppress
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

import msgspec

from hopcat_core.base.errors import HopcatError
from hopcat_core.base.layout import Layout
from hopcat_core.base.secrets import redact
from hopcat_core.catalog import Record, layout_of
from hopcat_core.exports.bus_matrix import bus_matrix
from hopcat_core.exports.journey import journey
from hopcat_core.lineage import ROWS, Lineage, Ref, build_lineage
from hopcat_core.models import ModelSet
from hopcat_core.ops import harvests, now, open_ops

RUNS = 20
_SCRIPTS = ("shared.js", "graph.js", "pages.js")


def site(models: ModelSet, *, runs: int = RUNS) -> str:
    """The page, with the latest `runs` harvests. It holds names, types, SQL and counts, and no data."""
    trip = journey(models)
    records = {record.key: record for record in models.catalog.sources()} | models.sources
    data = {
        "project": trip.project,
        "group": trip.group,
        "description": models.group.description,
        "made": now(),
        "stages": trip.stages,
        "problems": [msgspec.structs.replace(each, cause="") for each in trip.problems],
        "contracts": [_contract(record) for record in records.values()],
        "bus": bus_matrix(models),
        **_graph(models, build_lineage(models)),
        **_harvests(models, runs),
    }
    folder = files(__name__)
    return Template((folder / "page.html").read_text("utf-8")).substitute(
        title=escape(f"{trip.project} · {trip.group}"),
        style=(folder / "site.css").read_text("utf-8"),
        script="\n".join((folder / name).read_text("utf-8") for name in _SCRIPTS),
        data=msgspec.json.encode(data).decode().replace("<", "\\u003c"),
    )


def _graph(models: ModelSet, lineage: Lineage) -> dict[str, Any]:
    """An edge is node, column, node, column and how. Nodes and columns go by number; -1 is the rows."""
    tables = {table.id: table for table in models.tables}
    nodes, places = [], dict[Ref, tuple[int, int]]()
    for i, node in enumerate(lineage.nodes.values()):
        places |= {Ref(node.id, name): (i, j) for j, name in enumerate((ROWS, *node.columns), -1)}
        entry = {
            "id": node.id, "name": node.name, "layer": node.layer, "kind": node.kind,
            "unresolved": node.unresolved,
            "columns": [(each.name, str(each.type), each.role) for each in node.columns.values()],
        }  # fmt: skip
        if (table := tables.get(node.id)) and (model := models.model_of(table)):
            entry["description"] = table.description
            entry["place"] = models.project.portable(model.path).removeprefix("${PROJECT_HOME}/")
            entry["sql"] = redact(";\n\n".join(query.sql for query in table.queries))
        nodes.append(entry)
    return {"nodes": nodes, "edges": [(*places[a], *places[b], how) for a, b, how in lineage.edges]}


def _contract(record: Record) -> dict[str, Any]:
    """Its place is as the contract writes it, with variables left as they are."""
    table, file, iceberg = record.physical_table, record.physical_file, record.physical_iceberg_table
    parts = (
        (table and (table.database_meta_name, table.schema_name, table.table_name))
        or (file and (file.folder, file.include_file_mask))
        or (iceberg and (iceberg.namespace, iceberg.table_name))
        or ()
    )
    layout = layout_of(record)
    parents = {name: key.parent_table for key in layout.foreign_keys for name in key.columns}
    return {
        "id": record.key,
        "name": record.name,
        "kind": record.source.source_type.lower(),
        "description": record.description or "",
        "place": redact(" › ".join(filter(None, parts))),
        "delivery": record.source.delivery_type,
        "tags": record.tags + record.glossary_terms,
        "fields": [
            (*described, parents.get(field.name, ""), field.description or "")
            for described, field in zip(_fields(layout), record.fields, strict=True)
        ],
    }


def _fields(layout: Layout) -> tuple[tuple[str, str, int], ...]:
    return tuple(
        (c.name, f"{c.type}{' not null' * (c.nullable is False)}", c.key_position) for c in layout.columns
    )


def _harvests(models: ModelSet, limit: int) -> dict[str, Any]:
    """Each distinct layout is held once, and subjects give its number."""
    layouts: dict[object, int] = {}

    def number(layout: Layout | None) -> int | None:
        return None if layout is None else layouts.setdefault(_fields(layout), len(layouts))

    runs = []
    with suppress(HopcatError), open_ops(models.project) as ops:  # the journey lists that as a problem
        for summary in harvests.list_runs(ops, models.name, limit=limit):
            run = harvests.read_run(ops, summary)
            changes = run.changes_by_subject()
            subjects = [
                (
                    each.subject_key, each.source_type, each.database_meta_name or "", each.table_name or "",
                    each.discovery_status, each.cause,
                    [(c.severity, c.change_kind, c.field_name, c.summary) for c in changes[each.subject_key]],
                    number(run.expected.get(each.subject_key)), number(run.layouts.get(each.subject_key)),
                )
                for each in run.subjects
            ]  # fmt: skip
            runs.append(
                {
                    "id": run.harvest_run_id, "when": run.finished_at, "status": run.status,
                    "baseline": run.expected_baseline, "changes": run.change_count, "subjects": subjects,
                }
            )  # fmt: skip
    return {"runs": runs, "layouts": list(layouts)}
