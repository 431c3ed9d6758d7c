"""Audits a loaded warehouse with queries that change nothing.

`run.py` goes through the tables. For each, the module of its layer lists rules: queries for rows that
should not exist. `sources.py` and `queries.py` add those that compare it with what it is loaded from.
"""

from hopcat_core.verify.findings import Finding, Note, Verification
from hopcat_core.verify.run import verify

__all__ = ["Finding", "Note", "Verification", "verify"]
