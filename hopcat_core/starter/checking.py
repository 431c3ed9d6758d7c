"""The model check on its own, outside a wave."""

from contextlib import suppress

from hopcat_core import gate, sources
from hopcat_core.base.errors import ProjectError
from hopcat_core.catalog import Record
from hopcat_core.models import ModelSet
from hopcat_core.models.check import Problem


def check_group(models: ModelSet, *, offline: bool = False) -> list[Problem]:
    """Errors first. Unless `offline`, each source is looked at once, and one that cannot be is an error."""
    records: list[Record] = []
    with suppress(ProjectError):  # the check names the table whose contract is missing
        records += () if offline else models.sources.values()
    found = sources.discover(models.project, records)
    live = {key: each.layout for key, each in found.items() if each.layout}
    failures = dict.fromkeys(str(each.error) for each in found.values() if each.error)
    return [*(Problem("error", "", "", message) for message in failures), *gate.check(models, live)]
