"""Measures the content of sources and tables against rules."""

from hopcat_core.ops.quality import Finding, Measured, QualityReport
from hopcat_core.quality.run import measure
from hopcat_core.quality.subjects import Side, Subject, subjects

__all__ = ["Finding", "Measured", "QualityReport", "Side", "Subject", "measure", "subjects"]
