"""A harvest, a source's read and a table's load as Dagster metadata."""

from collections.abc import Iterable
from typing import Any

import dagster as dg

from hopcat_core.base import markdown
from hopcat_core.base.report import Section
from hopcat_core.base.secrets import redact
from hopcat_core.base.text import when
from hopcat_core.harvest import HarvestRun, drift_section
from hopcat_core.ops import Ops, harvests
from hopcat_core.ops.loads import LoadedTable, SourceRead
from hopcat_core.status.deliveries import is_waiting, reads_section
from hopcat_dagster.graph import GroupAssets

MAX_ROWS = 100
MAX_SQL = 20_000
Metadata = dict[str, Any]


def table_value(section: Section, empty: str) -> dg.MarkdownMetadataValue:
    rows = section.rows[:MAX_ROWS]
    text = markdown.table(section.headers, rows) if rows else empty
    if len(rows) < len(section.rows):
        text += f"\n\nThe first {len(rows)} of {len(section.rows):,}."
    return dg.MetadataValue.md(text)


def of_harvest(run: HarvestRun, ops: Ops) -> Metadata:
    recent = [
        (
            when(summary.finished_at),
            summary.status,
            summary.subject_count,
            summary.change_count,
            summary.harvest_run_id[:8],
        )
        for summary in harvests.list_runs(ops, run.resource_group_name, limit=10)
    ]
    headers = ("Finished (UTC)", "Status", "Sources", "Changes", "Run")
    return {
        "harvest_run_id": run.harvest_run_id,
        "status": run.status,
        "baseline": run.expected_baseline,
        "sources": run.subject_count,
        "not looked at": run.error_count,
        "found then": table_value(drift_section(run), "No drift."),
        "runs": table_value(Section(headers=headers, rows=recent), "History is off."),
    }


def of_table(result: LoadedTable, load_date: object, sql: Iterable[str] = ()) -> Metadata:
    metadata: Metadata = {
        "dagster/row_count": result.row_count,
        "rows added": result.rows_added,
        "rows changed": result.rows_changed or None,
        "rows removed": result.rows_removed or None,
        "rows quarantined": result.rows_quarantined or None,
        "seconds": round(float(result.seconds), 3),
        "load date": str(load_date),
        "note": result.message or None,
    }
    if script := redact(";\n\n".join(sql)):
        metadata["sql"] = dg.MetadataValue.md(markdown.code_block(script[:MAX_SQL], "sql"))
    return {name: value for name, value in metadata.items() if value is not None}


def of_read(read: SourceRead) -> Metadata:
    metadata: Metadata = {
        "method": read.method,
        "why": read.why or None,
        "rows read": read.rows_read,
        "rows changed": read.rows_changed,
        "rows rejected": read.rows_rejected,
        "deliveries waiting": read.waiting,
        "note": " ".join(filter(None, (is_waiting(read), read.message))) or None,
    }
    return {name: value for name, value in metadata.items() if value is not None}


def of_sources(group: GroupAssets, table_id: str, reads: Iterable[SourceRead]) -> Metadata:
    """For a table, what its load read of its own sources."""
    table = group.tables.get(group.keys[table_id])
    names = {contract.name for contract in group.models.contracts.all(table.sources)} if table else set()
    if not (own := [read for read in reads if read.name in names]):
        return {}
    return {
        "rows read": sum(read.rows_read for read in own),
        "rows rejected": sum(read.rows_rejected for read in own),
        "sources": table_value(reads_section(own), ""),
    }
