"""A wave's loads as a report."""

from collections.abc import Iterable
from pathlib import Path

from hopcat_core.base.files import write_atomically
from hopcat_core.base.report import Report, Section
from hopcat_core.status.deliveries import reads_section
from hopcat_core.status.loads import load_state
from hopcat_core.wave import Finished, TableDone


def load_section(tables: Iterable[TableDone]) -> Section:
    headers = ("Table", "Layer", "Status", "Added", "Changed", "Removed", "Rows", "Seconds")
    rows = []
    for done in tables:
        result = done.result
        counts = result.rows_added, result.rows_changed, result.rows_removed, result.row_count
        rows.append((done.table.name, result.layer.upper(), result.status, *counts, round(result.seconds, 2)))
    return Section("", "", headers, rows)


def by_message(tables: Iterable[TableDone]) -> dict[str, list[TableDone]]:
    """Each message once, with all the tables that have it."""
    found: dict[str, list[TableDone]] = {}
    for done in tables:
        if done.result.message:
            found.setdefault(done.result.message, []).append(done)
    return found


def _notes(finished: Finished) -> list[Section]:
    rows = [
        (", ".join(done.table.name for done in tables), message)
        for message, tables in by_message(finished.tables).items()
    ]
    return [Section("Notes", "", ("Tables", "Note"), rows)] if rows else []


def write_load_report(group: str, finished: Finished, folder: Path) -> list[Path]:
    """Write a wave's report as Markdown and as HTML, and return the two paths."""
    state = load_state(finished.status, [done.result for done in finished.tables])
    why = [(reason,) for reason in finished.reasons]
    head = Section("", f"{state}. {finished.summary}", ("Why it did not pass",), why)
    sources = [reads_section(finished.sources, "Sources")] if finished.sources else []
    report = Report(f"Load of {group}", [head, load_section(finished.tables), *sources, *_notes(finished)])
    pages = {
        folder / f"load-{finished.load_id or 'plan'}.{suffix}": text
        for suffix, text in (("md", report.markdown()), ("html", report.html()))
    }
    for path, text in pages.items():
        write_atomically(path, text)
    return list(pages)
