"""Iceberg tables in a catalog, at their newest state or at a snapshot or branch."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from hopcat_core.base.errors import Forbidden, HopcatError, SourceError, SourceGone, Unreachable, unknown
from hopcat_core.base.files import digest
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.secrets import remember
from hopcat_core.base.text import one_line
from hopcat_core.base.types import DataType, parse_type
from hopcat_core.catalog import Contract, InIceberg
from hopcat_core.catalog.conversions import converted_layout
from hopcat_core.project import Project
from hopcat_core.project.connections import parse_url
from hopcat_core.sources.files.layouts import with_declared
from hopcat_core.sources.iceberg_settings import catalog_names, own_settings
from hopcat_core.sources.kinds import TABLE, Comments, Discovery, Rows, Session, bind, in_background
from hopcat_core.sources.look import Copy, Look, Parts, Whole
from hopcat_core.sources.position import Position, resumed, stored_premises

if TYPE_CHECKING:
    import pyarrow as pa
    from pyiceberg.table import Table

REST_SECONDS = 60
_TYPES = {
    "long": "bigint", "binary": "blob", "timestamptz_ns": "timestamptz(9)",
}  # fmt: skip
_KINDS = {
    SourceGone: ("NoSuchTableError", "NoSuchNamespaceError"),
    Forbidden: ("ForbiddenError", "UnauthorizedError", "OAuthError", "PermissionError"),
    Unreachable: ("ConnectionError", "Timeout", "OperationalError", "ServiceUnavailableError", "ServerError"),
}
_LOCATION = """
SELECT metadata_location, catalog_name FROM iceberg_tables WHERE table_namespace = ? AND table_name = ?
"""


class _Position(Position, frozen=True, tag="snapshot"):
    content: str


def discover(project: Project, contracts: Sequence[Contract]) -> dict[str, Discovery]:
    found = {}
    for contract in contracts:
        try:
            with _explained(contract):
                place = _place(project, contract)
                layout, _ = _state(place, _metadata(project, place))
            found[contract.key] = Discovery(
                with_declared(converted_layout(contract, layout), contract.layout)
            )
        except SourceError as error:
            found[contract.key] = Discovery(error=error)
    return found


def comments(project: Project, contracts: Sequence[Contract]) -> dict[str, Comments]:
    """The table's property `comment`, and each field's `doc`."""
    found = {}
    for contract in contracts:
        with suppress(SourceError), _explained(contract):
            metadata = _metadata(project, _place(project, contract))
            current = (
                schema
                for schema in metadata.get("schemas", ())
                if schema["schema-id"] == metadata["current-schema-id"]
            )
            fields = next(current, metadata.get("schema", {})).get("fields", ())
            found[contract.key] = {field["name"]: field.get("doc") or "" for field in fields}
            found[contract.key][TABLE] = metadata.get("properties", {}).get("comment", "")
    return found


def read(session: Session, contract: Contract, columns: Sequence[Column]) -> Rows:
    return _read(session.project, contract, columns)[0]


def look(session: Session, contract: Contract, columns: Sequence[Column], copy: Copy | None) -> Look:
    """A snapshot never changes, so one that was read with the same schema is not read again."""
    project = session.project
    with _explained(contract):
        place = _place(project, contract)
        where = (
            _uri(project, place),
            place.namespace,
            place.table,
            place.snapshot_id,
            place.branch,
        )
        premises = stored_premises(contract, columns, where)
        before, why = resumed(_Position, copy.position if copy else None, premises)
        if before and before.content == _content(place, _metadata(project, place)):
            return Look("snapshot", Parts(()), None, before.text)
    rows, content = _read(project, contract, columns)
    return Look("snapshot", Whole(), rows, _Position(premises, content).text, why)


def _content(place: InIceberg, metadata: dict[str, Any]) -> str:
    """A digest that is equal for two states of a table only if they have the same rows."""
    return digest((metadata.get("table-uuid"), metadata.get("location"), *_state(place, metadata)))


def _read(project: Project, contract: Contract, columns: Sequence[Column]) -> tuple[Rows, str]:
    """The rows, and their `_content`."""
    from hopcat_core.sources.arrow import flattened
    from hopcat_core.sources.conform import conformed

    with _explained(contract):
        place = _place(project, contract)
        table = _load(project, place)
        metadata = _as_json(table)
        layout, snapshot = _state(place, metadata)
    live = bind(contract.name, columns, layout.columns, contract.layout.columns)
    names = [column.name for column in live]

    def batches() -> "Iterator[pa.RecordBatch]":
        from pyiceberg.expressions import AlwaysTrue
        from pyiceberg.io.pyarrow import ArrowScan

        with _explained(contract):
            scan = table.scan(snapshot_id=snapshot)
            # A branch is read with the table's schema; a snapshot with the one it was written with.
            schema = (scan.projection() if place.snapshot_id else table.schema()).select(*names)
            reader = ArrowScan(table.metadata, table.io, schema, AlwaysTrue())
            for task in scan.plan_files():  # one at a time, or pyiceberg holds every file in memory
                yield from (flattened(batch).select(names) for batch in reader.to_record_batches([task]))

    return conformed(contract, columns, live, batches()), _content(place, metadata)


@contextmanager
def _explained(contract: Contract) -> Iterator[None]:
    try:
        yield
    except HopcatError:
        raise
    except Exception as error:  # pyiceberg passes on those of requests, SQLAlchemy and Arrow
        classes = {class_.__name__ for class_ in type(error).__mro__}
        kind = next((kind for kind, names in _KINDS.items() if classes.intersection(names)), SourceError)
        raise kind(f"Cannot read the Iceberg table of {contract.name}: {one_line(error)}.") from None


def _place(project: Project, contract: Contract) -> InIceberg:
    """The table's location with variables filled in, except in the URI, which is split first."""
    assert isinstance(contract.location, InIceberg)
    given = msgspec.structs.asdict(contract.location)
    uri = given.pop("catalog_uri")
    values = {key: project.variables.expand(value, contract.name).strip() for key, value in given.items()}
    if not (uri and values["namespace"] and values["table"]):
        raise SourceError(f"{contract.name} needs an Iceberg catalog URI, namespace and table.")
    remember(values["s3_secret_key"])
    return InIceberg(catalog_uri=uri, **values)


def _uri(project: Project, place: InIceberg) -> str:
    return project.variables.expand(place.catalog_uri, "an Iceberg catalog")


def _is_sql_catalog(uri: str) -> bool:
    """Whether the URI is a database's, not a REST catalog's URL or a name in pyiceberg's settings."""
    return ":" in uri and not uri.startswith(("http://", "https://"))


def _locate(project: Project, place: InIceberg) -> str:
    """Where a SQL catalog says the table's metadata is. It only reads, where pyiceberg creates tables."""
    connection = parse_url("Iceberg catalog", place.catalog_uri, project.variables, project.home)
    sql = _LOCATION if connection.dialect == "sqlite" else _LOCATION.replace("?", "%s")
    with closing(connection.connect()) as db:
        cursor = db.cursor()
        cursor.execute(sql, (place.namespace, place.table))
        rows = cursor.fetchall()
    name = f"{place.namespace}.{place.table}"
    if not rows:
        raise SourceGone(f"The Iceberg table {name} does not exist in {connection.address}.")
    if len(rows) > 1:
        raise SourceError(
            f"{name} is in several catalogs of {connection.address}: {[row[1] for row in rows]}."
        )
    return str(rows[0][0])


def _metadata(project: Project, place: InIceberg) -> dict[str, Any]:
    if _is_sql_catalog(_uri(project, place)):
        path = _locate(project, place).removeprefix("file://").removeprefix("file:")
        if "://" not in path and not path.endswith(".gz.metadata.json"):  # spares the import of pyiceberg
            return msgspec.json.decode((project.home / path).read_bytes(), type=dict[str, Any])
    return _as_json(_load(project, place))


def _as_json(table: "Table") -> dict[str, Any]:
    return msgspec.json.decode(table.metadata.model_dump_json(), type=dict[str, Any])


def _load(project: Project, place: InIceberg) -> "Table":
    """The contract's settings come first, then pyiceberg's own, then the project's variables."""
    variable, uri = project.variables.get, _uri(project, place)
    general = {
        "token": variable("ICEBERG_TOKEN"),
        "credential": remember(variable("ICEBERG_CREDENTIAL") or ""),
        "scope": variable("ICEBERG_SCOPE"),
        "s3.endpoint": variable("AWS_ENDPOINT_URL"),
        "s3.access-key-id": variable("AWS_ACCESS_KEY_ID"),
        "s3.secret-access-key": variable("AWS_SECRET_ACCESS_KEY"),
        "s3.session-token": variable("AWS_SESSION_TOKEN"),
        "s3.region": variable("AWS_REGION"),
    }
    stated = {
        "warehouse": place.warehouse,
        "s3.endpoint": place.s3_endpoint,
        "s3.access-key-id": place.s3_access_key,
        "s3.secret-access-key": place.s3_secret_key,
    }
    own = own_settings(uri, uri)
    if own.keys() & {"token", "credential", "auth"}:
        general |= {"token": None, "credential": None}
    if "s3.access-key-id" in own:
        general["s3.session-token"] = None
    properties = {key: value for layer in (general, own, stated) for key, value in layer.items() if value}
    if _is_sql_catalog(uri):
        from pyiceberg.table import StaticTable

        return StaticTable.from_metadata(_locate(project, place), properties)
    if ":" in uri:
        properties |= {"type": "rest", "uri": uri}
    elif uri.lower() not in catalog_names():
        raise SourceError(f"pyiceberg's settings have an {unknown('catalog', uri, catalog_names())}")
    else:
        properties["init_catalog_tables"] = "false"  # a source is only read

    def load() -> "Table":
        from pyiceberg.catalog import load_catalog

        catalog = load_catalog("hopcat" if ":" in uri else uri, **properties)
        return catalog.load_table((*place.namespace.split("."), place.table))

    return in_background(load, REST_SECONDS, f"The Iceberg catalog {uri} gave no answer in time.")()


def _state(place: InIceberg, metadata: dict[str, Any]) -> tuple[Layout, int | None]:
    """The layout and the snapshot that the contract means."""
    snapshot, schema_id = metadata.get("current-snapshot-id"), metadata.get("current-schema-id")
    known = {str(entry["snapshot-id"]): entry for entry in metadata.get("snapshots") or ()}
    if place.snapshot_id:
        if place.snapshot_id not in known:
            raise SourceGone(f"{place.table} has no snapshot {place.snapshot_id}; it may have expired.")
        snapshot, schema_id = int(place.snapshot_id), known[place.snapshot_id].get("schema-id", schema_id)
    elif place.branch and place.branch != "main":
        refs = metadata.get("refs", {})
        if place.branch not in refs:
            raise SourceGone(f"{place.table}: {unknown('branch', place.branch, refs)}")
        snapshot = refs[place.branch]["snapshot-id"]
    snapshot = None if snapshot == -1 else snapshot  # as Java writes that there is none
    if int((known.get(str(snapshot), {}).get("summary") or {}).get("total-equality-deletes") or 0):
        raise SourceError(
            f"The Iceberg table {place.namespace}.{place.table} has equality deletes, which pyiceberg cannot "
            "read. Compact the table so that none is left, or read it through a Trino connection."
        )
    schemas = {version.get("schema-id"): version for version in metadata.get("schemas", ())}
    schema = schemas.get(schema_id) or metadata["schema"]
    keys = {id_: position for position, id_ in enumerate(schema.get("identifier-field-ids", ()), 1)}
    columns = (
        replace(column, key_position=keys.get(column.field_id, 0)) for column in _columns(schema, "", True)
    )
    return Layout(tuple(columns)), snapshot


def _columns(struct: dict[str, Any], prefix: str, required: bool) -> Iterator[Column]:
    for field in struct["fields"]:
        name, type_, needed = prefix + field["name"], field["type"], required and field["required"]
        if isinstance(type_, dict) and type_["type"] == "struct":
            yield from _columns(type_, f"{name}.", needed)
        else:
            yield Column(name, _type(type_), not needed, 0, str(_type(type_)), field_id=field["id"])


def _type(type_: Any) -> DataType:
    match type_:
        case {"type": "list"}:
            name = f"list<{_type(type_['element'])}>"
        case {"type": "map"}:
            name = f"map<{_type(type_['key'])}, {_type(type_['value'])}>"
        case {"type": "struct"}:
            members = ", ".join(f"{member.name} {member.type}" for member in _columns(type_, "", True))
            name = f"struct<{members}>"
        case _:
            return parse_type(_TYPES.get(type_, type_).replace("fixed[", "binary(").replace("]", ")"))
    return DataType("other", name=name)
