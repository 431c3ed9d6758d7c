"""The model check of a wave: the static one, with what needs a look at the sources or the group."""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import PurePosixPath, PureWindowsPath

from hopcat_core import sources
from hopcat_core.base.errors import HopcatError, ProjectError
from hopcat_core.base.layout import Layout
from hopcat_core.catalog import Contract
from hopcat_core.catalog.locations import FOLDER_MASKS
from hopcat_core.gate import personal
from hopcat_core.models import ModelSet, Table
from hopcat_core.models.check import Problem, check_models
from hopcat_core.models.layout import Layouts
from hopcat_core.models.table import LAYERS
from hopcat_core.project.config import Group
from hopcat_core.sources import expressions


def check_for_load(models: ModelSet, live: Mapping[str, Layout], *, offline: bool = False) -> list[Problem]:
    """Errors first. `live` is the gate's, so no source is discovered again.

    No rows are previewed. The load reads them all, and treats a bad value alike wherever it stands.
    """
    problems = check_without_rows(models, live)
    with suppress(ProjectError):
        problems += () if offline else personal.in_warehouse(models)
    problems += (Problem("warning", "", "", message) for message in _anti_patterns(models))
    return sorted(problems, key=lambda problem: problem.severity)


def check_without_rows(models: ModelSet, live: Mapping[str, Layout]) -> list[Problem]:
    """All that the models and contracts alone can tell."""
    problems = check_models(models, live if models.group.detailed_type_checking else {})
    with suppress(ProjectError):  # the model check has named what keeps the group from being read
        problems += _lost_inputs(models)
        problems += personal.in_models(models)
    return problems


def _lost_inputs(models: ModelSet) -> Iterator[Problem]:
    """Drift that was accepted may have taken away a field that a derived field or a row filter reads."""
    for contract in models.sources.values():
        for field in expressions.expressions_of(contract, contract.derived):
            try:
                inputs = expressions.inputs_of(contract, field)
            except ProjectError as error:  # its file was edited by hand
                yield Problem("error", "", "", str(error))
                continue
            if lost := next((name for name in inputs if not contract.layout.column(name)), None):
                from hopcat_core.lineage import build_lineage

                option = f"--field {shlex.quote(field)} --expression" if field else "--where"
                message = (
                    f"{expressions.title(contract, field)} reads {lost}, which the contract no longer has. "
                    f"Change it with `hopcat catalog set {shlex.quote(contract.name)} {option}`."
                )
                for reach in build_lineage(models).impact(contract.key, lost):
                    model = models.model_of(models.table(reach.table))
                    yield Problem("error", model.name if model else "", reach.name, message)


def check(models: ModelSet, live: Mapping[str, Layout], *, offline: bool = False) -> list[Problem]:
    """As `check_for_load`, with a preview of each file's first rows."""
    problems = check_for_load(models, live, offline=offline)
    if not any(problem.severity == "error" and not problem.table for problem in problems):
        broken = {problem.table for problem in problems if problem.severity == "error"}
        problems += _previews(models, live, [t for t in models.tables if t.managed and t.name not in broken])
    return sorted(problems, key=lambda problem: problem.severity)


def check_group(models: ModelSet, *, offline: bool = False) -> list[Problem]:
    """Errors first. Unless `offline`, each source is looked at once, and one that cannot be is an error."""
    contracts: list[Contract] = []
    with suppress(ProjectError):  # the check names the table whose contract is missing
        contracts += () if offline else models.sources.values()
    found = sources.discover(models.project, contracts)
    live = {key: discovery.layout for key, discovery in found.items() if discovery.layout}
    failures = dict.fromkeys(str(discovery.error) for discovery in found.values() if discovery.error)
    return [
        *(Problem("error", "", "", message) for message in failures),
        *check(models, live, offline=offline),
    ]


def _previews(models: ModelSet, live: Mapping[str, Layout], tables: Iterable[Table]) -> Iterator[Problem]:
    """Reads the first rows of each file source, in the fields that tables take."""
    limit, layouts = models.group.preview_row_limit, Layouts(models)
    readers: dict[str, dict[Table, list[str]]] = {}
    for table in tables if limit > 0 else ():
        for name in table.sources:
            contract = models.contracts[name]
            if contract.key in live and contract.kind in FOLDER_MASKS:
                taken = layouts.source_fields(table).get(name) if table.layer == "dv" else None
                readers.setdefault(name, {})[table] = taken or models.contracts[name].layout.names

    with sources.Session(models.project) as session:

        def failure(name: str, fields: Iterable[str]) -> str:
            try:
                rows = sources.read(session, models.contracts[name], sorted(set(fields)), limit=limit)
                for _ in rows.batches:
                    pass
            except HopcatError as error:
                return str(error)
            return ""

        for name, fields in readers.items():
            if failure(name, (field for taken in fields.values() for field in taken)):
                for table, taken in fields.items():  # only those that take the bad field are at fault
                    if (message := failure(name, taken)) and (model := models.model_of(table)):
                        yield Problem("error", model.name, table.name, message)


def _layers(group: Group) -> list[int]:
    return [place for place, key in enumerate(LAYERS.values()) if getattr(group, key)]


def _anti_patterns(models: ModelSet) -> Iterator[str]:
    """A model listed twice, or a contract listed as a model, is refused when the group is opened."""
    for key in LAYERS.values():
        for path in getattr(models.group, key):
            if PurePosixPath(path).is_absolute() or PureWindowsPath(path).is_absolute():
                yield f"The group lists {path}, which only this machine has. Start it at ${{PROJECT_HOME}}."
    own = _layers(models.group)
    if len(own) == 1 and own[0] > 0 and not models.sources:
        for name, group in models.project.config.groups.items():
            if len(theirs := _layers(group)) == 1 and theirs < own:
                yield (
                    f"The groups '{name}' and '{models.name}' each hold one layer, so they do not load as "
                    "one wave, and drift in one holds nothing in the other. List their models in one group."
                )
