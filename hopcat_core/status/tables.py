"""A table's state: what would hold it in a wave that started now, else how its last load went."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.text import counted
from hopcat_core.catalog import Contract
from hopcat_core.models import Table
from hopcat_core.ops.loads import UNDONE, HeldBy, Load, LoadedTable
from hopcat_core.status.drift import drift_id
from hopcat_core.status.group import Judged
from hopcat_core.status.quality import rule_id
from hopcat_core.status.states import Check, Fix, Issue, State, TableStatus

_MODEL_ADVICE = "Mend the model. Then:"


@dataclass
class Tables:
    group: Judged
    issues: Mapping[str, Issue]
    """The project's drift and quality issues by id. Their fixes speak for all groups."""
    quality: Mapping[str, Check]

    def status(self, table: Table) -> TableStatus:
        group = self.group
        load, loaded = group.history.loaded.get(table.id, (None, None))
        state, reason, more = self._held_now(table) or self._as_left(table)
        return TableStatus(
            id=table.id,
            name=table.name,
            layer=table.layer,
            group=group.name,
            state=state,
            reason=reason,
            loaded_at=load.finished_at if load else None,
            row_count=loaded.row_count if loaded else None,
            quality=self.quality.get(table.id),
            **more,
        )

    def _held_now(self, table: Table) -> tuple[State, str, dict[str, Any]] | None:
        group = self.group
        if drift := group.drift_holds.get(table.id):
            fixes = self.issues[drift_id(group, drift.cause)].fixes
            return "HELD", drift.reason, {"held_by": "drift", "fixes": fixes}
        if rule := group.quality_holds.get(table.id):
            fixes = self.issues[rule_id(rule.cause)].fixes
            return "HELD", rule.reason, {"held_by": "quality", "fixes": fixes}
        if model := group.model_holds.get(table.id):
            more = {
                "held_by": "model",
                "cause": model.cause.message,
                "fixes": [group.fix("load", _MODEL_ADVICE)],
            }
            return "BROKEN" if model.cause.table in (table.name, "") else "SKIPPED", model.reason, more
        return None

    def _as_left(self, table: Table) -> tuple[State, str, dict[str, Any]]:
        group = self.group
        if table.id not in group.history.tried:
            return "NEVER RUN", "It has never been loaded.", {}
        load, result = group.history.tried[table.id]
        held_by: HeldBy = result.held_by or ("drift" if result.status == "HELD" else "")  # as 0.1.0 left it
        if result.status == "LOADED":
            return "OK", f"It is loaded as of {load.load_date:%Y-%m-%d %H:%M}.", {}
        if result.status == UNDONE:
            before = group.history.loaded.get(table.id)
            since = f" It is as of {before[0].load_date:%Y-%m-%d %H:%M} again." if before else ""
            fixes = [group.fix("load", "To read those changes again:")]
            return "UNDONE", f"Its last load was taken back.{since}", {"fixes": fixes}
        if not held_by:
            failed = result.status == "FAILED"
            more = {"cause": result.message, "fixes": [group.fix("load", "When the cause is mended:")]}
            return (
                ("FAILED", "Its last load failed.", more)
                if failed
                else ("SKIPPED", "Its last load left it out.", more)
            )
        if held_by == "content":
            confirmed = [result.held_for] if result.held_for else list(self._content_holds)
            return "HELD", result.message, {"held_by": held_by, "fixes": list(map(self._confirm, confirmed))}
        if self._released(table, held_by, load, result):
            return "READY", "Its last load held it, and nothing holds it now.", {"fixes": [group.fix("load")]}
        reason = "Its last load held it, and nothing since has shown that it can load."
        fixes = [group.fix("load", "To look again, and to load if it can:")]
        return "HELD", reason, {"held_by": held_by, "cause": result.message, "fixes": fixes}

    def _released(self, table: Table, held_by: HeldBy, load: Load, result: LoadedTable) -> bool:
        """Whether history shows that the cause is gone, and is not merely silent about it."""
        if held_by != "drift":
            return held_by in ("quality", "model")
        looks = self.group.history.looks.values()
        on_record = (
            result.held_by or load.harvest_run_id or any(look.looked_at > load.started_at for look in looks)
        )
        return bool(on_record) and table.id not in self._unchecked

    @cached_property
    def _unchecked(self) -> set[str]:
        """The tables that are made from a source without a valid look."""
        models, checked = self.group.models, self.group.checked
        readers = (
            table
            for table in models.tables
            if table.managed and any(models.contracts[source].key not in checked for source in table.sources)
        )
        return {table.id for table in models.with_downstream(readers)}

    @cached_property
    def _content_holds(self) -> dict[str, list[tuple[Table, LoadedTable]]]:
        """By source, the tables whose last load the content gate held."""
        found: dict[str, list[tuple[Table, LoadedTable]]] = {}
        for table in self.group.models.tables:
            if (last := self.group.history.tried.get(table.id)) and last[1].held_for:
                found.setdefault(last[1].held_for, []).append((table, last[1]))
        return found

    def _confirm(self, source: str) -> Fix:
        advice = "Mend the source and load again. Or, if the delivery is right:"
        return self.group.fix("confirm", advice, "--confirm", source, source=source)

    def open_issues(self, statuses: Mapping[str, TableStatus]) -> Iterator[Issue]:
        """The issues of the content gate, the model check and failed loads."""
        group, ids = self.group, {table.name: table.id for table in self.group.models.tables}
        common: dict[str, Any] = {"severity": "BLOCKING", "blocks": True, "groups": [group.name]}
        for source, held in self._content_holds.items():
            contract = self._contract(source)
            own = (result for table, result in held if contract and source in table.sources)
            yield Issue(
                id=f"{group.name}|CONTENT|{source}", kind="CONTENT", subject=source,
                message=next(own, held[0][1]).message, node=contract.key if contract else "",
                holds=[table.name for table, _ in held], fixes=[self._confirm(source)], **common,
            )  # fmt: skip
        for problem in group.model_errors:
            subject = problem.table or problem.model or group.name
            yield Issue(
                id=f"{group.name}|MODEL|{subject}|{problem.message}", kind="MODEL", subject=subject,
                message="The model check fails.", cause=problem.message, node=ids.get(problem.table, ""),
                fixes=[group.fix("load", _MODEL_ADVICE)], **common,
            )  # fmt: skip
        alike: dict[tuple[bool, str], list[TableStatus]] = {}
        for status in statuses.values():
            if status.cause and status.held_by != "model":
                alike.setdefault((status.state == "FAILED", status.cause), []).append(status)
        for (failed, cause), tables in alike.items():
            first, several = tables[0], len(tables) > 1
            yield Issue(
                id=f"{group.name}|LOAD|{first.id}",
                kind="LOAD",
                severity="BLOCKING" if failed else "WARNING",
                blocks=failed,
                subject=counted(len(tables), "table") if several else first.name,
                message="The last load failed." if failed else "Left out of the last load.",
                groups=[group.name],
                node="" if several else first.id,
                cause=cause,
                holds=[table.name for table in tables] if several else [],
                fixes=first.fixes,
            )

    def _contract(self, source: str) -> Contract | None:
        try:
            return self.group.models.contracts[source]
        except ProjectError:  # the contract was deleted after that load
            return None
