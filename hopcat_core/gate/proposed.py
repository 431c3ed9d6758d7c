"""Where new source columns would be stored, once their contracts have them.

A satellite or reference that lists no attributes takes every field, and so does `SELECT *`. So the group's
models are read again, as if the contracts had been accepted.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from hopcat_core.base.errors import HopcatError
from hopcat_core.base.layout import Column
from hopcat_core.base.names import Names
from hopcat_core.base.types import TEXT, parse_type
from hopcat_core.lineage import Reach, build_lineage
from hopcat_core.models import ModelSet
from hopcat_core.ops.harvest_run import Change
from hopcat_core.workspace import reloaded


def proposed_impact(models: ModelSet, added: Iterable[Change]) -> dict[tuple[str, str], list[Reach]]:
    """What each added column would reach, by record key and column."""
    columns: dict[str, dict[str, str]] = {}
    for change in added:
        columns.setdefault(change.subject_key, {})[change.field_name or ""] = change.actual_type
    contracts, fields = [], {}
    for key, own in columns.items():
        layout = models.sources[key].layout
        names, new = Names(layout.names), []
        for name, type_ in own.items():
            fields[key, name] = names.claim(name)
            new.append(Column(fields[key, name], parse_type(type_) if type_ else TEXT))
        contracts.append(
            replace(models.sources[key], layout=replace(layout, columns=(*layout.columns, *new)))
        )
    try:
        lineage = build_lineage(reloaded(models, contracts))
    except HopcatError:  # the models would not open with it, which stops them all
        lineage = build_lineage(models)
        return {(key, name): lineage.impact(key) for key, name in fields}
    return {(key, name): lineage.impact(key, field) for (key, name), field in fields.items()}
