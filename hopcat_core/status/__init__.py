"""One status: the state of every source, contract, check and table, and why, across all groups.

`project_status` works it out. `journey` lays a group out in stages, and `alert` tells what is new.
"""

from hopcat_core.status.project import project_status
from hopcat_core.status.states import (
    Check,
    ContractStatus,
    Fix,
    GroupStatus,
    Issue,
    ProjectStatus,
    State,
    TableStatus,
    worst,
)

__all__ = [
    "Check",
    "ContractStatus",
    "Fix",
    "GroupStatus",
    "Issue",
    "ProjectStatus",
    "State",
    "TableStatus",
    "project_status",
    "worst",
]
