"""Accept what a harvest found: into contracts, or into a source model."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from hopcat_core.base.errors import HopcatError, ProjectError, SourceError, unknown
from hopcat_core.base.layout import ForeignKey, Layout, by_name
from hopcat_core.catalog import Contract, QualityBinding, open_catalog
from hopcat_core.catalog.locations import DERIVED
from hopcat_core.harvest.diff import describe, spelled
from hopcat_core.ops.harvest_run import HarvestRun, Subject
from hopcat_core.project import Project
from hopcat_core.sources.kinds import match_columns
from hopcat_core.workspace import load_group

if TYPE_CHECKING:
    from hopcat_core.hop.hsm_merge import Merged
    from hopcat_core.lineage import Lineage


class Applied(msgspec.Struct, frozen=True):
    """What accepting a harvest does to one contract."""

    subject_key: str
    removed: list[str] = []
    """The contract's fields and foreign keys that go, one line each. One that changes is in both lists."""
    added: list[str] = []
    note: str = ""
    """What was left out, or is left to do."""
    breaks: bool = False
    """Whether it drops a field that a model or a quality rule reads."""


def apply_harvest(
    project: Project,
    run: HarvestRun,
    sources: Sequence[str] = (),
    *,
    fields: bool = False,
    renames: Mapping[str, str] = {},
    drops: Collection[str] = (),
    dry_run: bool = False,
) -> list[Applied]:
    """Write a run's foreign keys, and with `fields` its layouts, to the named contracts; by default to all.

    `renames` gives the new source column of a `field` or `source.field`, and implies `fields` there.
    The field keeps its name, so models and history carry on. Contracts that stay as they are are not listed.

    Nothing is written if a field that a model reads goes while a column comes that it may have become,
    unless `drops` names it. A dry run says so in its note.
    """
    from hopcat_core import definitions

    subjects, answers = chosen(run, sources), definitions.Answers(renames, drops)
    fields = fields or bool(drops)
    catalogs = {
        name: open_catalog(project, name)
        for name in sorted({subject.catalog_connection for subject in subjects})
    }
    lineages = cache(lambda: list(_lineages(project)))
    results = []
    changed: dict[str, list[Contract]] = {name: [] for name in catalogs}
    with ExitStack() as locks:
        if not dry_run:
            for catalog in catalogs.values():
                locks.enter_context(catalog.lock())
        found = (
            catalogs[subject.catalog_connection].get(*subject.subject_key.rsplit("/", 1))
            for subject in subjects
        )
        contracts = {contract.key: contract for contract in found if contract}
        accepting = {
            key: definitions.newest_layout(project, contract, run.layouts[key], run.odd_files.get(key, {}))
            for key, contract in contracts.items()
            if key in run.layouts and (fields or renames)
        }
        for subject in subjects if sources else ():
            if note := _obstacle(subject, contracts.get(subject.subject_key), run):
                raise ProjectError(f"The harvest of {subject.name} cannot be applied. {note}")
        own_renames = answers.renames_by_source({key: newest[:2] for key, newest in accepting.items()})
        for subject in subjects:
            key = subject.subject_key
            if note := _obstacle(subject, contracts.get(key), run):
                results.append(Applied(key, note=note))
                continue
            contract, broken = contracts[key], []
            if fields and renames and key not in own_renames and _lost_beneath(run, subject):
                results.append(Applied(key, note="Left as it is: it follows a rename. Harvest again."))
                continue
            if fields or key in own_renames:
                marked, live, odd_files = accepting[key]
                after = definitions.accepted(marked, _ordered(live, contract, subject), own_renames.get(key))
                read = _lost_but_read(lineages, contract, after)
                question = answers.question(contract, after, _command(run, sources, fields), read)
                if question and not dry_run:
                    raise SourceError(question)
                odd = (f"{name} is not among its newest files: repair or remove it." for name in odd_files)
                broken = list(_still_read(read, contract, after))
                note = " ".join(filter(None, (*broken, question, *islice(odd, 3))))
            else:
                after, note = _with_keys(contract, run.layouts[key])
            old, new = (dict.fromkeys(_lines(version.layout)) for version in (contract, after))
            removed = [line for line in old if line not in new]
            added = [line for line in new if line not in old]
            result = Applied(key, removed, added, note, bool(broken))
            if result.removed or result.added:
                changed[subject.catalog_connection].append(after)
            if result != Applied(key):
                results.append(result)
        if not dry_run:
            for name, catalog in catalogs.items():
                catalog.put(changed[name])
    return results


def write_source_model(
    project: Project, run: HarvestRun, path: Path, sources: Sequence[str] = ()
) -> "Merged":
    """Generate a .hsm from a run's database tables and foreign keys, or merge them into one."""
    from hopcat_core.hop.hsm_merge import merge_tables

    if path.suffix.lower() != ".hsm":
        raise ProjectError(f"The name of a source model ends in .hsm, and {path.name} does not.")
    tables = [
        (
            subject.database_meta_name,
            subject.schema_name or "",
            subject.table_name,
            run.layouts[subject.subject_key],
        )
        for subject in chosen(run, sources)
        if subject.source_type == "DATABASE" and subject.subject_key in run.layouts
        if subject.database_meta_name and subject.table_name
    ]
    if not tables:
        raise ProjectError(f"The harvest {run.harvest_run_id} discovered no database table.")
    return merge_tables(project, path, tables)


def chosen(run: HarvestRun, sources: Sequence[str]) -> list[Subject]:
    """The run's subjects with these names or keys; all, if none is named."""
    known = [(name, subject) for subject in run.subjects for name in (subject.name, subject.subject_key)]
    found = []
    for name in sources:
        if (subject := by_name(name, known)) is None:
            message = unknown("source", name, (candidate.name for candidate in run.subjects))
            raise ProjectError(f"The harvest {run.harvest_run_id} has an {message}")
        found.append(subject)
    return list(dict.fromkeys(found)) or run.subjects


def _obstacle(subject: Subject, contract: Contract | None, run: HarvestRun) -> str:
    """Why a subject's harvest cannot be applied; empty if it can."""
    if subject.subject_key not in run.layouts:
        return f"It was not discovered: {subject.message}"
    if contract is None:
        return "It is no longer in the catalog."
    place = (contract.kind, contract.table.connection or None, contract.table.table or None)
    then = (subject.source_type, subject.database_meta_name or None, subject.table_name or None)
    if subject.contract_fingerprint and place != then:
        return "Its contract points somewhere else now. Harvest again."
    return ""


def _lost_beneath(run: HarvestRun, subject: Subject) -> bool:
    """Whether the subject is a feed made from other tables, and has lost one of their columns."""
    own = (change for change in run.changes if change.subject_key == subject.subject_key)
    return subject.source_type in DERIVED and any(change.change_kind == "REMOVED" for change in own)


def _lineages(project: Project) -> Iterator["Lineage"]:
    from hopcat_core.lineage import build_lineage

    for name in project.config.groups:
        with suppress(HopcatError):  # a broken model must not stand in the way of mending a contract
            yield build_lineage(load_group(project, name))


def _command(run: HarvestRun, sources: Sequence[str], fields: bool) -> list[str]:
    """The words of the command that applies this run as was asked."""
    options = [word for name in sources for word in ("--source", name)]
    return ["hopcat", "apply", "--run", run.harvest_run_id, *options, *(["--fields"] if fields else [])]


def _lost_but_read(
    lineages: Callable[[], list["Lineage"]], before: Contract, after: Contract
) -> dict[str, str]:
    """For each lost field that a model still reads, the names of the tables that read it."""
    kept, found = set(after.layout.names), {}
    for name in (name for name in before.layout.names if name not in kept):
        reached = (reach.name for lineage in lineages() for reach in lineage.impact(before.key, name))
        if tables := ", ".join(dict.fromkeys(reached)):
            found[name] = tables
    return found


def _still_read(read: Mapping[str, str], before: Contract, after: Contract) -> Iterator[str]:
    kept = set(after.layout.names)
    for name in (name for name in before.layout.names if name not in kept):
        if name in read:
            yield f"The field {name} still feeds {read[name]}: take it out of the models."
        if any(name.casefold() == _field_of(binding).casefold() for binding in after.quality_rules):
            yield f"A quality rule still names {name}: take it out of the contract's `qualityRules`."


def _field_of(binding: QualityBinding) -> str:
    return str(binding.field_name_override or (binding.inline_rule or {}).get("fieldName") or "")


def _ordered(live: Layout, contract: Contract, subject: Subject) -> Layout:
    """The live layout. For a run that Hop stored, which has no column order, in the contract's order."""
    if subject.contract_fingerprint:
        return live
    places = {field.name.casefold(): place for place, field in enumerate(contract.layout.columns)}
    columns = sorted(live.columns, key=lambda column: places.get(column.name.casefold(), len(places)))
    return replace(live, columns=tuple(columns))


def _with_keys(contract: Contract, live: Layout) -> tuple[Contract, str]:
    is_view = contract.keyless and live.is_view
    if contract.kind != "DATABASE" or (is_view and not live.foreign_keys):  # keys are declared
        return contract, ""
    own = contract.layout
    names = {column.name: name for name, column in match_columns(own.columns, live.columns).items()}
    keys: list[ForeignKey] = []
    note = ""
    for key in live.foreign_keys:
        if names.keys() >= set(key.columns):
            keys.append(replace(key, columns=tuple(names[name] for name in key.columns)))
        else:
            note = f"The foreign key {spelled(key)} is on a new column, so it needs --fields."
    return replace(contract, layout=replace(own, foreign_keys=tuple(keys))), note


def _lines(layout: Layout) -> list[str]:
    """A line for each column and foreign key, for comparing two layouts."""
    lines = [f"{column.name} {describe(column)}" for column in layout.columns]
    for key in layout.foreign_keys:
        schema = f" in {key.parent_schema}" if key.parent_schema else ""
        lines.append(f"foreign key {spelled(key)}{schema}")
    return lines
