"""Observe: compare live sources with their contracts, and keep the history of it."""

from hopcat_core.harvest.report import drift_section, harvest_report
from hopcat_core.harvest.run import ALL_SOURCES, RUN_ID_VARIABLE, HarvestOptions, harvest, without_models
from hopcat_core.ops.harvest_run import Change, HarvestRun, Subject

__all__ = [
    "ALL_SOURCES",
    "RUN_ID_VARIABLE",
    "Change",
    "HarvestOptions",
    "HarvestRun",
    "Subject",
    "drift_section",
    "harvest",
    "harvest_report",
    "without_models",
]
