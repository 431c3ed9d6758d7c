"""A group's `quality:` block."""

from typing import Literal

from msgspec import field

from hopcat_core.base.yamlfile import Settings

FailOn = Literal["blocking", "warnings", "never"]


class RuleSpec(Settings):
    """Each check that an entry names is a rule. All bounds are inclusive."""

    name: str = ""
    severity: Literal["blocking", "warning", "info"] | None = None
    """By default `blocking`; with `use`, that of each rule."""
    use: list[str] = []
    """Rule sets, from `rule_sets` or from `metadata/data-quality-rule-set`."""

    min_rows: int | None = None
    max_rows: int | None = None
    not_null: list[str] = []
    not_empty: list[str] = []
    """Columns that never hold `''`."""

    column: list[str] = []
    """The columns that the checks from here to `pattern` apply to."""
    values: list[str] = []
    min: str | None = None
    """A number, date or timestamp."""
    max: str | None = None
    max_null_ratio: float | None = None
    min_distinct: int | None = None
    max_distinct: int | None = None
    min_length: int | None = None
    max_length: int | None = None
    pattern: str | None = None
    """A regular expression."""
    match: Literal["full", "partial"] = "full"
    case_sensitive: bool = True
    allow_null: bool = True
    """Whether NULL passes `values` and `pattern`."""

    sql: str = ""
    """One SELECT, in which `${schemaTable}` is the subject."""
    expect: Literal["zero_rows", "true"] = "zero_rows"
    equals: str | None = None
    """The one value that `sql` returns, in place of `expect`."""
    timeout: float = 60


class QualityModes(Settings):
    sources: FailOn = "blocking"
    targets: FailOn = "never"


class QualitySettings(Settings):
    fail_on: QualityModes = field(default_factory=QualityModes)
    """`never` only alerts. A rule that cannot be measured fails in every mode."""
    history: bool = True
    connection: str = ""
    """Where history is kept, if not in the project's OPS database."""
    schema: str = ""
    sources: dict[str, list[RuleSpec]] = {}
    """Rules by contract name, or by a pattern such as `*`."""
    targets: dict[str, list[RuleSpec]] = {}
    """Rules by table name, or by a pattern such as `hub_*`."""
    rule_sets: dict[str, list[RuleSpec]] = {}
