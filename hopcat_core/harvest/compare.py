"""Turns what discovery found into the subjects and changes of a run."""

from collections.abc import Mapping, Sequence
from functools import cache

from msgspec.structs import replace

from hopcat_core.base.errors import Forbidden, HopcatError, SourceGone, Unreachable
from hopcat_core.base.files import digest
from hopcat_core.base.layout import Layout
from hopcat_core.catalog import Contract, row_filter
from hopcat_core.catalog.stored import location_parts
from hopcat_core.harvest.diff import Diff
from hopcat_core.models import ModelSet
from hopcat_core.ops import Ops, given_or_open, harvests, now
from hopcat_core.ops.harvest_run import Cause, Change, FirstSeen, HarvestRun, Subject
from hopcat_core.ops.looks import printable
from hopcat_core.sources import Discovery

_CAUSES: dict[type, Cause] = {SourceGone: "gone", Forbidden: "forbidden", Unreachable: "unreachable"}


def contract_fingerprint(contract: Contract, layout: Layout) -> str:
    """Changes with a contract's layout or location; not with its descriptions, rules or acknowledgements."""
    return digest((layout, *location_parts(contract)))


class Comparison:
    """Compares discovered layouts with contracts.

    Harvest history is opened only for an inexact contract, to read how its columns were first seen.
    """

    def __init__(
        self, models: ModelSet, ops: Ops | None, database: str | None = None, schema: str | None = None
    ) -> None:
        self.models = models
        self.seen: FirstSeen = {}
        """The columns that agreed with an inexact contract for the first time."""
        self.notes: list[str] = []
        self._history = ops, models.project, database, schema
        self._first_seen = cache(self._read_first_seen)
        self._dialect = cache(models.project.dialect)

    def run(
        self,
        contracts: Mapping[str, Contract],
        baseline: Mapping[str, Contract],
        found: Mapping[str, Discovery],
    ) -> HarvestRun:
        """`contracts` say where the sources are, and `baseline` what is expected of them."""
        subjects, changes = [], list[Change]()
        expected: dict[str, Layout] = {}
        layouts: dict[str, Layout] = {}
        odd_files = {
            key: {printable(name): layout for name, layout in found[key].odd_files.items()}
            for key in contracts
            if found[key].odd_files
        }
        for key, contract in sorted(contracts.items()):
            discovery, working = found[key], contract.layout
            subject = self._subject(contract, discovery, contract_fingerprint(contract, working))
            if key in baseline:
                expected[key] = working if baseline[key] is contract else baseline[key].layout
            if discovery.layout is not None:  # one object for equal layouts, so that it is stored once
                layouts[key] = working if discovery.layout == working else discovery.layout
            if discovery.layout is None:
                cause = _CAUSES.get(type(discovery.error), "unreadable")
                status = "UNAVAILABLE" if cause in ("gone", "unreachable") else "ERROR"
                subject = replace(
                    subject, discovery_status=status, cause=cause, message=printable(str(discovery.error))
                )
            elif key not in baseline:
                message = f"The baseline version has no contract {contract.name}."
                subject = replace(subject, discovery_status="ERROR", cause="no baseline", message=message)
            else:
                diff = Diff(
                    baseline[key], expected[key], subject.source_type, self._has_lengths(contract),
                    discovery.schema, self._first_seen, self.seen,
                )  # fmt: skip
                own = diff.changes(layouts[key], odd_files.get(key, {}))
                in_sync = all(change.severity == "INFO" for change in own)
                subject = replace(subject, in_sync=in_sync, change_count=len(own))
                changes += own
                if row_filter.unaccepted(contract, hidden := row_filter.described(discovery.row_filters)):
                    subject = replace(
                        subject, discovery_status="ERROR", in_sync=False, cause="filtered", message=hidden
                    )
            subjects.append(subject)
        errors = sum(subject.discovery_status != "OK" for subject in subjects)
        return HarvestRun(
            harvest_run_id="",
            finished_at=now(),
            resource_group_name=self.models.name,
            catalog_connection=self.models.catalog.name,
            status="SUCCESS" if not errors else "PARTIAL" if errors < len(subjects) else "FAILED",
            subject_count=len(subjects),
            change_count=len(changes),
            error_count=errors,
            subjects_with_changes=sum(subject.change_count > 0 for subject in subjects),
            drift_fingerprint=_drift_fingerprint(subjects, changes),
            subjects=subjects,
            changes=[replace(change, change_seq=position) for position, change in enumerate(changes)],
            expected=expected,
            layouts=layouts,
            odd_files=odd_files,
            notes=self.notes,
        )

    def _read_first_seen(self) -> FirstSeen:
        if not (self._history[0] or self.models.group.harvest.history):
            return {}
        try:
            with given_or_open(*self._history) as ops:
                return harvests.first_seen(ops)
        except HopcatError as error:
            self.notes.append(f"What the contracts do not record is not compared with history. {error}")
            return {}

    def _subject(self, contract: Contract, discovery: Discovery, fingerprint: str) -> Subject:
        table = contract.table
        return Subject(
            contract.key,
            self.models.contracts.holder(contract).name,
            contract.kind,
            table.connection or None,
            discovery.schema or table.schema or None,
            table.table or None,
            contract_fingerprint=fingerprint,
        )

    def _has_lengths(self, contract: Contract) -> bool:
        connection = contract.connection
        return bool(connection) and self._dialect(connection) != "duckdb"


def _drift_fingerprint(subjects: Sequence[Subject], changes: Sequence[Change]) -> str:
    unseen = [(subject.subject_key, subject.cause) for subject in subjects if subject.cause]
    drift = [
        (change.subject_key, change.change_kind, change.field_name, change.signature)
        for change in changes
        if change.severity != "INFO"
    ]
    return digest((unseen, drift)) if unseen or drift else ""
