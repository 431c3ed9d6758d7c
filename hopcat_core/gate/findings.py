"""What the gate finds, how severe it is, and how to fix it."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec

from hopcat_core.base.types import DataType, common_type, direction, holds, parse_type
from hopcat_core.catalog import row_filter
from hopcat_core.catalog.locations import DERIVED
from hopcat_core.catalog.store import catalog_options
from hopcat_core.models import ModelSet, Table
from hopcat_core.models.kinds.sql import SqlTable
from hopcat_core.ops.harvest_run import WORKING, Change, HarvestRun, Subject, source_name
from hopcat_core.project.controls import Severity

if TYPE_CHECKING:
    from hopcat_core.lineage import Lineage, Reach

_Reaches = dict[tuple[str, str], "list[Reach]"]
"""By record key and column."""
_KINDS = {"ADDED": "FIELD_ADDED", "REMOVED": "FIELD_REMOVED", "CHANGED": "FIELD_TYPE_CHANGED"}
_ADVICE = {
    "gone": "Restore it, or move the contract to it with `hopcat catalog discover --name`. If it is gone for "
    "good, take it out of the models, or mark its tables as external. Then:",
    "gone beneath": "Restore it, or give the feed its new name or place in the source model (.hsm). Then:",
    "forbidden": "Give the connection's login access. Then:",
    "unreachable": "When the source answers again:",
}


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    source: str
    """The contract's record key; empty for a finding about a table or the whole harvest."""
    kind: str
    severity: Severity
    field: str = ""
    table: str = ""
    detail: str = ""
    direction: str = ""
    cause: str = ""
    """Why a source is unavailable: gone, forbidden, unreachable, unreadable or filtered."""
    baseline: str = ""
    """The version tag that it differs from; empty for the working contract."""
    issue_id: str = ""
    """What an acknowledgement names. Empty for a finding that cannot be acknowledged."""
    impact: "list[Reach]" = []
    """The warehouse columns that it reaches; empty when nothing reads the field.

    For an added field, those that it would reach once it is accepted."""
    advice: str = ""
    """What to do before running `fix`."""
    fix: str = ""
    """A shell command."""
    renames: dict[str, str] = {}
    """The new column of each field, as `fix` gives them to `--rename`."""
    converts: bool = False
    """After `fix`, one load needs `--ddl convert`."""
    ddl: list[str] = []
    """For review. The gate runs none of it."""
    final: bool = False
    """It fails the gate under every policy, because the gate could not judge."""
    advisory: bool = False
    """It fails the gate under no policy."""
    acknowledgement: str = ""
    """The comment that it was acknowledged with."""

    @property
    def subject(self) -> str:
        """A source, `source.field` or a table."""
        return ".".join(filter(None, (source_name(self.source), self.field, self.table)))

    def __str__(self) -> str:
        return ": ".join(filter(None, (f"{self.kind} {self.subject}".strip(), self.detail)))


@dataclass
class Judge:
    """Turns the results of a comparison into findings."""

    models: ModelSet
    run_id: str = ""
    """The stored harvest that is being judged, if any."""

    @cached_property
    def lineage(self) -> "Lineage":
        from hopcat_core.lineage import build_lineage

        return build_lineage(self.models)

    @cached_property
    def _tables(self) -> dict[str, Table]:
        return {table.id: table for table in self.models.tables}

    def command(self, name: str, *arguments: str) -> str:
        return shlex.join(("hopcat", name, self.models.name, *arguments))

    def findings(self, run: HarvestRun, keys: set[str]) -> Iterator[Finding]:
        """Those of the subjects with these keys."""
        tag = "" if run.expected_baseline == WORKING else run.expected_baseline.partition(":")[2]
        changes = run.changes_by_subject()
        would_reach = self._would_reach([change for change in run.changes if change.subject_key in keys], tag)
        for subject in run.subjects:
            if subject.subject_key not in keys:
                continue
            if subject.cause == "no baseline":
                yield self.no_contract("BASELINE_CONTRACT_MISSING", subject.subject_key, tag)
            elif subject.cause == "filtered":
                yield from self._filtered(subject.subject_key, subject.message or "")
            elif subject.discovery_status != "OK":
                yield self._unavailable(subject)
            own = changes[subject.subject_key]
            renames = {
                change.field_name or "": change.renamed_to
                for change in own
                if change.renamed_to and not change.rename_certain
            }
            yield from (self._of_change(_typed(change, run), renames, tag, would_reach) for change in own)

    def _would_reach(self, changes: list[Change], tag: str) -> _Reaches:
        """Where each added column would be stored. One that fills a field goes where that field does."""
        fields = {(c.subject_key, c.renamed_to): c.field_name or "" for c in changes if c.renamed_to}
        found: _Reaches = {}
        new = []
        for change in (change for change in changes if change.change_kind == "ADDED"):
            key, name = change.subject_key, change.field_name or ""
            contract = self.models.sources[key]
            accepted = contract.layout.column(contract.field_name(name)) if tag else None
            if field := (accepted.name if accepted else fields.get((key, name))):
                found[key, name] = self.lineage.impact(key, field)
            else:
                new.append(change)
        if new:
            from hopcat_core.gate.proposed import proposed_impact

            found |= proposed_impact(self.models, new)
        return found

    def no_contract(self, kind: str, key: str, tag: str) -> Finding:
        return Finding(
            source=key,
            kind=kind,
            severity="BLOCKING",
            detail=f"The version {tag} has no contract {source_name(key)}.",
            baseline=tag,
            issue_id=f"{kind}||",
            impact=self.lineage.impact(key),
            advice="Compare with a version that has it, or accept this:",
            fix=self._acknowledge(key, f"{kind}||", tag),
        )

    def unproven(self, kind: str, key: str, detail: str) -> Finding:
        """A harvest that cannot vouch for a source; for any source, if `key` is empty."""
        return Finding(
            source=key,
            kind=kind,
            severity="BLOCKING",
            detail=detail,
            impact=self.lineage.impact(key) if key else [],
            fix=self.command("harvest"),
            final=True,
        )

    def _filtered(self, key: str, description: str) -> Iterator[Finding]:
        """Only the contract can accept a filter, since every read is checked against it."""
        contract = self.models.sources[key]
        if row_filter.unaccepted(contract, description):
            options = catalog_options(self.models.project, self.models.contracts.holder(contract))
            outcome = "count as deleted" if contract.is_snapshot else "are not loaded"
            changed = "This is not the filter that was accepted. " if contract.accepted_filter else ""
            yield Finding(
                source=key,
                kind="ROWS_FILTERED",
                severity="BLOCKING",
                detail=description,
                cause="filtered",
                impact=self.lineage.impact(key),
                advice=f"{changed}Give the login BYPASSRLS, or a policy that shows it every row. "
                f"Or accept that hidden rows {outcome}:",
                fix=shlex.join((*row_filter.acceptance(contract, description), *options)),
                final=True,
            )

    def _unavailable(self, subject: Subject) -> Finding:
        cause = (
            "gone beneath" if subject.cause == "gone" and subject.source_type in DERIVED else subject.cause
        )
        return Finding(
            source=subject.subject_key,
            kind="SOURCE_UNAVAILABLE",
            severity="BLOCKING",
            detail=subject.message or subject.discovery_status,
            cause=subject.cause,
            issue_id="SOURCE_UNAVAILABLE||",
            impact=self.lineage.impact(subject.subject_key),
            advice=_ADVICE.get(cause, "Repair the source. Then:"),
            fix=self.command("harvest" if self.run_id else "gate"),
        )

    def _of_change(self, change: Change, renames: dict[str, str], tag: str, would_reach: _Reaches) -> Finding:
        key, kind = change.subject_key, _KINDS.get(change.change_kind, change.change_kind)
        field, severity, advice = change.field_name or "", change.severity, ""
        impact = would_reach[key, field] if kind == "FIELD_ADDED" else self.lineage.impact(key, field or None)
        if impact and kind == "FIELD_ADDED" and field not in renames.values():
            advice = (
                f"{impact[0].name} takes every field, so accepting {field} loads it. To keep it out, first "
                "list that table's attributes or columns in its model. To accept it:"
            )
        if impact and kind == "FIELD_REMOVED":
            kind = "MAPPING_BROKEN"
            advice = "Restore the column. Or take the field out of the models, then:"
            if self.models.sources[key].kind == "COMPOSITE":
                advice = f"If it was renamed, accept that on its table's contract instead. Else: {advice}"
        if change.renamed_to:
            advice = ""
        if kind == "PRIMARY_KEY_CHANGED":
            advice = "Check that the models' keys still identify a row. Then:"
        converts = bool(impact) and kind == "FIELD_TYPE_CHANGED" and change.rewrites_history
        if converts:
            severity = "BLOCKING"
            advice = (
                "Loading it could rewrite history. Restore its type, or acknowledge this to go on converting "
                "to the contract's. Or accept the new type, and then load once with `--ddl convert`:"
            )
        signature = "" if change.change_kind in ("ADDED", "REMOVED") else change.signature
        issue_id = f"{kind}|{self._spelled(change)}|{signature}"
        if tag or (change.file and change.change_kind == "CHANGED"):
            first = f"Repair or remove {change.file}" if change.file else f"Use a later version than {tag}"
            advice, fix = f"{first}, or accept this:", self._acknowledge(key, issue_id, tag)
        else:
            fix = self._apply(key, renames, fields=not kind.startswith("FOREIGN_KEY"))
            if change.change_kind == "CHANGED" and self._stated_in_hop(impact):
                fix += f" && {shlex.join(('hopcat', 'model', 'align', self.models.name))}"
            if "--rename" in fix and not advice:
                columns = {c.name: c.physical for c in self.models.sources[key].layout.columns}
                moves = (f"{columns.get(old, old)} is now {new}" for old, new in renames.items())
                advice = f"If {' and '.join(moves)}:"
                if kind == "MAPPING_BROKEN" and change.renamed_to:
                    advice = f"If it was dropped, take it out of the models and omit --rename. {advice}"
            if change.file:
                advice = f"Repair or remove {change.file}, unless it is meant. {advice or 'If it is:'}"
        widened = impact and change.direction == "widens" and change.expected_type != change.actual_type
        return Finding(
            source=key,
            kind=kind,
            severity=severity,
            field=field,
            detail=change.summary,
            direction=change.direction,
            baseline=tag,
            issue_id=issue_id,
            impact=impact,
            advice=advice,
            fix=fix,
            renames=renames if "--rename" in fix else {},
            converts=converts,
            ddl=self.widening(key, field, parse_type(change.actual_type)) if widened else [],
        )

    def _stated_in_hop(self, impact: "list[Reach]") -> bool:
        models = (
            self.models.model_of(self._tables[reach.table]) for reach in impact if reach.table in self._tables
        )
        return any(model and model.states_types for model in models)

    def _spelled(self, change: Change) -> str:
        """In lower case like Hop's, unless that is the name of another field."""
        name, contract = change.field_name or "", self.models.sources[change.subject_key]
        return name if name.lower() in contract.layout.names else name.lower()

    def _apply(self, key: str, renames: dict[str, str], *, fields: bool) -> str:
        arguments = ["--source", source_name(key)]
        if fields:
            arguments += [
                "--fields",
                *(x for old, new in renames.items() for x in ("--rename", f"{old}={new}")),
            ]
        if self.run_id:
            return self.command("apply", "--run", self.run_id, *arguments)
        return f"{self.command('harvest')} && {self.command('apply', *arguments)}"

    def _acknowledge(self, key: str, issue_id: str, tag: str) -> str:
        arguments = ("--source", source_name(key), "--acknowledge", issue_id, "--comment", "WHY")
        return self.command("gate", *(("--baseline", tag) if tag else ()), *arguments)

    def widening(self, key: str, field: str, type_: DataType) -> list[str]:
        """The DDL that lets every stored copy of a field hold this type."""
        from hopcat_core.lineage import Ref
        from hopcat_core.warehouse import widening_sql

        statements, copies = [], [Ref(key, field)]
        for ref in copies:
            outputs = (edge.target for edge in self.lineage.outputs(ref) if edge.how == "copy")
            copies += (output for output in outputs if output not in copies)
            table, column = self._tables.get(ref.node), self.lineage.nodes[ref.node].columns.get(ref.column)
            if not (table and column and table.managed) or isinstance(table, SqlTable):  # those are rebuilt
                continue
            if not holds(column.type, type_) and direction(column.type, type_) != "changes kind":
                wider = common_type(column.type, type_)
                statements.append(widening_sql(self.models, table, column.name, column.type, wider))
        return list(filter(None, statements))


def _typed(change: Change, run: HarvestRun) -> Change:
    """Hop stores no direction, but its field rows tell."""
    if change.change_kind != "CHANGED" or change.actual_type:
        return change
    layouts = (by_key.get(change.subject_key) for by_key in (run.expected, run.layouts))
    old, new = (layout and layout.column(change.field_name or "") for layout in layouts)
    if not (old and new) or old.type == new.type:
        return change
    types = {"expected_type": str(old.type), "actual_type": str(new.type)}
    return msgspec.structs.replace(
        change, field_name=old.name, direction=direction(old.type, new.type), **types
    )
