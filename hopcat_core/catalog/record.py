"""A catalog record, key for key as Hop writes it.

Hop rejects unknown keys, so whatever hopcat adds goes in `custom_properties`.
"""

import time
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, UnsetType, field
from msgspec.structs import replace

from hopcat_core.base.errors import ProjectError
from hopcat_core.catalog.hop_types import hop_type_id

_Position = Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)]


def now_ms() -> int:
    """The time as records hold it."""
    return time.time_ns() // 10**6


class _Hop(msgspec.Struct, rename="camel", forbid_unknown_fields=True, kw_only=True):
    pass


class CsvOptions(_Hop):
    format: str | None = None
    decimal_symbol: str | None = None
    grouping_symbol: str | None = None
    currency_symbol: str | None = None


class InputOptions(_Hop):
    csv: CsvOptions | None = None
    conversion: dict[str, Any] | UnsetType | None = UNSET


class RecordField(_Hop, gc=False):
    name: str
    description: str | None = None
    source_data_type: str | None = None
    length: str | None = None
    precision: str | None = None
    hop_type: int = 0
    source_stream_name: str | UnsetType | None = UNSET
    primary_key_position: _Position = 0
    fk_constraint_name: str | None = None
    fk_position: _Position = 0
    fk_referenced_schema: str | None = None
    fk_referenced_table: str | None = None
    fk_referenced_column: str | None = None
    input_options: InputOptions | None = None

    @property
    def csv_options(self) -> CsvOptions:
        """How its values are written in a text file, from either place where Hop keeps that."""
        options = self.input_options or InputOptions()
        own, other = options.csv or CsvOptions(), options.conversion or {}
        return CsvOptions(
            format=own.format or other.get("conversionMask"),
            decimal_symbol=own.decimal_symbol or other.get("decimalSymbol"),
            grouping_symbol=own.grouping_symbol or other.get("groupingSymbol"),
            currency_symbol=own.currency_symbol or other.get("currencySymbol"),
        )


class Origin(_Hop):
    model_type: str | None = None
    model_name: str | None = None
    model_filename: str | None = None
    model_element_name: str | None = None
    hop_project: str | None = None
    created_at: int | None = None
    updated_at: int | None = None
    last_discovered_at: int | None = None
    updated_by: str | None = None
    last_workflow: str | None = None
    last_pipeline: str | None = None


class PhysicalTable(_Hop):
    database_meta_name: str | None = None
    schema_name: str | None = None
    table_name: str | None = None
    fields: list[RecordField] = []


class PhysicalFile(_Hop):
    folder: str | None = None
    include_file_mask: str | None = None
    exclude_file_mask: str | None = None
    include_subfolders: bool = False
    required: bool = True


class IcebergTable(_Hop):
    catalog_uri: str | None = None
    warehouse: str | None = None
    namespace: str | None = None
    table_name: str | None = None
    snapshot_id: str | None = None
    branch: str | None = None
    s3_endpoint: str | None = None
    s3_access_key: str | None = None
    s3_secret_key: str | None = None


class CsvFormat(_Hop):
    delimiter: str | None = ","
    enclosure: str | None = '"'
    escape_character: str | None = None
    encoding: str | None = None
    header_present: bool = True
    header_lines: int = 1
    file_format: str | None = "CSV"
    input_transform: str | None = "TEXT_FILE_INPUT"
    single_filename: str | None = None


class DvSource(_Hop):
    source_type: str = "DATABASE"
    source_indicator: str | None = None
    source_indicator_field: str | None = None
    group: str | None = None
    delivery_type: str = "CHANGES_ONLY"
    fields: list[RecordField] = []
    csv_format: CsvFormat | None = None
    composite_source_model_filename: str | None = None
    composite_source_query_name: str | None = None
    composite_generated_sql: str | None = None
    json_source_model_filename: str | None = None
    json_source_name: str | None = None
    pipeline_filename: str | None = None
    pipeline_transform_name: str | None = None
    pipeline_run_configuration: str | None = None
    pipeline_source_model_filename: str | None = None
    pipeline_source_name: str | None = None


class Property(_Hop):
    type: str = "STRING"
    value: str | None = None


class Acknowledgement(_Hop):
    issue_id: str
    comment: str | None = None
    acknowledged_at: int | None = None
    acknowledged_by: str | None = None


class QualityBinding(_Hop):
    rule_set_name: str | None = None
    rule_id: str | None = None
    inline_rule: dict[str, Any] | None = None
    severity_override: str | None = None
    field_name_override: str | None = None
    enabled: bool = True


class Record(_Hop):
    namespace: str
    name: str
    type: str = "UNKNOWN"
    description: str | None = None
    origin: Origin | None = None
    physical_table: PhysicalTable | None = None
    physical_file: PhysicalFile | None = None
    physical_iceberg_table: IcebergTable | None = None
    tags: list[str] = []
    glossary_terms: list[str] = []
    custom_properties: dict[str, Property] = field(default_factory=dict)
    validation_acknowledgements: list[Acknowledgement] = []
    quality_rules: list[QualityBinding] = []
    dv_source: DvSource | None = None
    row_meta_xml: str | UnsetType | None = UNSET

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def source(self) -> DvSource:
        """The source settings; the defaults for a record that is a table."""
        return self.dv_source or DvSource()

    @property
    def fields(self) -> list[RecordField]:
        if self.dv_source and self.dv_source.fields:
            return self.dv_source.fields
        return (self.physical_table and self.physical_table.fields) or _legacy_fields(self)

    def custom(self, name: str) -> str | None:
        found = self.custom_properties.get(name)
        return found.value if found else None


def _legacy_fields(record: Record) -> list[RecordField]:
    """The fields in `rowMetaXml`, the only layout that Hop's oldest records have."""
    if not record.row_meta_xml:
        return []
    from defusedxml import ElementTree

    try:
        values = list(ElementTree.fromstring(record.row_meta_xml).iter("value-meta"))
    except (ElementTree.ParseError, ValueError) as error:
        raise ProjectError(f"The record {record.key} has a damaged rowMetaXml: {error}.") from None
    return [
        RecordField(
            name=value.findtext("name", ""),
            hop_type=hop_type_id(value.findtext("type", "")) or 0,
            length=value.findtext("length"),
            precision=value.findtext("precision"),
        )
        for value in values
    ]


def with_properties(record: Record, texts: Mapping[str, str | None], type_: str = "STRING") -> Record:
    """The record with these custom properties. An empty one is removed."""
    properties = dict(record.custom_properties)
    for name, text in texts.items():
        if text:
            properties[name] = Property(type=type_, value=text)
        else:
            properties.pop(name, None)
    return replace(record, custom_properties=properties)
