"""One group, judged by its own policies: its gate, its quality rules and its model check, without a run."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from hopcat_core.base.errors import SourceError
from hopcat_core.base.layout import Layout
from hopcat_core.catalog import Contract
from hopcat_core.gate import Finding, GateReport
from hopcat_core.gate import holds as gate_holds
from hopcat_core.gate.decide import judge_looks
from hopcat_core.harvest.compare import contract_fingerprint
from hopcat_core.holds import Held
from hopcat_core.models import ModelSet
from hopcat_core.models.check import Problem
from hopcat_core.ops import Ops, quality
from hopcat_core.ops.looks import ERRORS, Look, location_of
from hopcat_core.quality import Side, Subject
from hopcat_core.quality import holds as quality_holds
from hopcat_core.sources import Discovery
from hopcat_core.status.history import History
from hopcat_core.status.states import Action, Fix


@dataclass
class Judged:
    models: ModelSet
    history: History
    ruled: Mapping[Side, Sequence[Subject]]
    """The sources and tables that have quality rules."""
    gate: GateReport
    """Its `sources` are those whose last look still says something about their contract."""

    @classmethod
    def of(
        cls, models: ModelSet, history: History, ruled: Mapping[Side, Sequence[Subject]], ops: Ops | None
    ) -> "Judged":
        contracts = models.sources
        looks = {
            key: look
            for key, look in history.looks.items()
            if not look.location or look.location == location_of(contracts[key])
        }
        report = _gate(models, looks, ops)
        outdated = {
            finding.source
            for finding in report.findings
            if finding.source in looks
            and _from_edit(finding, looks[finding.source], contracts[finding.source])
        }
        if outdated:
            report = _gate(models, {key: look for key, look in looks.items() if key not in outdated}, ops)
        return cls(models, history, ruled, report)

    @property
    def name(self) -> str:
        return self.models.name

    def fix(self, action: Action, advice: str = "", *arguments: str, source: str = "") -> Fix:
        """A fix that is one command on the whole group."""
        command = {"harvest": "harvest", "measure": "quality"}.get(action, "update")
        return Fix(action, self.name, self.command(command, *arguments), advice, source)

    def command(self, name: str, *arguments: str) -> str:
        return self.models.project.environment.command(shlex.join(("hopcat", name, self.name, *arguments)))

    def harvest_of(self, key: str) -> str:
        return self.history.looks[key].harvest_run_id if key in self.history.looks else ""

    @cached_property
    def checked(self) -> set[str]:
        return set(self.gate.sources)

    @cached_property
    def drift_holds(self) -> dict[str, Held[Finding]]:
        return gate_holds.held_tables(self.models, self.gate.failing, self.gate.hold)

    def tables_held_by_findings(self) -> Iterator[tuple[Finding, list[str]]]:
        """The names of the tables that each failing finding reaches, and of all that are made from them.

        The rest of a held wave goes with the one finding that those tables give as their reason.
        """
        names = {table.id: table.name for table in self.models.tables if table.id in self.drift_holds}
        place = {table_id: position for position, table_id in enumerate(names)}
        children: dict[str, list[str]] = {}
        for table in self.models.tables if names else ():
            for parent in self.models.upstream(table):
                children.setdefault(parent.id, []).append(table.id)
        blamed: dict[int, list[str]] = {}
        for table_id, hold in self.drift_holds.items():
            blamed.setdefault(id(hold.cause), []).append(table_id)
        for finding in self.gate.failing:
            reached = set(blamed.get(id(finding), ()))
            waiting = [reach.table for reach in finding.impact]
            walked = set(waiting)
            while waiting:
                below = set(children.get(waiting.pop(), ())) - walked
                walked |= below
                waiting += below
            held = sorted((reached | walked) & names.keys(), key=place.__getitem__)
            yield finding, [names[table_id] for table_id in held]

    @cached_property
    def broken_rules(self) -> dict[Side, list[quality.Finding]]:
        """What the latest measurements found, as far as those rules still stand."""
        return {
            side: [
                quality.Finding(
                    subject_key=subject.key, subject=subject.contract.name, severity=outcome.severity,
                    message=outcome.message, rule_name=rule.name, rule_type=rule.type, field_name=rule.field,
                    rule=rule.fingerprint,
                )
                for subject in subjects
                for rule in subject.rules
                if (outcome := self.history.outcomes.get((subject.key, rule))) and outcome.severity
            ]
            for side, subjects in self.ruled.items()
        }  # fmt: skip

    def fails(self, finding: quality.Finding, side: Side) -> bool:
        modes = self.models.group.quality.fail_on
        return quality_holds.fails(finding.severity, modes.sources if side == "source" else modes.targets)

    @cached_property
    def quality_holds(self) -> dict[str, Held[quality.Finding]]:
        failing = (finding for finding in self.broken_rules["source"] if self.fails(finding, "source"))
        return quality_holds.held_tables(self.models, failing)

    @cached_property
    def model_errors(self) -> list[Problem]:
        """The model check's errors, less those that only repeat drift.

        A removal that is acknowledged still breaks what reads it.
        """
        live = {key: layout for key in self.gate.sources if (layout := self.history.looks[key].layout)}
        explained = {reach.name for finding in self.gate.failing for reach in finding.impact}
        return [
            problem
            for problem in gate_holds.standing_errors(self.models, live)
            if problem.table not in explained
        ]

    @cached_property
    def model_holds(self) -> dict[str, Held[Problem]]:
        """The tables that model errors hold. As in a wave, an error in a table held anyway stops no other."""
        held = self.drift_holds.keys() | self.quality_holds.keys()
        waiting = {table.name for table in self.models.tables if table.id in held}
        errors = [problem for problem in self.model_errors if problem.table not in waiting]
        return gate_holds.stopped_tables(self.models, errors, self.gate.hold)


def _gate(models: ModelSet, looks: Mapping[str, Look], ops: Ops | None) -> GateReport:
    seen = {
        key: Discovery(
            look.layout,
            None if look.layout else ERRORS.get(look.cause, SourceError)(look.message),
            look.odd_files,
            look.schema,
            look.row_filters,
        )
        for key, look in looks.items()
    }
    return judge_looks(models, seen, {key: look.harvest_run_id for key, look in looks.items()}, ops)


def _from_edit(finding: Finding, look: Look, contract: Contract) -> bool:
    """Whether a difference is in a part of the contract that was edited after the look.

    A colleague may have accepted a new column that this look is too old to have. That is not a removal.
    """
    then: Layout | None = look.contract or look.layout
    if then is None or not finding.issue_id or finding.baseline or finding.cause:
        return False
    now = contract.layout
    if finding.kind.startswith("FOREIGN_KEY"):
        edited = then.foreign_keys != now.foreign_keys
    elif finding.field:
        edited = then.column(finding.field) != now.column(finding.field)
    else:
        edited = then.primary_key != now.primary_key
    return edited and look.contract_fingerprint != contract_fingerprint(contract, now)
