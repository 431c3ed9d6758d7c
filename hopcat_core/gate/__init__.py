"""Decide: weigh drift by what it would hurt, and hold the tables that it reaches."""

from hopcat_core.gate.acknowledge import acknowledge, prune_acknowledgements
from hopcat_core.gate.checks import check, check_for_load, check_group
from hopcat_core.gate.decide import GateOptions, GateReport, gate
from hopcat_core.gate.findings import Finding
from hopcat_core.gate.report import findings_section, gate_report, verdict, write_reports

__all__ = [
    "Finding",
    "GateOptions",
    "GateReport",
    "acknowledge",
    "check",
    "check_for_load",
    "check_group",
    "findings_section",
    "gate",
    "gate_report",
    "prune_acknowledgements",
    "verdict",
    "write_reports",
]
