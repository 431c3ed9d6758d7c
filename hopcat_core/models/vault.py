"""What the raw Data Vault's table kinds share: hash recipes, ghost rows and where keys come from."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

from hopcat_core.base.types import DataType
from hopcat_core.models.layout import ColumnRole, Input, Layouts, TargetColumn
from hopcat_core.models.spec import TableSpec
from hopcat_core.models.table import Findings, Table

if TYPE_CHECKING:
    from hopcat_core.models.modelset import ModelSet

Algorithm = Literal["md5", "sha1", "sha256", "sha512"]
OrphanPolicy = Literal["pass", "infer", "sentinel", "quarantine", "fail"]
KeyMap = dict[str, list[str]]

DIGEST_BYTES: dict[Algorithm, int] = {"md5": 16, "sha1": 20, "sha256": 32, "sha512": 64}
PREFIX_END = ":"
"""Stands between a key prefix and the key."""


@dataclass(frozen=True)
class KeyFields:
    """Where a hub's key is in a source."""

    columns: tuple[tuple[str, ...], ...]
    """For each column of the key, its source fields. Several fields make a composite column."""
    prefix: str = ""
    """Goes before the first field, to keep one system's keys from another's."""

    def __iter__(self) -> Iterator[tuple[str, ...]]:
        return iter(self.columns)

    def __getitem__(self, place: int) -> tuple[str, ...]:
        return self.columns[place]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for column in self.columns for name in column)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How key parts become a hash key. The defaults keep case and cannot confuse parts or nulls."""

    style: Literal["safe", "hop"] = "safe"
    """`safe` escapes the delimiter and placeholder inside parts. `hop` escapes nothing, drops empty
    parts and spells values as Java does."""
    algorithm: Algorithm = "md5"
    form: Literal["hex", "string", "binary"] = "hex"
    casing: Literal["none", "upper", "lower"] = "none"
    trim: bool = False
    delimiter: str = "||"
    null: str = "^^"
    prefix: str = ""
    suffix: str = ""
    composed: bool = False
    """Hash a composite key's stored value instead of its parts."""

    @property
    def hash_type(self) -> DataType:
        size = DIGEST_BYTES[self.algorithm]
        if self.form == "binary":
            return DataType("binary", size)
        return DataType("text", 2 * size if self.form == "hex" else 4 * size - 1)


@dataclass(frozen=True, kw_only=True)
class Ghost:
    """The unknown or the invalid row of hubs and links."""

    hub_hash: str
    """Hexadecimal; empty to compute it from `key`."""
    link_hash: str
    record_source: str
    key: str = ""
    always: bool = False
    """Otherwise a hub gets its unknown row when a link first needs it."""


@dataclass(frozen=True, kw_only=True)
class VaultRules:
    recipe: Recipe = Recipe()
    load_date: str = "load_date"
    load_end_date: str = ""
    record_source: str = "record_source"
    record_source_length: int | None = None
    unknown: Ghost = Ghost(hub_hash="00", link_hash="00", record_source="UNKNOWN")
    invalid: Ghost = Ghost(hub_hash="f" * 32, link_hash="f" * 32, record_source="INVALID")
    inferred_source: str = "INFERRED"
    inferred_flag: str = ""
    quarantine_table: str = "dv_orphan_quarantine"


@dataclass(frozen=True)
class HubFeed:
    source: str
    key: KeyFields


@dataclass(frozen=True)
class LinkFeed:
    source: str
    ends: tuple[KeyFields, ...]
    dependents: tuple[str, ...] = ()


def key_fields(feed: HubFeed | LinkFeed) -> tuple[str, ...]:
    """Every source field that goes into the feed's hash key."""
    if isinstance(feed, HubFeed):
        return feed.key.names
    return (*(field for end in feed.ends for field in end.names), *feed.dependents)


class KeyInput(NamedTuple):
    """A source field that is part of a key, and where its earlier values are stored."""

    source: str
    field: str
    holder: "VaultTable"
    column: str
    """Empty where it is stored joined with other fields."""


@dataclass(frozen=True, kw_only=True, eq=False)
class VaultTable(Table):
    layer = "dv"
    takes_files_one_by_one: ClassVar[bool] = False
    """Whether its rows depend on a folder being read as one delivery or as several."""

    rules: VaultRules = VaultRules()
    """The model's rules, with this table's own name for the record source column."""

    @property
    def hub_keys(self) -> list[tuple[str, KeyFields]]:
        """The source and fields of every hub key that it hashes."""
        return []

    def key_inputs(self) -> Iterator[KeyInput]:
        yield from ()

    def hash_column(
        self, layouts: Layouts, name: str, role: ColumnRole, feeds: Sequence[HubFeed | LinkFeed]
    ) -> TargetColumn:
        inputs = (Input(feed.source, field, "hash") for feed in feeds for field in key_fields(feed))
        return layouts.made(self, name, role, inputs, self.rules.recipe.hash_type)

    def record_source_column(self, layouts: Layouts) -> TargetColumn:
        contracts = {name: layouts.models.contracts[name] for name in self.sources if self.managed}
        inputs = [
            Input(source, field)
            for source, contract in contracts.items()
            if (field := contract.indicator_field)
        ]
        text = DataType("text", self.rules.record_source_length)
        return layouts.made(self, self.rules.record_source, "technical", inputs, text)

    def misfits(self, models: "ModelSet") -> Findings:
        recipe = self.rules.recipe
        if recipe.style == "safe" and not (recipe.delimiter and recipe.null):
            yield "error", "The safe hash style needs a delimiter and a placeholder."
        for parent in self.parents:
            if isinstance(parent, VaultTable) and parent.rules.recipe != recipe:
                theirs = asdict(parent.rules.recipe)
                odd = ", ".join(key for key, value in asdict(recipe).items() if value != theirs[key])
                yield (
                    "error",
                    f"Its keys would not match those of {parent.name}: the hash settings differ in {odd}.",
                )


class VaultTableSpec(TableSpec):
    types: dict[str, str] = {}
    """SQL types of columns that should not take their source field's."""
