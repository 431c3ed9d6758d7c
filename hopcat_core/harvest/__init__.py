"""Observe: compare live sources with their contracts, and keep the history of it."""

from hopcat_core.harvest.apply import Applied, apply_harvest, write_source_model
from hopcat_core.harvest.history import Timeline, timeline, timeline_section
from hopcat_core.harvest.report import drift_section, harvest_report
from hopcat_core.harvest.run import ALL_SOURCES, RUN_ID_VARIABLE, HarvestOptions, harvest, without_models
from hopcat_core.ops.harvest_run import Change, HarvestRun, Subject

__all__ = [
    "ALL_SOURCES",
    "RUN_ID_VARIABLE",
    "Applied",
    "Change",
    "HarvestOptions",
    "HarvestRun",
    "Subject",
    "Timeline",
    "apply_harvest",
    "drift_section",
    "harvest",
    "harvest_report",
    "timeline",
    "timeline_section",
    "without_models",
    "write_source_model",
]
