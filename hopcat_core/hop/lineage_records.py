"""A model's lineage as catalog records, in the shape that Hop reads."""

import re
import uuid
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import msgspec

from hopcat_core.catalog import Contract
from hopcat_core.catalog.hop_types import HOP_TYPES, to_hop
from hopcat_core.catalog.record import Origin, Property, Record, now_ms
from hopcat_core.catalog.stored import contract_of, record_of
from hopcat_core.models import Model, ModelSet, Table
from hopcat_core.models.kinds.link import Link
from hopcat_core.models.layout import TargetColumn
from hopcat_core.project import Project

if TYPE_CHECKING:
    from hopcat_core.lineage.graph import Edge, Lineage, Node

SNAPSHOT = "_snapshot"
_KINDS = {
    "external": "DV_SOURCE",
    "source": "DV_SOURCE",
    "dv": "DV_TABLE",
    "bv": "BV_TABLE",
    "dm": "DM_TABLE",
}
_FOLDERS = {"dv": "models", "bv": "business-vault", "dm": "dimensional"}
_TABLE_TYPES = {
    "sql": "BUSINESS_TABLE",
    "junk": "JUNK_DIMENSION",
    "status": "STATUS_SATELLITE",
    "transaction": "LINK",
    "effectivity": "SATELLITE",
}
_REASONS = {
    "USER_EXPLICIT_NAME": ("EXPLICIT", "The model names the table."),
    "NAMING_CONVENTION": ("CONVENTION", "The table is stored under its name in the model."),
    "USER_EXPLICIT_MAPPING": ("EXPLICIT", "The model maps this field."),
    "DEFAULT_SAME_AS_SOURCE": ("EXPLICIT", "The column is named like its source field."),
    "MULTI_SOURCE_HUB": ("EXPLICIT", "Several sources feed this key."),
    "HASH_FROM_BUSINESS_KEYS": ("DERIVED", "The key is a hash of the business key."),
    "PARENT_HASH_KEY": ("DERIVED", "The parent's hash key."),
    "STANDARD_COLUMN": ("DERIVED", "The load fills this column."),
    "LINK_HUB_KEY_MAPPING": ("EXPLICIT", "The link maps this field to a hub's key."),
    "DEPENDENT_CHILD_KEY": ("EXPLICIT", "A dependent child key."),
    "DRIVING_KEY": ("EXPLICIT", "The driving key of a multi-active satellite."),
    "BV_SCD2_FIELD_MAP": ("EXPLICIT", "The SCD2 table maps this satellite column."),
    "BV_PASSTHROUGH": ("CONVENTION", "Passed on from the vault."),
    "DM_ROLE_MAPPING": ("EXPLICIT", "The dimensional model maps this column."),
}
_BY_ROLE = {
    ("link", "parent key"): "LINK_HUB_KEY_MAPPING",
    ("link", "key"): "DEPENDENT_CHILD_KEY",
    ("satellite", "key"): "DRIVING_KEY",
    ("status", "key"): "DRIVING_KEY",
    ("scd2", "attribute"): "BV_SCD2_FIELD_MAP",
}


def table_type(table: Table) -> str:
    """Hop's name for a table's kind."""
    return _TABLE_TYPES.get(table.kind, table.kind.upper())


def table_namespace(project: Project, model: Model) -> str:
    """Where the layouts of a model's tables are published."""
    name = model.name if model.layer == "dv" else re.sub(r"[ /\\]", "_", model.name)
    return project.namespace(_FOLDERS[model.layer], name)


def lineage_records(models: ModelSet, lineage: "Lineage", model: Model) -> list[Contract]:
    """One record for each table of the model, then `_snapshot`. Only timestamps differ between runs."""
    project, layer, now = models.project, model.layer.upper(), now_ms()
    namespace = project.namespace("lineage", model.layer, re.sub(r"[\s/\\]+", "-", model.name.strip()))

    def record(name: str, properties: dict[str, object], *tags: str) -> Record:
        origin = Origin(
            model_type=f"{layer}_LINEAGE",
            model_name=model.name,
            model_filename=project.portable(model.path),
            model_element_name=name,
            hop_project=project.name,
            created_at=now,
            updated_at=now,
        )
        texts = {
            key: value if isinstance(value, str) else msgspec.json.encode(value).decode()
            for key, value in properties.items()
        }
        return Record(
            namespace=namespace,
            name=name,
            description=f"Lineage of {model.name if tags else name}",
            origin=origin,
            tags=["LINEAGE", *tags, layer, model.name],
            custom_properties={
                key: Property(value=text) for key, text in {"lineageLayer": layer, **texts}.items()
            },
        )

    tables = [_table(lineage, table) for table in model.tables if table.managed]
    snapshot = {
        "id": str(uuid.uuid5(uuid.NAMESPACE_URL, namespace + msgspec.json.encode(tables).decode())),
        "capturedAt": now,
        "modelLayer": layer,
        "modelName": model.name,
        "modelFilename": project.portable(model.path),
        "projectKey": project.name,
        "tables": tables,
    }
    records = [
        record(
            table["logicalName"],
            {
                "physicalTableName": table["physicalTableName"],
                "tableType": table["tableType"],
                "tableReasonsJson": table["reasons"],
                "tableSourcesJson": table["sources"],
                "fieldsJson": table["fields"],
            },
        )
        for table in tables
    ]
    totals = {"lineageTableCount": len(tables), "lineageSnapshotJson": snapshot}
    return list(map(contract_of, [*records, record(SNAPSHOT, totals, "LINEAGE_SNAPSHOT")]))


def _table(lineage: "Lineage", table: Table) -> dict[str, Any]:
    sources = [
        {
            "kind": _KINDS[parent.layer],
            "name": parent.name,
            "catalogKey": _catalog_key(parent),
            "physicalRef": None if parent.layer == "source" else parent.id.removeprefix("external:"),
            "role": _role(table, parent),
        }
        for parent in lineage.parents(table.id)
    ]
    return {
        "logicalName": table.name,
        "physicalTableName": table.physical,
        "tableType": table_type(table),
        "reasons": _reasons(["USER_EXPLICIT_NAME" if table.physical_name else "NAMING_CONVENTION"]),
        "sources": sources,
        "fields": [_field(lineage, table, column) for column in lineage.columns(table)],
    }


def _role(table: Table, parent: "Node") -> str:
    if parent.layer == "source":
        return "SAT_FEED" if table.kind == "satellite" else "RECORD_SOURCE"
    if table.queries:
        return "OTHER"
    if parent.kind == "hub":
        return "PARTICIPATING_HUB" if isinstance(table, Link) else "PARENT_HUB"
    if parent.kind in ("link", "transaction"):
        return "PARENT_LINK"
    return "SCD2_INPUT" if table.kind == "scd2" else "OTHER"


def _field(lineage: "Lineage", table: Table, column: TargetColumn) -> dict[str, Any]:
    edges = [edge for edge in lineage.inputs_of(table, column.name) if edge.how != "key"]
    contributions = []
    for edge in edges:
        codes = [_reason_code(table, column, edge)]
        if table.kind == "hub" and column.role == "key" and len(table.sources) > 1:
            codes.append("MULTI_SOURCE_HUB")
        origins = lineage.parents(table.id) if edge.how == "assumed" else [lineage.nodes[edge.source.node]]
        for origin in origins:
            contributions.append(_contribution(origin, edge.source.column, _transform(edge), codes))
    if not edges:
        technical = column.role == "technical"
        contributions = [_contribution(None, "", "CONSTANT", ["STANDARD_COLUMN"] if technical else [])]
    hop_type, length, precision = to_hop(column.type)
    return {
        "targetFieldName": column.name,
        "dataType": HOP_TYPES[hop_type],
        "length": length or None,
        "precision": precision or None,
        "technical": column.role in ("technical", "hash key", "parent key"),
        "contributions": contributions,
    }


def _contribution(origin: "Node | None", field: str, transform: str, codes: list[str]) -> dict[str, Any]:
    return {
        "sourceKind": _KINDS[origin.layer] if origin else "CONFIG",
        "sourceName": origin and origin.name,
        "sourceCatalogKey": origin and _catalog_key(origin),
        "sourceFieldName": field or None,
        "transform": transform,
        "reasons": _reasons(codes),
    }


def _transform(edge: "Edge") -> str:
    if edge.how == "copy":
        return "IDENTITY" if edge.source.column.casefold() == edge.target.column.casefold() else "RENAME"
    return "HASH_INPUT" if edge.how == "hash" else "DERIVED"


def _reason_code(table: Table, column: TargetColumn, edge: "Edge") -> str:
    if code := _BY_ROLE.get((table.kind, column.role)):
        return code
    if table.layer != "dv":
        return "BV_PASSTHROUGH" if table.layer == "bv" else "DM_ROLE_MAPPING"
    same = column.role == "attribute" and _transform(edge) == "IDENTITY"
    codes = {
        "hash key": "HASH_FROM_BUSINESS_KEYS",
        "parent key": "PARENT_HASH_KEY",
        "technical": "STANDARD_COLUMN",
    }
    return codes.get(column.role, "DEFAULT_SAME_AS_SOURCE" if same else "USER_EXPLICIT_MAPPING")


def _catalog_key(node: "Node") -> str | None:
    return node.id if node.layer == "source" else None


def _reasons(codes: Iterable[str]) -> list[dict[str, Any]]:
    return [
        {"code": code, "message": _REASONS[code][1], "confidence": _REASONS[code][0], "evidence": {}}
        for code in codes
    ]


class _Input(msgspec.Struct, rename="camel"):
    source_field_name: str | None = None


class _Column(msgspec.Struct, rename="camel"):
    target_field_name: str
    contributions: list[_Input] = []


Inputs = dict[str, frozenset[str]]
"""The source fields of each column of a table."""
Tables = dict[str, tuple[str, Inputs]]
"""Each table's physical name and inputs, by its logical name."""


def traced_tables(records: Iterable[Contract]) -> Tables:
    """The tables that lineage records describe, with the source fields of their columns."""
    found = {}
    for record in map(record_of, records):
        try:
            columns = msgspec.json.decode(record.custom("fieldsJson") or "", type=list[_Column])
        except msgspec.DecodeError:  # not the lineage of a table
            continue
        inputs = {
            column.target_field_name.casefold(): frozenset(
                contribution.source_field_name.casefold()
                for contribution in column.contributions
                if contribution.source_field_name
            )
            for column in columns
        }
        found[record.name] = record.custom("physicalTableName") or record.name, inputs
    return found
