"""The group's latest harvests, as the site holds them."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from hopcat_core.base.errors import HopcatError
from hopcat_core.base.layout import Layout
from hopcat_core.exports.site.contracts import type_of
from hopcat_core.models import ModelSet
from hopcat_core.ops import harvests, open_ops
from hopcat_core.ops.harvest_run import Change, HarvestRun

Verdict = Callable[[Change], str]


class _Change(msgspec.Struct, frozen=True):
    verdict: str
    kind: str
    field: str | None
    summary: str


class _HarvestedSource(msgspec.Struct, frozen=True):
    """What a harvest saw of one source. The error's own words are left out, since they may quote data."""

    id: str
    name: str
    kind: str
    connection: str
    table: str
    outcome: str
    cause: str
    changes: tuple[_Change, ...]
    expected: int | None
    """The number of a layout, like `discovered`."""
    discovered: int | None


class _Numbered(dict[Hashable, int]):
    """Numbers each distinct value, so that what twenty harvests all saw is held once."""

    def number(self, value: Hashable) -> int:
        return self.setdefault(value, len(self))


def harvests_part(models: ModelSet, limit: int, verdict: Verdict) -> dict[str, Any]:
    """The latest `limit` runs, newest first. `verdict` says what a change amounts to today."""
    runs, looks, layouts = [], _Numbered(), _Numbered()
    with suppress(HopcatError), open_ops(models.project) as ops:  # the status lists that as a problem
        for summary in harvests.list_runs(ops, models.name, limit=limit):
            run = harvests.read_run(ops, summary)
            runs.append(
                {
                    "id": run.harvest_run_id,
                    "when": run.finished_at,
                    "baseline": run.expected_baseline,
                    "changes": run.change_count,
                    "looks": [looks.number(look) for look in _looks(run, layouts, verdict)],
                }
            )
    return {"runs": runs, "looks": list(looks), "layouts": list(layouts)}


def _looks(run: HarvestRun, layouts: _Numbered, verdict: Verdict) -> Iterator[_HarvestedSource]:
    def number(layout: Layout | None) -> int | None:
        if layout is None:
            return None
        return layouts.number(
            tuple((column.name, type_of(column), column.key_position > 0) for column in layout.columns)
        )

    changes = run.changes_by_subject()
    for subject in run.subjects:
        key = subject.subject_key
        yield _HarvestedSource(
            id=key,
            name=subject.name,
            kind=subject.source_type.lower(),
            connection=subject.database_meta_name or "",
            table=subject.table_name or "",
            outcome=subject.discovery_status,
            cause=subject.cause,
            changes=tuple(
                _Change(verdict(change) or "NOT READ", change.change_kind, change.field_name, change.summary)
                for change in changes[key]
            ),
            expected=number(run.expected.get(key)),
            discovered=number(run.layouts.get(key)),
        )
