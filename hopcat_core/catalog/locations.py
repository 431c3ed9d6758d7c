"""Where a source is. Variables stay as they were written, and are filled in at each use."""

import re
from typing import ClassVar

import msgspec

S3 = "s3://"
FILE_MODES = ("all", "latest", "each")
_PACKED = r"(\.(gz|bz2|zst|lz4))?"
FOLDER_MASKS = {
    "CSV": rf"(?i).*\.(csv|tsv){_PACKED}",
    "PARQUET": r"(?i).*\.parquet",
    "JSON_FILE": rf"(?i).*\.(json|jsonl|ndjson){_PACKED}",
    "EXCEL": r"(?i).*\.xls[xm]",
}
"""Each kind of file, with the names that a folder's files of that kind have."""
PLAIN_CSV = r"(?i).*\.(csv|tsv)"
"""The mask that 0.1.0 stored for a folder of CSV files."""
TEXT_KINDS = ("CSV", "JSON_FILE", "EXCEL")
"""The kinds whose columns have no types, so that the contract's rule."""
DERIVED = ("COMPOSITE", "JSON")
"""The kinds of source that are made from others."""


class InDatabase(msgspec.Struct, frozen=True):
    """A table or view."""

    kind: ClassVar[str] = "DATABASE"

    connection: str = ""
    schema: str = ""
    """Empty for the connection's default."""
    table: str = ""


class CsvDialect(msgspec.Struct, frozen=True, kw_only=True):
    delimiter: str = ","
    """Empty where it is to be worked out."""
    enclosure: str = '"'
    escape_character: str = ""
    encoding: str = ""
    header_present: bool = True
    header_lines: int = 1


class EarlierFiles(msgspec.Struct, frozen=True):
    """The files of a folder that came before its columns changed."""

    before: str
    """The first file that is not among them."""
    columns: dict[str, str]
    """The column that each field had."""


class InFiles(msgspec.Struct, frozen=True):
    """The files of a folder, on disk or in S3."""

    kind: str
    """One of `FOLDER_MASKS`."""
    folder: str = ""
    include_mask: str = ""
    """A regular expression for the whole file name, as is `exclude_mask`."""
    exclude_mask: str = ""
    include_subfolders: bool = False
    required: bool = True
    """Whether it is an error that there is no file."""
    single_file: str = ""
    """The path of one file, which takes the place of the folder and its masks."""
    mode: str = "all"
    """`all` files are one delivery, only the `latest` counts, or `each` is a delivery."""
    csv: CsvDialect | None = None
    """None until the first discovery has worked it out."""
    nulls: tuple[str, ...] = ()
    """The cells that mean null."""
    earlier: tuple[EarlierFiles, ...] = ()
    sheet: str = ""
    """Excel: empty for the sheet that has the contract's columns."""
    records: str = ""
    """JSON: the path of the array that holds the records, in a document that is an envelope."""
    explode: str = ""
    """JSON: the path of an array in each record, whose elements become the rows."""
    optional: tuple[str, ...] = ()
    """JSON: the keys that a file may lack."""


class InIceberg(msgspec.Struct, frozen=True, kw_only=True):
    kind: ClassVar[str] = "ICEBERG"

    catalog_uri: str = ""
    warehouse: str = ""
    namespace: str = ""
    table: str = ""
    snapshot_id: str = ""
    branch: str = ""
    s3_endpoint: str = ""
    s3_access_key: str = ""
    s3_secret_key: str = ""


class InQuery(msgspec.Struct, frozen=True):
    """The rows of a SELECT."""

    kind: ClassVar[str] = "QUERY"

    connection: str = ""
    query: str = ""
    """The SQL, or the path of a .sql file."""

    @property
    def is_file(self) -> bool:
        return is_sql_file(self.query)


class InFunction(msgspec.Struct, frozen=True):
    """The rows that a Python function gives."""

    kind: ClassVar[str] = "FUNCTION"

    function: str = ""
    """As `module:name`."""


class InSourceModel(msgspec.Struct, frozen=True):
    """A feed that a Hop source model defines."""

    kind: str
    """COMPOSITE, JSON or PIPELINE; DATABASE for a table whose types the model maps."""
    file: str = ""
    """Empty if the contract does not say."""
    feed: str = ""


Location = InDatabase | InFiles | InIceberg | InQuery | InFunction | InSourceModel


def is_sql_file(query: str) -> bool:
    return query.lower().endswith(".sql") and not re.match(r"(?i)\s*(select\s|with\s|\(|--|/\*)", query)


def kind_of_file(name: str) -> str:
    """The kind of source that a file's extension stands for; empty if it fits none of `FOLDER_MASKS`."""
    return next((kind for kind, mask in FOLDER_MASKS.items() if re.fullmatch(mask, name)), "")


def as_glob(mask: str) -> str:
    """A mask as it was typed, if that was as a file name or a glob."""
    if not re.fullmatch(r"(\\\W|\.\*|\$\{\w+\}|[\w,=@])*", mask):
        return mask
    return re.sub(r"\\(\W)|\.(\*)", r"\1\2", mask)


def in_words(location: Location | None) -> str:
    """Where a source is, for people and for telling two sources apart."""
    match location:
        case InFiles(folder=folder, include_mask=mask, single_file=single) if folder or single:
            names = "" if mask in (*FOLDER_MASKS.values(), PLAIN_CSV) else as_glob(mask or ".*")
            return (single or f"{folder}/{names}").removeprefix("${PROJECT_HOME}/")
        case InIceberg():
            return f"{location.namespace}.{location.table} in {location.catalog_uri}"
        case InQuery():
            shown = location.query.removeprefix("${PROJECT_HOME}/") if location.is_file else "a query"
            return f"{shown} on {location.connection}"
        case InFunction():
            return location.function
        case InDatabase():
            table = ".".join(filter(None, (location.schema, location.table)))
            return f"{table} on {location.connection}" if location.connection else table
    return ""
