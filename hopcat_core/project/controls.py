"""A group's settings for harvest and gate."""

from typing import Literal, TypeVar

from msgspec.structs import replace

from hopcat_core.base.yamlfile import Settings

Severity = Literal["BLOCKING", "WARNING", "INFO"]
Policy = Literal["blocking", "warnings", "never", "FAIL_ON_BLOCKING", "FAIL_ON_WARNINGS", "WARN_ONLY"]
"""The last three are Hop's names for the first three."""
Hold = Literal["wave", "affected"]
S = TypeVar("S", bound=Settings)


class HarvestSettings(Settings):
    baseline: str = ""
    """A catalog version tag to compare with; empty for the working catalog."""
    history: bool = True
    auto_create: bool = True
    """Create the history tables when they are missing."""
    publish: bool = False
    """Describe the history tables in the catalog, under `operations`."""
    fail_on_persist_error: bool = True
    fail_on_discovery_errors: bool = False
    report: str = ""
    """A folder or `.md` file for a report of each harvest."""


class Severities(Settings):
    """The severity of a kind of finding, where it is not the usual one."""

    field_added: Severity | None = None
    field_removed: Severity | None = None
    """A removed field that no model reads."""
    mapping_broken: Severity | None = None
    """A removed field that a model reads."""
    field_type_changed: Severity | None = None
    primary_key_changed: Severity | None = None
    foreign_key_added: Severity | None = None
    foreign_key_changed: Severity | None = None
    foreign_key_removed: Severity | None = None
    source_unavailable: Severity | None = None
    baseline_contract_missing: Severity | None = None
    working_contract_missing: Severity | None = None
    model_attribute_narrower: Severity | None = None
    target_ddl_required: Severity | None = None


class GateSettings(Settings):
    fail_on: Policy = "blocking"
    hold: Hold = "wave"
    """`affected` holds only the tables that a failing finding reaches, and loads the rest."""
    severities: Severities | None = None
    baseline: str = ""
    """A catalog version tag that sources must match, as well as their working contracts."""
    max_harvest_hours: float = 24
    """The age past which a harvest passes nothing."""
    target_models: bool = False
    """Also look for model columns that are narrower than their contracts, and for lineage drift."""
    target_databases: bool = False
    """Also look for DDL that the warehouse lacks."""
    expect_table_creation: bool = False
    """With `target_databases`, a missing table is no finding."""


def overridden(settings: S, options: object) -> S:
    """The settings, with each attribute of `options` that has the same name and is not None."""
    given = {name: getattr(options, name, None) for name in settings.__struct_fields__}
    return replace(settings, **{name: value for name, value in given.items() if value is not None})
