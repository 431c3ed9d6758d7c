"""All that a contract says besides its fields, as flat text: the shape of an option list or of a row."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.names import choice, flag
from hopcat_core.catalog.contract import SOURCE, Contract
from hopcat_core.catalog.deliveries import DELIVERY_SETTINGS, only_each, read_deliveries
from hopcat_core.catalog.fields import layout_of, with_json_property
from hopcat_core.catalog.limits import LIMITS, stored_limit
from hopcat_core.catalog.locations import FILE_MODES, FOLDER_MASKS, PLAIN_CSV, S3, is_sql_file, kind_of_file
from hopcat_core.catalog.record import (
    CsvFormat,
    DvSource,
    IcebergTable,
    Origin,
    PhysicalFile,
    PhysicalTable,
    Record,
    with_properties,
)
from hopcat_core.catalog.row_filter import checked_filter_id
from hopcat_core.catalog.stored import contract_of, record_of
from hopcat_core.catalog.stored_locations import EARLIER, kind_of, with_kind
from hopcat_core.project import Project
from hopcat_core.project.variables import REFERENCE

RECORD_TYPES = (
    SOURCE, "DV_HUB", "DV_LINK", "DV_SATELLITE", "DV_REFERENCE", "BV_TABLE", "DIM_TABLE", "FACT_TABLE",
    "PHYSICAL_TABLE", "VIEW", "DV_MODEL", "BV_MODEL", "DM_MODEL", "UNKNOWN",
)  # fmt: skip
SOURCE_TYPES = ("DATABASE", *FOLDER_MASKS, "ICEBERG", "QUERY", "FUNCTION")
DELIVERY_TYPES = ("CHANGES_ONLY", "FULL_SNAPSHOT")
URL_PASSWORD = re.compile(r"(?:://[^/:@\s]*:|[?&;]password=)(?!\$\{)(?:[^\s/]+@|(?<==)[^\s&]+)")


class Definition(msgspec.Struct, frozen=True, kw_only=True):
    """An empty setting keeps what the record has. `docs/catalog.md` describes each."""

    namespace: str = ""
    name: str = ""
    description: str = ""
    record_type: str = ""
    source_type: str = ""
    connection: str = ""
    schema: str = ""
    table: str = ""
    query: str = ""
    """A SELECT on `connection`, or the path of a .sql file that holds one."""
    function: str = ""
    """A Python function, as `module:name`."""
    path: str = ""
    """A file, folder or glob; short for `folder` and `include_mask`."""
    folder: str = ""
    include_mask: str = ""
    exclude_mask: str = ""
    include_subfolders: str = ""
    files: str = ""
    delimiter: str = ""
    enclosure: str = ""
    escape: str = ""
    encoding: str = ""
    header_lines: str = ""
    nulls: str = ""
    sheet: str = ""
    records: str = ""
    explode: str = ""
    optional: str = ""
    iceberg_uri: str = ""
    iceberg_warehouse: str = ""
    iceberg_namespace: str = ""
    iceberg_table: str = ""
    iceberg_snapshot: str = ""
    iceberg_branch: str = ""
    s3_endpoint: str = ""
    s3_access_key: str = ""
    s3_secret_key: str = ""
    source_indicator: str = ""
    source_indicator_field: str = ""
    group: str = ""
    delivery_type: str = ""
    max_deleted: str = ""
    max_emptied: str = ""
    min_rows: str = ""
    filtered_rows: str = ""
    where: str = ""
    cursor: str = ""
    look_back: str = ""
    reconcile: str = ""
    operation: str = ""
    as_of: str = ""
    file_field: str = ""
    reject_rows: str = ""
    expect_every: str = ""

    @classmethod
    def of(cls, settings: Mapping[str, str]) -> "Definition":
        if odd := settings.keys() - cls.__struct_fields__:
            raise ProjectError(unknown("setting", odd.pop(), cls.__struct_fields__))
        return cls(**settings)


_SOURCE_SETTINGS = ("source_indicator", "source_indicator_field", "group", "delivery_type")
# For each part of a record: its type, and the attribute that each setting fills.
_PARTS: dict[str, tuple[type, dict[str, str]]] = {
    "physical_table": (
        PhysicalTable,
        {"connection": "database_meta_name", "schema": "schema_name", "table": "table_name"},
    ),
    "physical_file": (
        PhysicalFile,
        {
            "folder": "folder", "include_mask": "include_file_mask", "exclude_mask": "exclude_file_mask",
            "include_subfolders": "include_subfolders",
        },
    ),
    "physical_iceberg_table": (
        IcebergTable,
        {
            "iceberg_uri": "catalog_uri", "iceberg_warehouse": "warehouse", "iceberg_namespace": "namespace",
            "iceberg_table": "table_name", "iceberg_snapshot": "snapshot_id", "iceberg_branch": "branch",
            "s3_endpoint": "s3_endpoint", "s3_access_key": "s3_access_key", "s3_secret_key": "s3_secret_key",
        },
    ),
    "dv_source": (
        DvSource,
        {name: name for name in _SOURCE_SETTINGS},
    ),
}  # fmt: skip
_FORMAT = {
    "delimiter": "delimiter",
    "enclosure": "enclosure",
    "escape": "escape_character",
    "encoding": "encoding",
}
_OF_FORMATS = ("nulls", "sheet", "records", "explode", "optional")
_PROPERTIES = (
    "query",
    "function",
    "files",
    *_OF_FORMATS,
    "filtered_rows",
    "where",
    *LIMITS,
    *DELIVERY_SETTINGS,
)
"""The settings that are stored as the custom property `hopcat.<setting>`."""
_EXPANDED = (
    "namespace", "name", "description", "record_type", "source_type", "delivery_type", "group",
    "source_indicator",
)  # fmt: skip
_RIVALS = ({"iceberg_snapshot", "iceberg_branch"}, {"source_indicator", "source_indicator_field"})
"""One of these, given alone, takes the place of the other."""
_OPTIONAL = (
    "description", "schema", "exclude_mask", "files", "escape", "encoding", *_OF_FORMATS, "iceberg_warehouse",
    "iceberg_snapshot", "iceberg_branch", "s3_endpoint", "s3_access_key", "s3_secret_key", "source_indicator",
    "source_indicator_field", "group", "filtered_rows", "where", *LIMITS, *DELIVERY_SETTINGS,
)  # fmt: skip
_MARKS = {"tab": "\t", r"\t": "\t", "space": " ", "none": ""}


def whole_number(what: str, text: str) -> int:
    if not (found := re.fullmatch(r"\+?([0-9]{1,10})([.,]0{1,2})?", text)):
        raise ProjectError(f"the {what} '{text}' is not a whole number.")
    return int(found[1])


def new_record(namespace: str, definition: Definition) -> Record:
    type_ = choice("record type", definition.record_type or SOURCE, RECORD_TYPES)
    record = Record(namespace=namespace, name=definition.name, type=type_)
    if type_ != SOURCE:
        return record
    origin = Origin(model_type="DATA_VAULT_SOURCE", model_element_name=record.name)
    source = DvSource(source_indicator=None if definition.source_indicator_field else record.name)
    return replace(record, origin=origin, dv_source=source, tags=["DV Source", source.delivery_type])


def new_contract(namespace: str, definition: Definition) -> Contract:
    """A contract with the name and record type of the definition, and none of its other settings."""
    return contract_of(new_record(namespace, definition))


def expanded(project: Project, definition: Definition) -> Definition:
    """The definition with its variables filled in. Those in a location stay, for each use."""
    texts = {key: project.variables.shown(getattr(definition, key), f"the {key}") for key in _EXPANDED}
    return replace(definition, **texts)


def configured(project: Project, contract: Contract, definition: Definition) -> Contract:
    """The contract with the settings that are given."""
    return contract_of(configured_record(project, record_of(contract), definition))


def configured_record(project: Project, record: Record, definition: Definition) -> Record:
    given, now = _checked(project, record, definition), _settings_of(record)
    displaced = [key for pair in _RIVALS if pair & given.keys() for key in pair]
    masks = {given.get("include_mask"), now.get("include_mask", "")}
    has_other_names = len(masks) > 1 and masks != {FOLDER_MASKS["CSV"], PLAIN_CSV}
    if definition.path and (has_other_names or given["folder"] != now.get("folder", "")):
        displaced.append("exclude_mask")
        record = with_json_property(record, EARLIER, None)
    return _with_settings(_without(record, displaced), given, moved=bool(definition.path))


def without_settings(contract: Contract, keys: Sequence[str]) -> Contract:
    return contract_of(_without(record_of(contract), keys)) if keys else contract


def _without(record: Record, keys: Sequence[str]) -> Record:
    now = _settings_of(record) if keys else {}
    keys = [choice("optional setting", key, _OPTIONAL) for key in keys]
    if "cursor" in keys:
        keys = [*keys, "look_back", "reconcile"]
    return _with_settings(record, {key: None for key in keys if key in now})


def _with_settings(record: Record, given: Mapping[str, Any], *, moved: bool = False) -> Record:
    delivery = record.source.delivery_type
    record = with_properties(record, {f"hopcat.{key}": given[key] for key in _PROPERTIES if key in given})
    if kind := given.get("source_type"):
        left = {f"hopcat.{key}": "" for key in ("query", "function") if key.upper() != kind}
        record = with_properties(with_kind(record, kind), left)
    record = replace(
        record,
        type=given.get("record_type", record.type),
        description=given.get("description", record.description),
        tags=[given.get("delivery_type", tag) if tag == delivery else tag for tag in record.tags],
    )
    for part, (type_, attributes) in _PARTS.items():
        if values := {attribute: given[key] for key, attribute in attributes.items() if key in given}:
            record = replace(record, **{part: replace(getattr(record, part) or type_(), **values)})
    format_ = {
        attribute: _MARKS.get(given[key], given[key]) for key, attribute in _FORMAT.items() if key in given
    }
    if "header_lines" in given:
        lines = whole_number("number of header lines", given["header_lines"])
        format_ |= {"header_present": lines > 0, "header_lines": lines}
    if moved and record.source.csv_format:
        format_["single_filename"] = None
    if format_:
        csv_format = replace(record.source.csv_format or CsvFormat(delimiter=None), **format_)
        record = replace(record, dv_source=replace(record.source, csv_format=csv_format))
    return record


def _checked(project: Project, record: Record, definition: Definition) -> dict[str, Any]:
    given = {key: value for key, value in msgspec.structs.asdict(definition).items() if value}
    for key, choices in (
        ("record_type", RECORD_TYPES),
        ("source_type", (*SOURCE_TYPES, kind_of(record))),
        ("delivery_type", DELIVERY_TYPES),
        ("files", FILE_MODES),
    ):
        if key in given:
            given[key] = choice(key.replace("_", " "), given[key], choices)
    for key in given.keys() & LIMITS:
        given[key] = stored_limit(record.name, key, given[key])
    if deliveries := {key: given[key] for key in DELIVERY_SETTINGS if key in given}:
        pattern = read_deliveries(record.name, deliveries, layout_of(record)).as_of_pattern
        if pattern and given.get("files", "each") != "each":
            raise ProjectError(f"{record.name}: {only_each(given['files'])}")
    if "filtered_rows" in given:
        checked_filter_id(given["filtered_rows"])
    if "include_subfolders" in given:
        given["include_subfolders"] = flag("answer to include subfolders", given["include_subfolders"])
    for key in ("s3_access_key", "s3_secret_key"):
        if key in given and not REFERENCE.fullmatch(given[key]):
            raise ProjectError(
                f"Give {key} as a variable, such as '${{{key.upper()}}}': contracts go into git."
            )
    for key in ("iceberg_uri", "s3_endpoint", "path", "folder"):
        if key in given and URL_PASSWORD.search(given[key]):
            raise ProjectError(f"Give the password in {key} as a variable: contracts go into git.")
    if "iceberg_uri" in given:
        given["iceberg_uri"] = given["iceberg_uri"].replace(f":///{project.home}/", ":///")
    derived = kind_of(record) not in SOURCE_TYPES
    if derived and given.get("source_type", kind_of(record)) in SOURCE_TYPES:
        raise ProjectError(
            f"{record.name} is a {kind_of(record)} feed, which its source model (.hsm) defines. "
            "Change it there, or use another name."
        )
    if "source_type" not in given and (implied := _implied_type(record, given)):
        given["source_type"] = implied
    if path := given.pop("path", ""):
        given = _folder_and_mask(project, path, given.get("source_type", kind_of(record))) | given
    if is_sql_file(query := given.get("query", "")) and not REFERENCE.search(query):
        given["query"] = project.portable(project.path(query, "the query").resolve())
    if "function" in given and not re.fullmatch(r"[\w./-]+:\w+", given["function"]):
        raise ProjectError(
            f"Give the function as module:name, such as feeds:orders, not '{given['function']}'."
        )
    is_query = given.get("source_type", kind_of(record)) == "QUERY"
    if (
        "connection" in given
        and not is_query
        and not (record.physical_table and record.physical_table.table_name)
    ):
        given.setdefault("table", record.name)
    return given


def _implied_type(record: Record, given: dict[str, Any]) -> str:
    """A location of another kind moves the contract there."""
    kind = kind_of(record)
    if place := " ".join(given.get(key, "") for key in ("path", "folder", "include_mask")).strip():
        return kind_of_file(place.rstrip("/")) or (kind if kind in FOLDER_MASKS else "CSV")
    if "iceberg_uri" in given:
        return "ICEBERG"
    if "function" in given:
        return "FUNCTION"
    if "query" in given or (kind == "QUERY" and "connection" in given and "table" not in given):
        return "QUERY"
    return "DATABASE" if "connection" in given and record.dv_source and kind in SOURCE_TYPES else ""


def _folder_and_mask(project: Project, text: str, source_type: str) -> dict[str, str]:
    has_slash, text = text.endswith("/"), text.replace("\\", "/").rstrip("/")
    if text.startswith(S3):
        is_folder = has_slash or text.count("/") < 3 or not Path(text).suffix
    else:
        path = project.path(text, "the path")
        is_folder = path.is_dir()
        text = text if REFERENCE.search(text) else project.portable(path.resolve())
        text = text if "/" in text or is_folder else project.portable(path)
    if is_folder:
        return {"folder": text, "include_mask": FOLDER_MASKS.get(source_type, "")}
    folder, _, name = text.rpartition("/")
    pieces = re.split(r"(\$\{[^{}]+\})", name)
    pieces[::2] = [re.escape(piece).replace(r"\*", ".*").replace(r"\?", ".") for piece in pieces[::2]]
    return {"folder": folder or "/", "include_mask": "".join(pieces)}


def settings_of(contract: Contract) -> dict[str, str]:
    """The settings that `configured` would need to give this contract."""
    return _settings_of(record_of(contract))


def _settings_of(record: Record) -> dict[str, str]:
    found: dict[str, Any] = {
        "namespace": record.namespace, "name": record.name, "description": record.description,
        "record_type": record.type if record.type in RECORD_TYPES else "",
    }  # fmt: skip
    for part, (_, attributes) in _PARTS.items():
        if value := getattr(record, part):
            found |= {key: getattr(value, attribute) for key, attribute in attributes.items()}
    if format_ := record.source.csv_format:
        names = {"\t": "tab", " ": "space"}
        found |= {
            key: names.get(getattr(format_, attribute), getattr(format_, attribute))
            for key, attribute in _FORMAT.items()
        }
    found |= {key: record.custom(f"hopcat.{key}") for key in _PROPERTIES}
    if record.dv_source and kind_of(record) in SOURCE_TYPES:
        found["source_type"] = kind_of(record)
    return {key: "true" if value is True else value.strip() for key, value in found.items() if value}
