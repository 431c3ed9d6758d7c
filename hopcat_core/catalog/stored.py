"""A stored record as a `Contract`, and back.

Writing lays over the record that a contract was read from only what differs from it. So a contract that
was not changed gives that very record, and a change to one setting leaves all else as Hop wrote it.
What Hop's format has no key for is in custom properties named `hopcat.*`.
"""

from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from hopcat_core.base import personal
from hopcat_core.base.errors import ProjectError
from hopcat_core.base.secrets import without_passwords
from hopcat_core.base.types import parse_type
from hopcat_core.catalog import record as hop
from hopcat_core.catalog.contract import Acknowledgement, Contract, QualityBinding, Stored, TextFormat
from hopcat_core.catalog.deliveries import DELIVERY_SETTINGS, delivery_texts, read_deliveries
from hopcat_core.catalog.fields import (
    exact_fields,
    json_property,
    layout_of,
    with_fields,
    with_json_property,
    with_layout,
)
from hopcat_core.catalog.limits import LIMITS, limit_texts, read_limits
from hopcat_core.catalog.locations import InFunction, InQuery
from hopcat_core.catalog.record import Record, with_properties
from hopcat_core.catalog.stored_locations import location_of, mapping_model, with_location

_KEYLESS = "hopcat.keyless"
_SOURCE_TYPES = "hopcat.sourceTypes"
_FILTER = "hopcat.filtered_rows"
_DERIVED = "hopcat.derived"
_COMMENTS = "hopcat.comments"
_WHERE = "hopcat.where"
_NAME_LISTS = {"personal": "hopcat.personal", "former_inputs": "hopcat.formerInputs"}
_LIMITS = {f"hopcat.{name}": name for name in LIMITS}
_DELIVERIES = {f"hopcat.{name}": name for name in DELIVERY_SETTINGS}
_SOURCE_KEYS = {
    "delivery_type": "delivery_type", "source_group": "group", "indicator": "source_indicator",
    "indicator_field": "source_indicator_field",
}  # fmt: skip
_read_name_lists = msgspec.json.Decoder(dict[str, tuple[str, ...]]).decode
_read_texts = msgspec.json.Decoder(dict[str, str]).decode


def contract_of(record: Record) -> Contract:
    source, fields, layout = record.source, record.fields, layout_of(record)
    values: dict[str, Any] = {}
    try:
        values["location"] = location_of(record)
        if limits := _settings(record, _LIMITS):
            values["limits"] = read_limits(record.name, limits)
        if deliveries := _settings(record, _DELIVERIES):
            values["deliveries"] = read_deliveries(record.name, deliveries, layout)
    except ProjectError as error:
        values["fault"] = str(error)
    if _SOURCE_TYPES in record.custom_properties:
        types = json_property(record, _SOURCE_TYPES, _read_texts, "{}")
        values["source_types"] = {name: parse_type(text) for name, text in types.items()}
    if _DERIVED in record.custom_properties:
        derived = json_property(record, _DERIVED, _read_texts, "{}")
        values["derived"] = {own.name: sql for name, sql in derived.items() if (own := layout.column(name))}
    for name, key in _NAME_LISTS.items():
        if key in record.custom_properties:
            values[name] = json_property(record, key, _read_name_lists, "{}")
    if marked := values.get("personal"):
        values["personal"] = {
            (own.name if (own := layout.column(field)) else field): of for field, of in marked.items()
        }
        personal.remember((*marked, *(own.physical for own in map(layout.column, marked) if own)))
    if _COMMENTS in record.custom_properties:
        values["taken_comments"] = json_property(record, _COMMENTS, _read_texts, "{}")
    if acknowledged := record.validation_acknowledgements:
        values["acknowledgements"] = tuple(Acknowledgement(**asdict(one)) for one in acknowledged)
    if record.quality_rules:
        values["quality_rules"] = tuple(QualityBinding(**asdict(one)) for one in record.quality_rules)
    contract = Contract(
        namespace=record.namespace,
        name=record.name,
        record_type=record.type,
        description=record.description or "",
        tags=tuple(record.tags),
        glossary_terms=tuple(record.glossary_terms),
        mapped_by=mapping_model(record),
        layout=layout,
        field_descriptions={field.name: field.description for field in fields if field.description},
        formats={field.name: _format(field) for field in fields if field.input_options},
        keyless=bool(record.custom(_KEYLESS)),
        is_snapshot=source.delivery_type == "FULL_SNAPSHOT",
        source_group=source.group or "",
        indicator=source.source_indicator or "",
        indicator_field=source.source_indicator_field or "",
        accepted_filter=record.custom(_FILTER) or "",
        where=record.custom(_WHERE) or "",
        **values,
    )
    return replace(contract, stored=Stored(record, contract))


def _settings(record: Record, names: dict[str, str]) -> dict[str, str]:
    own = record.custom_properties
    return {name: text for key, name in names.items() if key in own and (text := own[key].value)}


def _format(field: hop.RecordField) -> TextFormat:
    return TextFormat(**{name: text or "" for name, text in asdict(field.csv_options).items()})


def record_of(contract: Contract) -> Record:
    if contract.stored is None:
        source = hop.DvSource() if contract.is_source else None
        blank = contract_of(Record(namespace="", name="", dv_source=source))
        contract = replace(contract, stored=blank.stored)
    assert contract.stored is not None
    record, was = contract.stored
    if replace(contract, stored=None) == was:
        return record

    def changed(name: str) -> bool:
        return bool(getattr(contract, name) != getattr(was, name))

    record = replace(
        record,
        namespace=contract.namespace,
        name=contract.name,
        type=contract.record_type,
        description=contract.description or None if changed("description") else record.description,
        tags=[contract.delivery_type if tag == was.delivery_type else tag for tag in contract.tags],
        glossary_terms=list(contract.glossary_terms),
        validation_acknowledgements=[hop.Acknowledgement(**asdict(one)) for one in contract.acknowledgements],
        quality_rules=[hop.QualityBinding(**asdict(one)) for one in contract.quality_rules],
    )
    if keys := {key: getattr(contract, name) or None for name, key in _SOURCE_KEYS.items() if changed(name)}:
        record = replace(record, dv_source=replace(record.source, **keys))
    if changed("location"):
        record = with_location(record, was.location, contract.location)
    if changed("layout"):
        record = with_layout(record, contract.layout)
    if changed("formats") or changed("field_descriptions"):
        fields = [_described(field, was, contract) for field in record.fields]
        record = with_fields(record, fields, exact_fields(record))
    if changed("source_types"):
        types = {name: str(type_) for name, type_ in contract.source_types.items()}
        record = with_json_property(record, _SOURCE_TYPES, types)
    if changed("derived"):
        record = with_json_property(record, _DERIVED, dict(contract.derived))
    for name in filter(changed, _NAME_LISTS):
        record = with_json_property(record, _NAME_LISTS[name], dict(getattr(contract, name)))
    if changed("taken_comments"):
        record = with_json_property(record, _COMMENTS, dict(contract.taken_comments))
    if changed("keyless"):
        record = with_properties(record, {_KEYLESS: "true" if contract.keyless else ""}, "BOOLEAN")
    before, after = _texts(was), _texts(contract)
    differing = (name for name in before | after if before.get(name) != after.get(name))
    return with_properties(record, {f"hopcat.{name}": after.get(name, "") for name in differing})


def _texts(contract: Contract) -> dict[str, str]:
    filters = {"filtered_rows": contract.accepted_filter, "where": contract.where}
    return filters | limit_texts(contract.limits) | delivery_texts(contract.deliveries)


def _described(field: hop.RecordField, was: Contract, contract: Contract) -> hop.RecordField:
    """The field with the description and the format that the contract has given it since it was read."""
    name = field.name
    if (description := contract.field_descriptions.get(name)) != was.field_descriptions.get(name):
        field = replace(field, description=description)
    if (format_ := contract.formats.get(name)) != was.formats.get(name):
        texts = format_ and hop.CsvOptions(**{key: text or None for key, text in asdict(format_).items()})
        field = replace(field, input_options=texts and hop.InputOptions(csv=texts))
    return field


def stamped(contract: Contract, before: Contract | None) -> Contract:
    """The contract as it will be stored, with the time of this change if it differs from `before`."""
    record = record_of(contract)
    if before and record == record_of(before):
        return before
    now, origin = hop.now_ms(), record.origin or hop.Origin()
    origin = replace(origin, created_at=origin.created_at or now, updated_at=now)
    stored = contract.stored
    if stored and stored.record is record:  # spares reading it again, since a contract holds no times
        return replace(contract, stored=stored._replace(record=replace(record, origin=origin)))
    return contract_of(replace(record, origin=origin))


def without_secrets(contract: Contract) -> Contract:
    """A copy to leave the catalog, with variables for the Iceberg secrets that Hop allows in clear."""
    record = record_of(contract)
    if (table := record.physical_iceberg_table) is None:
        return contract
    hidden = {
        key: f"${{{key.upper()}}}"
        for key in ("s3_access_key", "s3_secret_key")
        if (value := getattr(table, key)) and not value.startswith("${")
    }
    uri = table.catalog_uri and without_passwords(table.catalog_uri, "${ICEBERG_PASSWORD}")
    table = replace(table, catalog_uri=uri, **hidden)
    return contract_of(replace(record, physical_iceberg_table=table))


def as_document(contract: Contract) -> object:
    """What the contract's file holds, to be written as JSON."""
    return record_of(contract)


def same_content(one: Contract, other: Contract) -> bool:
    """Whether two contracts differ only in when and from what they were written."""
    return replace(record_of(one), origin=None) == replace(record_of(other), origin=None)


def location_parts(contract: Contract) -> tuple[object, ...]:
    """Where a contract points, and how it reads its files. History keeps digests of this."""
    record = record_of(contract)
    table = record.physical_table and replace(record.physical_table, fields=[])
    source = replace(record.source, fields=[], group=None)
    beyond_hop = [contract.location] if isinstance(contract.location, InQuery | InFunction) else []
    return table, record.physical_file, record.physical_iceberg_table, source, *beyond_hop


def field_texts(contract: Contract) -> list[tuple[str, int, str | None, str | None, int, str | None]]:
    """Each field as Hop's history holds it: name, type id, length, precision, key position, native type."""
    return [
        (
            field.name,
            field.hop_type,
            field.length,
            field.precision,
            field.primary_key_position,
            field.source_data_type,
        )
        for field in record_of(contract).fields
    ]
