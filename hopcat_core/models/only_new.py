"""`only_new`: a fact or SQL table reads, of some inputs, only the rows that are new since its last load."""

from typing import TYPE_CHECKING

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.models.table import Findings, Query, Table

if TYPE_CHECKING:
    from hopcat_core.models.modelset import ModelSet

OnlyNew = bool | list[str]
"""The names of those inputs, or true for the query's only one."""


def only_new_names(asked: OnlyNew, query: Query) -> tuple[str, ...]:
    if asked is True:
        asked = list(
            dict.fromkeys((*(name for _, name in query.sources), *(table.name for table in query.refs)))
        )
        if len(asked) != 1:
            raise ProjectError(
                "say of which contract or vault table it takes new rows, as in `only_new: [sales]`."
            )
    return tuple(name.casefold() for name in asked or ())


def only_new_faults(models: "ModelSet", table: Table) -> Findings:
    if not table.only_new:
        return
    dated = (
        parent for parent in models.upstream(table) if parent.layer == "dv" and parent.kind != "reference"
    )
    known = [*table.sources, *(parent.name for parent in dated)]
    for name in table.only_new:
        if name not in map(str.casefold, known):
            yield "error", f"Its `only_new` has an {unknown('contract or vault table', name, known)}"
