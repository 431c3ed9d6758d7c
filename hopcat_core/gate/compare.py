"""The four compare modes. Each gives findings, before overrides and acknowledgements."""

from collections.abc import Iterator, Mapping
from datetime import timedelta

from msgspec.structs import replace

from hopcat_core.base.errors import SourceError
from hopcat_core.base.layout import Layout
from hopcat_core.catalog import Contract
from hopcat_core.catalog.versions import read_version
from hopcat_core.gate.findings import Finding, Judge
from hopcat_core.harvest.compare import Comparison, contract_fingerprint
from hopcat_core.harvest.diff import Diff
from hopcat_core.ops import now
from hopcat_core.ops.harvest_run import WORKING, HarvestRun, Subject
from hopcat_core.ops.harvests import contract_fields, hop_column
from hopcat_core.project.controls import GateSettings
from hopcat_core.sources import Discovery


def against_contracts(
    judge: Judge,
    comparison: Comparison,
    contracts: Mapping[str, Contract],
    found: Mapping[str, Discovery],
    tag: str,
    done: str = "",
) -> Iterator[Finding]:
    """A load reads the working contracts, so a tag is compared as well as they are, never instead.

    `done` is a baseline that was compared already.
    """
    baselines = {WORKING: contracts}
    if tag:
        baselines[f"VERSION:{tag}"] = read_version(judge.models.catalog, tag)
    for name, baseline in baselines.items():
        if name != done:
            run = replace(comparison.run(contracts, baseline, found), expected_baseline=name)
            yield from judge.findings(run, set(contracts))


def from_harvest(
    judge: Judge,
    comparison: Comparison,
    contracts: Mapping[str, Contract],
    run: HarvestRun,
    settings: GateSettings,
) -> Iterator[Finding]:
    """No source is looked at again."""
    hours = settings.max_harvest_hours
    if not run.finished_at or not (now() - run.finished_at) / timedelta(hours=1) <= hours:
        yield judge.unproven("HARVEST_STALE", "", f"The harvest is more than {hours:g} hours old.")
    subjects = {subject.subject_key: subject for subject in run.subjects}
    valid = set()
    for key, contract in contracts.items():
        if key not in subjects:
            yield judge.unproven("SOURCE_UNAVAILABLE", key, "The harvest did not include it.")
        elif _predates(run, subjects[key], contract):
            yield judge.unproven("HARVEST_STALE", key, "Its contract has changed since the harvest.")
        else:
            valid.add(key)
    found = {
        key: discovery for key, discovery in as_discovered(run).items() if key in valid and discovery.layout
    }
    seen = {key: contracts[key] for key in found}
    yield from against_contracts(judge, comparison, seen, found, settings.baseline, run.expected_baseline)
    yield from judge.findings(run, valid)


def as_discovered(run: HarvestRun) -> dict[str, Discovery]:
    """What the looks of a harvest found, by record key."""
    return {
        (key := subject.subject_key): Discovery(
            run.layouts.get(key),
            None if key in run.layouts else SourceError(subject.message or ""),
            run.odd_files.get(key, {}),
            subject.schema_name or "",
        )
        for subject in run.subjects
    }


def _predates(run: HarvestRun, subject: Subject, contract: Contract) -> bool:
    if subject.contract_fingerprint:
        return subject.contract_fingerprint != contract_fingerprint(contract, contract.layout)
    if run.expected_baseline != WORKING or contract.key not in run.expected:
        return False
    then = {(c.name, c.type, c.key_position) for c in run.expected[contract.key].columns}
    columns = (hop_column(*field) for field in contract_fields(contract))
    return then != {(c.name, c.type, c.key_position) for c in columns}


def between_versions(
    judge: Judge, contracts: Mapping[str, Contract], tag: str, target_tag: str
) -> Iterator[Finding]:
    """A version against another, or against the working catalog if `target_tag` is empty."""
    catalog = judge.models.catalog
    baseline = read_version(catalog, tag)
    target = read_version(catalog, target_tag) if target_tag else contracts
    subjects, changes = [], []
    for key in contracts:
        if key not in baseline:
            yield judge.no_contract("BASELINE_CONTRACT_MISSING", key, tag)
        elif key not in target:
            yield judge.no_contract("WORKING_CONTRACT_MISSING", key, target_tag)
        else:
            subjects.append(Subject(key))
            diff = Diff(baseline[key], _as_read(baseline[key]), "DATABASE", has_lengths=True)
            changes += diff.changes(_as_read(target[key]))
    run = HarvestRun(
        harvest_run_id="", expected_baseline=f"VERSION:{tag}", subjects=subjects, changes=changes
    )
    yield from judge.findings(run, set(contracts))


def _as_read(contract: Contract) -> Layout:
    """The layout under the names that models use, so that an accepted rename is no difference."""
    layout = contract.layout
    return replace(layout, columns=tuple(replace(column, source_name="") for column in layout.columns))
