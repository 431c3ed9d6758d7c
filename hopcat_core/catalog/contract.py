"""A contract: where a source is, which fields it promises, and how its deliveries are taken in.

A contract never changes. `msgspec.structs.replace` makes another, and `Catalog.put` stores it:

    orders = catalog.find("orders")
    catalog.put([replace(orders, is_snapshot=True)])
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.layout import Layout, by_name
from hopcat_core.base.types import DataType
from hopcat_core.catalog.deliveries import DeliverySettings, misfit
from hopcat_core.catalog.fields import field_for
from hopcat_core.catalog.hop_types import HopSpelling
from hopcat_core.catalog.limits import ContentLimits
from hopcat_core.catalog.locations import InDatabase, InFiles, InQuery, InSourceModel, Location
from hopcat_core.catalog.record import Record, RecordField

SOURCE = "DV_SOURCE"


class TextFormat(msgspec.Struct, frozen=True, kw_only=True):
    """How the values of a field are written as text."""

    format: str = ""
    """A Java date mask, such as dd.MM.yyyy."""
    decimal_symbol: str = ""
    grouping_symbol: str = ""
    currency_symbol: str = ""


class Acknowledgement(msgspec.Struct, frozen=True, kw_only=True):
    """A finding of the gate that someone accepted."""

    issue_id: str
    comment: str | None = None
    acknowledged_at: int | None = None
    """In milliseconds since 1970."""
    acknowledged_by: str | None = None


class QualityBinding(msgspec.Struct, frozen=True, kw_only=True):
    """Rules that apply to a source: a rule set, one rule of a set, or a rule that is written out."""

    rule_set_name: str | None = None
    rule_id: str | None = None
    inline_rule: dict[str, Any] | None = None
    severity_override: str | None = None
    field_name_override: str | None = None
    enabled: bool = True


class Stored(NamedTuple):
    """The record that a contract was read from, and the contract as it was then."""

    record: Record
    as_read: "Contract"


class Contract(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    namespace: str
    name: str
    record_type: str = SOURCE
    """The catalog also describes the tables and models that a load published, under other types."""
    description: str = ""
    tags: tuple[str, ...] = ()
    glossary_terms: tuple[str, ...] = ()

    location: Location | None = None
    mapped_by: InSourceModel | None = None
    """For a table, the source model whose type mappings apply to it."""

    layout: Layout = Layout(())
    field_descriptions: Mapping[str, str] = {}
    taken_comments: Mapping[str, str] = {}
    """A digest of each description that is the source's comment: by field, and the contract's under ""."""
    formats: Mapping[str, TextFormat] = {}
    """By field name, for those that have one."""
    source_types: Mapping[str, DataType] = {}
    """The source's own type for each field that was given another."""
    derived: Mapping[str, str] = {}
    """The SQL of each field that is worked out from the others. It is in `layout`, and not in the source."""
    where: str = ""
    """The SQL condition that a row must meet to count as a row of the source."""
    personal: Mapping[str, tuple[str, ...]] = {}
    """The fields that hold personal data, each with the fields that say whose it is, if someone has named
    those. A field that has left the layout stays here, since the warehouse may still have its values."""
    former_inputs: Mapping[str, tuple[str, ...]] = {}
    """Of a published table: for each column that has left its model, what it was made from. In lower case."""
    keyless: bool = False
    """Its table or view was discovered without a primary key, so one in `layout` is declared."""

    is_snapshot: bool = False
    """Each delivery holds all rows, so that a key which it lacks is deleted."""
    source_group: str = ""
    indicator: str = ""
    """The record source of its rows, unless `indicator_field` holds each row's."""
    indicator_field: str = ""
    limits: ContentLimits = ContentLimits()
    deliveries: DeliverySettings = DeliverySettings()
    accepted_filter: str = ""
    """The id of a row filter that may hide rows of the source."""
    acknowledgements: tuple[Acknowledgement, ...] = ()
    quality_rules: tuple[QualityBinding, ...] = ()

    fault: str = ""
    """Why a stored setting cannot be read. Such a contract can be shown and mended, but not used."""
    stored: Stored | None = None
    """Only for `catalog/`, which writes back whatever else the record held."""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def is_source(self) -> bool:
        return self.record_type == SOURCE

    @property
    def kind(self) -> str:
        """The source type, such as DATABASE or CSV."""
        return self.location.kind if self.location else InDatabase.kind

    @property
    def delivery_type(self) -> str:
        """`is_snapshot`, as users write it."""
        return "FULL_SNAPSHOT" if self.is_snapshot else "CHANGES_ONLY"

    @property
    def has_expressions(self) -> bool:
        return bool(self.derived or self.where)

    @property
    def table(self) -> InDatabase:
        """The source's table, with empty names if the source is no table."""
        return self.location if isinstance(self.location, InDatabase) else InDatabase()

    @property
    def connection(self) -> str:
        """The connection of the source's table or query; empty for any other source."""
        return self.location.connection if isinstance(self.location, InDatabase | InQuery) else ""

    @property
    def files(self) -> InFiles:
        """Where the source's files are, with no folder if it is not in files."""
        return self.location if isinstance(self.location, InFiles) else InFiles("")

    def checked(self) -> "Contract":
        """The contract itself, unless it has a `fault`, which is then raised."""
        if self.fault:
            raise ProjectError(self.fault)
        return self

    def check_deliveries(self) -> None:
        """Raise unless `deliveries` fit the fields and the source. Accepted drift may have removed one."""
        if reason := misfit(self.deliveries, self.layout, self.location, self.is_snapshot):
            raise ProjectError(f"{self.name}: {reason}")

    def field_name(self, column: str) -> str:
        """The name of the field that a source column fills; the column's own if there is none."""
        return by_name(column, ((own.physical, own.name) for own in self.layout.columns)) or column

    def format_of(self, field: str) -> TextFormat:
        return self.formats.get(field) or TextFormat()

    def hop_spelling(self, field: str) -> HopSpelling:
        """How Hop describes a field, which decides how Hop hashes and pads its values."""
        column = self.layout.column(field)
        assert column is not None, field
        stored = self._stored_fields.get(column.name)
        unchanged = self.stored and self.stored.as_read.layout.column(column.name) == column
        own = stored if stored and unchanged else field_for(column, stored)
        return HopSpelling.of(own.hop_type, own.length, own.precision, own.source_data_type)

    @cached_property
    def _stored_fields(self) -> dict[str, RecordField]:
        return {field.name: field for field in self.stored.record.fields} if self.stored else {}
