"""A gate's result as a report, and as files."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Literal

from hopcat_core.base.files import as_json, write_atomically
from hopcat_core.base.report import Report, Section
from hopcat_core.base.text import counted, when
from hopcat_core.gate.decide import GateReport
from hopcat_core.gate.findings import Finding

Format = Literal["md", "html", "json", "sql"]
_TITLES = {"BLOCKING": "Critical issues", "WARNING": "Warnings", "INFO": "Information"}


def verdict(report: GateReport) -> str:
    """One line on what the gate decided."""
    severities = [finding.severity for finding in report.findings]
    parts = {
        f"{severities.count('BLOCKING')} blocking": "BLOCKING" in severities,
        counted(severities.count("WARNING"), "warning"): "WARNING" in severities,
        f"{len(report.acknowledged)} acknowledged": report.acknowledged,
        f"{counted(len(report.held), 'table')} held": not report.passed,
    }
    shown = (counted(len(report.sources), "source"), *(text for text, wanted in parts.items() if wanted))
    return f"{report.status}: {', '.join(shown)}"


def reaches(finding: Finding) -> str:
    """What a finding reaches, in one line."""
    if finding.impact:
        tables = "; ".join(map(str, finding.impact))
        return f"once accepted: {tables}" if finding.kind == "FIELD_ADDED" else tables
    return "nothing reads this field" if finding.field else ""


def by_fix(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Findings that one command mends, together: a rename is a removal and an addition with one fix.

    The first of each list has the advice. Findings with advice of their own stay apart.
    """
    together: dict[tuple[str, str], list[Finding]] = {}
    first: dict[str, list[Finding]] = {}
    for finding in findings:
        known = first.get(finding.fix)
        if known is None or (finding.advice and not known[0].advice.endswith(finding.advice)):
            known = together.setdefault((finding.fix, finding.advice), [])
            first.setdefault(finding.fix, known)
        known.append(finding)
    return list(together.values())


def findings_section(findings: Iterable[Finding], title: str = "") -> Section:
    rows = [(f.severity, f.kind, f.subject, f.detail, reaches(f)) for f in findings]
    return Section(title, "", ("Severity", "Finding", "Where", "Detail", "Reaches"), rows)


def ddl_script(findings: Iterable[Finding]) -> str:
    return "".join(f"{statement};\n" for statement in dict.fromkeys(sql for f in findings for sql in f.ddl))


def gate_report(report: GateReport) -> Report:
    facts = [
        ("Checked", f"{when(report.checked_at)} UTC"),
        ("Mode", report.mode),
        ("Baseline", report.baseline or "the working catalog"),
        ("Harvest", report.harvest_run_id),
        ("Policy", f"fail on {report.fail_on}, hold {report.hold}"),
    ]
    findings = report.findings
    impact = [
        (f.subject, r.layer.upper(), r.name, ", ".join(r.columns) or "its rows")
        for f in findings
        for r in f.impact
    ]
    actions = [
        (", ".join(dict.fromkeys(f.subject for f in alike)), alike[0].advice, alike[0].fix)
        for alike in by_fix(f for f in findings if f.severity != "INFO")
    ]
    accepted = [(f.kind, f.subject, f.detail, f.acknowledgement) for f in report.acknowledged]
    sections = [
        *(findings_section((f for f in findings if f.severity == s), title) for s, title in _TITLES.items()),
        Section("Downstream impact", "", ("From", "Layer", "Table", "Columns"), impact),
        Section("Held tables", "", ("Table", "Why"), list(report.held.items())),
        Section("Required action", "", ("Where", "Advice", "Command"), actions),
        Section("DDL for review", code=ddl_script(findings).strip()),
        Section("Acknowledged", "", ("Finding", "Where", "Detail", "Comment"), accepted),
    ]
    head = Section("", " ".join((verdict(report) + ".", *report.notes)), ("", ""), [f for f in facts if f[1]])
    return Report(f"Schema validation of {report.group}", [head, *(s for s in sections if s.rows or s.code)])


def write_reports(report: GateReport, folder: Path, formats: Sequence[Format], name: str = "") -> list[Path]:
    """Write `name.md` and so on. `sql` is the DDL for review, and is left out when there is none."""
    name = re.sub(
        r"[^\w.-]+", "-", name or f"{report.group}-schema-validation-{report.checked_at:%Y%m%d-%H%M%S}"
    )
    page = gate_report(report)
    renderers: dict[Format, Callable[[], str]] = {
        "md": page.markdown,
        "html": page.html,
        "json": lambda: as_json(report.document()).decode(),
        "sql": lambda: ddl_script(report.findings),
    }
    contents = {folder / f"{name}.{suffix}": renderers[suffix]() for suffix in formats}
    for path, content in contents.items():
        if content:
            write_atomically(path, content)
    return [path for path, content in contents.items() if content]
