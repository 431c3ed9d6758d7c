"""Where a record says that its source is, as a `Location`, and back.

A kind of source that Hop does not have is stored as a PIPELINE without a file, which Hop refuses to read and
so cannot misread. The property `hopcat.sourceType` then holds the kind.
"""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.catalog.fields import json_property, with_json_property
from hopcat_core.catalog.locations import (
    FILE_MODES,
    FOLDER_MASKS,
    CsvDialect,
    EarlierFiles,
    InDatabase,
    InFiles,
    InFunction,
    InIceberg,
    InQuery,
    InSourceModel,
    Location,
)
from hopcat_core.catalog.record import (
    CsvFormat,
    IcebergTable,
    Origin,
    PhysicalFile,
    PhysicalTable,
    Record,
    with_properties,
)

EARLIER = "hopcat.earlierFiles"
_KIND = "hopcat.sourceType"
_FEED_KEYS = {
    "COMPOSITE": {"file": "composite_source_model_filename", "feed": "composite_source_query_name"},
    "JSON": {"file": "json_source_model_filename", "feed": "json_source_name"},
    "PIPELINE": {"file": "pipeline_source_model_filename", "feed": "pipeline_source_name"},
}
_HOP_KINDS = ("DATABASE", "CSV", "PARQUET", "ICEBERG", *_FEED_KEYS)
# Hop's key for each attribute of a location.
_TABLE_KEYS = {"connection": "database_meta_name", "schema": "schema_name", "table": "table_name"}
_FILE_KEYS = {
    "folder": "folder", "include_mask": "include_file_mask", "exclude_mask": "exclude_file_mask",
    "include_subfolders": "include_subfolders", "required": "required",
}  # fmt: skip
_CSV_KEYS = {name: name for name in CsvDialect.__struct_fields__}
_ICEBERG_KEYS = {name: name for name in InIceberg.__struct_fields__} | {"table": "table_name"}
_read_earlier = msgspec.json.Decoder(tuple[EarlierFiles, ...]).decode


def kind_of(record: Record) -> str:
    kind = record.source.source_type
    return record.custom(_KIND) or kind if kind == "PIPELINE" else kind


def with_kind(record: Record, kind: str) -> Record:
    if kind == kind_of(record) and record.dv_source:
        return record
    in_hop = kind in _HOP_KINDS
    record = with_properties(record, {_KIND: "" if in_hop else kind})
    return replace(record, dv_source=replace(record.source, source_type=kind if in_hop else "PIPELINE"))


def location_of(record: Record) -> Location | None:
    kind = kind_of(record)
    if kind == "DATABASE":
        return InDatabase(**_read(record.physical_table, _TABLE_KEYS)) if record.physical_table else None
    if kind in FOLDER_MASKS:
        return _files(record, kind)
    if kind == "ICEBERG":
        return InIceberg(**_read(record.physical_iceberg_table or IcebergTable(), _ICEBERG_KEYS))
    if kind == InQuery.kind:
        connection = (record.physical_table or PhysicalTable()).database_meta_name
        return InQuery(connection or "", record.custom("hopcat.query") or "")
    if kind == InFunction.kind:
        return InFunction(record.custom("hopcat.function") or "")
    if kind in _FEED_KEYS:
        return _feed(record, kind, **_read(record.source, _FEED_KEYS[kind]))
    raise ProjectError(f"{record.key}: {unknown('source type', kind, _HOP_KINDS)}")


def mapping_model(record: Record) -> InSourceModel | None:
    """The source model that a table's contract was published from."""
    if record.source.source_type == "DATABASE" and _source_model_file(record):
        return _feed(record, "DATABASE")
    return None


def _source_model_file(record: Record) -> str:
    file = (record.origin and record.origin.model_filename) or ""
    return file if file.lower().endswith(".hsm") else ""


def _feed(record: Record, kind: str, file: str = "", feed: str = "") -> InSourceModel:
    element = (record.origin or Origin()).model_element_name
    return InSourceModel(kind, file or _source_model_file(record), feed or element or record.name)


def _files(record: Record, kind: str) -> InFiles:
    mode, csv = (record.custom("hopcat.files") or "all").lower(), record.source.csv_format
    if mode not in FILE_MODES:
        raise ProjectError(f"{record.name}, hopcat.files: {unknown('value', mode, FILE_MODES)}")

    def listed(name: str) -> tuple[str, ...]:
        return tuple(filter(None, map(str.strip, (record.custom(name) or "").split(","))))

    return InFiles(
        kind,
        **_read(record.physical_file or PhysicalFile(), _FILE_KEYS),
        single_file=(csv and csv.single_filename) or "",
        mode=mode,
        csv=CsvDialect(**_read(csv, _CSV_KEYS)) if csv else None,
        nulls=listed("hopcat.nulls"),
        sheet=record.custom("hopcat.sheet") or "",
        records=record.custom("hopcat.records") or "",
        explode=record.custom("hopcat.explode") or "",
        optional=listed("hopcat.optional"),
        earlier=json_property(record, EARLIER, _read_earlier, "[]"),
    )


def _read(part: object, keys: Mapping[str, str]) -> dict[str, Any]:
    return {name: "" if (value := getattr(part, key)) is None else value for name, key in keys.items()}


def with_location(record: Record, was: Location | None, now: Location | None) -> Record:
    """The record, in which `was` was read, with those keys changed in which `now` differs."""
    if now is None:
        return replace(record, physical_table=None, physical_file=None, physical_iceberg_table=None)
    if record.dv_source or not isinstance(now, InDatabase):
        record = with_kind(record, now.kind)
    match now:
        case InDatabase():
            table = replace(record.physical_table or PhysicalTable(), **_changes(was, now, _TABLE_KEYS))
            return replace(record, physical_table=table)
        case InIceberg():
            iceberg = record.physical_iceberg_table or IcebergTable()
            return replace(
                record, physical_iceberg_table=replace(iceberg, **_changes(was, now, _ICEBERG_KEYS))
            )
        case InQuery():
            table = replace(record.physical_table or PhysicalTable(), database_meta_name=now.connection)
            return with_properties(replace(record, physical_table=table), {"hopcat.query": now.query})
        case InFunction():
            return with_properties(record, {"hopcat.function": now.function})
        case InSourceModel():
            return replace(
                record, dv_source=replace(record.source, **_changes(was, now, _FEED_KEYS[now.kind]))
            )
        case InFiles():
            return _with_files(record, was if isinstance(was, InFiles) else _files(record, now.kind), now)


def _with_files(record: Record, was: InFiles, now: InFiles) -> Record:
    if changes := _changes(was, now, _FILE_KEYS):
        record = replace(record, physical_file=replace(record.physical_file or PhysicalFile(), **changes))
    changes = _changes(was, now, {"single_file": "single_filename"})
    changes |= _changes(was.csv, now.csv, _CSV_KEYS) if now.csv else {}
    if changes or was.csv != now.csv:
        csv = replace(record.source.csv_format or CsvFormat(), **changes)
        record = replace(record, dv_source=replace(record.source, csv_format=csv if changes else None))
    if was.earlier != now.earlier:
        record = with_json_property(record, EARLIER, now.earlier)
    before, after = _file_properties(was), _file_properties(now)
    return with_properties(record, {name: text for name, text in after.items() if text != before[name]})


def _file_properties(files: InFiles) -> dict[str, str]:
    return {
        "hopcat.files": files.mode,
        "hopcat.nulls": ",".join(files.nulls),
        "hopcat.sheet": files.sheet,
        "hopcat.records": files.records,
        "hopcat.explode": files.explode,
        "hopcat.optional": ",".join(files.optional),
    }


def _changes(was: object, now: object, keys: Mapping[str, str]) -> dict[str, Any]:
    """By Hop's key, the attributes in which `now` differs. Hop writes null for an empty text."""
    comparable = type(was) is type(now)
    return {
        key: None if value == "" else value
        for name, key in keys.items()
        for value in [getattr(now, name)]
        if not comparable or value != getattr(was, name)
    }
