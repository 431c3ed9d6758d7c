"""Which findings fail a run, and the tables that a failing source keeps from loading."""

import shlex
from collections.abc import Iterable

from hopcat_core.holds import WHOLE_WAVE, Held, spread
from hopcat_core.models import ModelSet
from hopcat_core.ops.quality import Finding
from hopcat_core.project.quality import FailOn

ADVICE = "Mend the data, or change the rule. Then:"
ERROR_ADVICE = "To see why, and to measure again:"
_FAILING = {
    "never": ("ERROR",),
    "blocking": ("ERROR", "BLOCKING"),
    "warnings": ("ERROR", "BLOCKING", "WARNING"),
}


def fails(severity: str, fail_on: FailOn) -> bool:
    return severity in _FAILING[fail_on]


def what_broke(finding: Finding) -> str:
    """A finding as a sentence. It leaves out an error's own text, which may quote the data."""
    if finding.severity == "ERROR":
        return f"The quality of {finding.where} could not be measured."
    rule = finding.rule_name or finding.rule_type
    return f"{finding.where} breaks the quality rule '{rule}': {finding.message}."


def held_tables(models: ModelSet, failing: Iterable[Finding]) -> dict[str, Held[Finding]]:
    """The tables that failing sources hold: those made from them, or all under the gate's `hold: wave`."""

    def held(finding: Finding, why: str) -> Held[Finding]:
        advice, command = (ERROR_ADVICE, "quality") if finding.severity == "ERROR" else (ADVICE, "update")
        remedy = f"{advice} `{shlex.join(('hopcat', command, models.name))}`"
        return Held(finding, what_broke(finding), why, models.project.environment.advice(remedy))

    first: dict[str, Finding] = {}
    for finding in failing:
        first.setdefault(finding.subject_key, finding)
    if not first:
        return {}
    direct: dict[str, Held[Finding]] = {}
    for table in models.tables:
        for name in table.sources if table.managed else ():
            if found := first.get(models.contracts[name].key):
                direct.setdefault(table.id, held(found, f"This table reads {found.subject}."))
    whole_wave = models.group.gate.hold == "wave"
    return spread(models, direct, held(next(iter(first.values())), WHOLE_WAVE) if whole_wave else None)
