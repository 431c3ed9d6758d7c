"""A harvest as data, and the tables that keep it.

The five `schema_harvest_*` tables are Hop's, column for column. What they cannot hold is in the
`hopcat_*` tables beside them, which have no rows for a run that Hop stored.
"""

from datetime import datetime
from typing import Any, Literal, NamedTuple

import msgspec

from hopcat_core.base.layout import Layout
from hopcat_core.base.types import loses_precision, parse_type
from hopcat_core.ops.store import OpsTable
from hopcat_core.project.controls import Severity

WORKING = "WORKING"
IN_FILE = "in file "
Cause = Literal["", "gone", "forbidden", "unreachable", "unreadable", "no baseline", "filtered"]

# fmt: off
RUN = OpsTable(
    "schema_harvest_run",
    {"harvest_run_id": 64, "started_at": "ts", "finished_at": "ts", "resource_group_name": 255,
     "catalog_connection": 255, "expected_baseline": 128, "status": 16, "subject_count": "int",
     "change_count": "int", "error_count": "int", "subjects_with_changes": "int", "workflow_name": 255,
     "workflow_execution_id": 64, "scope_summary": 2000},
    ("harvest_run_id",),
    {"idx_schema_harvest_run_group": ("resource_group_name",)},
)
SUBJECT = OpsTable(
    "schema_harvest_subject",
    {"harvest_run_id": 64, "subject_key": 512, "catalog_connection": 255, "source_type": 32,
     "database_meta_name": 255, "schema_name": 255, "table_name": 255, "discovery_status": 32,
     "in_sync": "bool", "change_count": "int", "message": 4000},
    ("harvest_run_id", "subject_key"),
    {"idx_schema_harvest_subject_db": ("database_meta_name",)},
)
FIELD = OpsTable(
    "schema_harvest_field",
    {"harvest_run_id": 64, "subject_key": 512, "field_role": 16, "field_name": 255, "hop_type": 64,
     "field_length": 64, "field_precision": 64, "primary_key_position": "int", "source_data_type": 128},
    ("harvest_run_id", "subject_key", "field_role", "field_name"),
)
FK = OpsTable(
    "schema_harvest_fk",
    {"harvest_run_id": 64, "subject_key": 512, "field_role": 16, "constraint_name": 255, "child_schema": 255,
     "child_table": 255, "child_columns": 2000, "parent_schema": 255, "parent_table": 255,
     "parent_columns": 2000},
    ("harvest_run_id", "subject_key", "field_role", "constraint_name"),
)
CHANGE = OpsTable(
    "schema_harvest_change",
    {"harvest_run_id": 64, "change_seq": "int", "subject_key": 512, "change_kind": 64, "field_name": 255,
     "expected_detail": 2000, "actual_detail": 2000, "severity": 16},
    ("harvest_run_id", "change_seq"),
)
RUN_MORE = OpsTable(
    "hopcat_harvest_run",
    {"harvest_run_id": 64, "sequence": "int", "drift_fingerprint": 64},
    ("harvest_run_id",),
    {"idx_hopcat_harvest_run_sequence": ("sequence",)},
)
SUBJECT_MORE = OpsTable(
    "hopcat_harvest_subject",
    {"harvest_run_id": 64, "subject_key": 512, "cause": 16, "contract_fingerprint": 64,
     "expected_layout": 64, "discovered_layout": 64, "odd_files": 64},
    ("harvest_run_id", "subject_key"),
)
CHANGE_MORE = OpsTable(
    "hopcat_harvest_change",
    {"harvest_run_id": 64, "change_seq": "int", "direction": 16, "expected_type": "text",
     "actual_type": "text", "renamed_to": "text", "rename_certain": "bool", "file": "text"},
    ("harvest_run_id", "change_seq"),
)
FINDINGS = OpsTable(
    "hopcat_harvest_findings", {"harvest_run_id": 64, "digest": 64, "stored_in": 64}, ("harvest_run_id",)
)
LAYOUT = OpsTable("hopcat_layout", {"digest": 64, "content": "text"}, ("digest",))
FIRST_SEEN = OpsTable(
    "hopcat_first_seen",
    {"subject_key": 512, "described_as": "text", "type": "text", "nullable": "bool", "field_id": "int"},
    ("subject_key", "described_as"),
)
# fmt: on
HOP_TABLES = (RUN, SUBJECT, FIELD, FK, CHANGE)
OWN_TABLES = (RUN_MORE, SUBJECT_MORE, CHANGE_MORE, LAYOUT, FIRST_SEEN)


class Change(msgspec.Struct, frozen=True):
    subject_key: str
    change_kind: str
    """ADDED, REMOVED, CHANGED, PRIMARY_KEY_CHANGED, or FOREIGN_KEY_ and one of the first three."""
    severity: Severity
    field_name: str | None = None
    expected_detail: str | None = None
    actual_detail: str | None = None
    direction: str = ""
    """Of a CHANGED field: widens, narrows or changes kind."""
    expected_type: str = ""
    actual_type: str = ""
    renamed_to: str = ""
    """Of a REMOVED field: the added column that it probably became."""
    rename_certain: bool = False
    file: str = ""
    """The one file of a folder that has this change."""
    change_seq: int = 0

    @property
    def signature(self) -> str:
        """The details, less the files that they were found in."""
        actual = self.actual_detail or ""
        actual = actual.partition(IN_FILE)[0].removesuffix("; ") if self.file else actual
        return " -> ".join(filter(None, (self.expected_detail, actual)))

    @property
    def rewrites_history(self) -> bool:
        """Whether the new type could give stored values another meaning."""
        old, new = parse_type(self.expected_type), parse_type(self.actual_type)
        return self.change_kind == "CHANGED" and (
            self.direction == "changes kind" or loses_precision(old, new)
        )

    @property
    def summary(self) -> str:
        """What is known beyond the kind and the field, for people."""
        parts = [" is now ".join(filter(None, (self.expected_detail, self.actual_detail)))]
        if self.change_kind in ("ADDED", "REMOVED"):
            parts.insert(0, self.expected_type or self.actual_type)
        if self.renamed_to:
            parts.append(f"{'renamed' if self.rename_certain else 'probably renamed'} to {self.renamed_to}")
        return "; ".join(filter(None, (*parts, self.direction)))


class Subject(msgspec.Struct, frozen=True):
    """One source in one harvest."""

    subject_key: str
    catalog_connection: str = ""
    source_type: str = ""
    database_meta_name: str | None = None
    schema_name: str | None = None
    table_name: str | None = None
    discovery_status: str = "OK"
    """OK, UNAVAILABLE or ERROR. Hop also writes UNSUPPORTED."""
    in_sync: bool = False
    change_count: int = 0
    message: str | None = None
    cause: Cause = ""
    contract_fingerprint: str = ""
    """A digest of the working contract's layout and location at the time."""

    @property
    def name(self) -> str:
        return source_name(self.subject_key)


class RunSummary(msgspec.Struct, frozen=True, kw_only=True):
    harvest_run_id: str
    started_at: datetime | None = None
    finished_at: datetime | None = None
    resource_group_name: str = ""
    catalog_connection: str = ""
    expected_baseline: str = WORKING
    status: str = ""
    """SUCCESS, PARTIAL or FAILED, as all, some or none of the sources could be looked at."""
    subject_count: int = 0
    change_count: int = 0
    error_count: int = 0
    subjects_with_changes: int = 0
    workflow_name: str = ""
    workflow_execution_id: str = ""
    scope_summary: str = ""
    sequence: int | None = None
    """Rises in the order that runs are committed. None unless hopcat stored the run."""
    drift_fingerprint: str = ""
    """Equal for two runs with the same changes above INFO and the same failed looks; empty for none."""


class HarvestRun(RunSummary, frozen=True, kw_only=True):
    subjects: list[Subject] = []
    changes: list[Change] = []
    expected: dict[str, Layout] = {}
    """The baseline's layouts. Keyed by record key, like `layouts` and `odd_files`."""
    layouts: dict[str, Layout] = {}
    """The discovered layouts."""
    odd_files: dict[str, dict[str, Layout]] = {}
    notes: list[str] = []
    """What happened to the run itself, such as not being stored."""
    passed: bool = True
    """False only where `fail_on_discovery_errors` asks for it. Drift never fails a harvest."""

    def document(self) -> dict[str, Any]:
        """The run's fields for JSON, without the layouts."""
        fields = msgspec.structs.asdict(self).items()
        return {name: value for name, value in fields if name not in ("expected", "layouts", "odd_files")}

    def changes_by_subject(self) -> dict[str, list[Change]]:
        found: dict[str, list[Change]] = {subject.subject_key: [] for subject in self.subjects}
        for change in self.changes:
            found.setdefault(change.subject_key, []).append(change)
        return found


class Seen(NamedTuple):
    """A column as it was when it first agreed with a contract that does not describe it exactly."""

    type: str
    nullable: bool | None
    field_id: int | None


FirstSeen = dict[tuple[str, str], Seen]
"""By subject key and the contract's description of the field."""


def source_name(subject_key: str) -> str:
    return subject_key.partition("/sources/")[2] or subject_key
