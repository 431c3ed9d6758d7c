"""A `.hsm` file: Hop's source model."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from hopcat_core.base.layout import by_name
from hopcat_core.base.names import Names
from hopcat_core.catalog.hop_types import HOP_TYPES
from hopcat_core.catalog.record import InputOptions, RecordField
from hopcat_core.hop.node import Node, metadata_nodes, model_name, read_xml
from hopcat_core.hop.source_model import (
    Join,
    JoinKind,
    JsonFeed,
    ModelFeed,
    Origin,
    Pick,
    PipelineFeed,
    QueryFeed,
    SourceModel,
    TableFeed,
)
from hopcat_core.hop.type_mappings import mapped, profiles_of
from hopcat_core.models.generate_keys import Relationship
from hopcat_core.project import Project

_JOINS: dict[str, JoinKind] = {"LEFT": "LEFT", "INNER": "INNER", "RIGHT": "RIGHT", "FULL": "FULL"}
_JSON_CONVERSION = {
    "format": "conversionMask",
    "decimalSymbol": "decimalSymbol",
    "groupSymbol": "groupingSymbol",
    "currencySymbol": "currencySymbol",
    "trimType": "trimType",
}


def read_source_model(project: Project, path: Path) -> SourceModel:
    root = read_xml(project, path, "source-model")
    config, profiles = configuration(root), metadata_nodes(project, "data-type-mapping")
    usual = [name.strip() for text in config.texts("defaultDataTypeMappingNames") for name in text.split(",")]
    relationships = tuple(map(relationship, root.each("relationships/relationship")))

    def common(node: Node) -> dict[str, Any]:
        if not (name := node.text("name") or node.text("tableName")):
            raise root.error(f"a <{node.element.tag}> has no name.")
        return {
            "name": name,
            "contract": node.text("catalogSourceName") or node.text("publishedCatalogName", name),
            "description": node.raw("description"),
            "mapped": partial(mapped, node, profiles_of(node, usual, profiles)),
        }

    feeds: list[ModelFeed] = [
        TableFeed(
            **common(node),
            fields=tuple(map(_field, node.each("columns/column"))),
            connection=node.raw("databaseName") or config.raw("defaultDatabase"),
            schema=node.raw("schemaName") or config.raw("defaultSchema"),
            table=node.raw("tableName") or node.raw("name"),
        )
        for node in root.each("tables/table")
    ]
    feeds += (_query(node, common(node), relationships) for node in root.each("queries/query"))
    feeds += (_json(node, common(node)) for node in root.each("json-sources/json-source"))
    feeds += (
        PipelineFeed(
            **common(node),
            fields=tuple(map(_field, node.each("columns/column"))),
            pipeline=node.raw("pipelineFilename"),
            transform=node.raw("outputTransformName"),
            run_configuration=node.raw("pipelineRunConfiguration"),
        )
        for node in root.each("pipeline-sources/pipeline-source")
    )
    return SourceModel(
        name=model_name(root),
        path=path,
        feeds=tuple(feeds),
        relationships=relationships,
        catalog=config.text("catalogConnection"),
        namespace=config.text("catalogNamespace"),
    )


def configuration(root: Node) -> Node:
    known = metadata_nodes(root.project, "source-model-configuration")
    return by_name(root.text("configurationName"), known.items()) or root.one("configuration")


def relationship(node: Node) -> Relationship:
    return Relationship(
        node.raw("name"),
        node.raw("childTableName"),
        node.raw("parentTableName"),
        tuple(column.raw(".") for column in node.each("child_columns/child_column")),
        tuple(column.raw(".") for column in node.each("parent_columns/parent_column")),
    )


def _field(node: Node) -> RecordField:
    hop_type, length, precision = node.hop_type("hopType"), node.size("length"), node.size("precision")
    return RecordField(
        name=node.raw("name"),
        description=node.raw("description") or None,
        source_data_type=node.raw("sourceDataType") or (HOP_TYPES[hop_type] if hop_type else "String"),
        length="" if length is None else str(length),
        precision="" if precision is None else str(precision),
        hop_type=hop_type,
        primary_key_position=node.size("primaryKeyPosition") or 0,
    )


def _query(node: Node, common: dict[str, Any], relationships: Sequence[Relationship]) -> QueryFeed:
    if node.text("generationMode").upper() == "FREE_SQL":
        return QueryFeed(**common, sql=node.text("freeSql"))
    joined = [node.text("drivingTableName")]
    joins = []
    for join in node.each("joins/join"):
        name = join.text("tableName")
        joins.append(Join(name, join.choice("joinType", _JOINS), _join_keys(join, joined, relationships)))
        joined.append(name)
    picks, names = [], Names()
    for entry in node.each("columns/column"):
        origin = Origin(entry.text("tableName", joined[0]), entry.raw("columnName"))
        name = names.claim(entry.text("alias", origin.column))
        picks.append(Pick(name, origin, entry.size("primaryKeyPosition") or 0))
    return QueryFeed(
        **common, driving=joined[0], joins=tuple(joins), picks=tuple(picks), where=node.text("whereClause")
    )


def _join_keys(
    join: Node, joined: Sequence[str], relationships: Sequence[Relationship]
) -> tuple[tuple[Origin, str], ...]:
    """The pairs of columns that a join matches.

    They are the join's own columns, else those of the relationship that it names, else those of the first
    relationship to a table that is already joined.
    """
    left, right = join.texts("left_columns/left_column"), join.texts("right_columns/right_column")
    if left and len(left) == len(right):
        tables = [table.text(".", joined[0]) for table in join.each("left_tables/left_table")]
        tables += [joined[0]] * len(left)
        return tuple(zip(map(Origin, tables, left), right, strict=True))
    named = by_name(
        join.text("relationshipName"),
        ((relation.name, relation) for relation in relationships if relation.name),
    )
    for relation in [named] if named else relationships:
        ends = (relation.child, relation.child_columns), (relation.parent, relation.parent_columns)
        for (own, own_columns), (other, columns) in (ends, ends[::-1]):
            fits = own.casefold() == join.text("tableName").casefold() and len(columns) == len(own_columns)
            if fits and other.casefold() in map(str.casefold, joined):
                return tuple(zip((Origin(other, name) for name in columns), own_columns, strict=True))
    return ()


def _json(node: Node, common: dict[str, Any]) -> JsonFeed:
    fields, paths, passed = [], {}, {}
    for entry in node.each("fields/field"):
        fields.append(field := _field(entry))
        if entry.flag("passThrough"):
            passed[field.name] = entry.raw("parentFieldName") or field.name
            continue
        if entry.flag("repeated"):
            raise entry.error("`repeated` copies a value from whichever row came before. Turn it off.")
        paths[field.name] = entry.text("path", f"$.{field.name}")
        given = {key: entry.exact(tag) for tag, key in _JSON_CONVERSION.items()}
        if conversion := {key: text for key, text in given.items() if text not in ("", "none")}:
            field.input_options = InputOptions(conversion=conversion)
    return JsonFeed(
        **common,
        fields=tuple(fields),
        document=Origin(node.text("parentSourceName"), node.raw("jsonFieldName")),
        paths=paths,
        passed=passed,
        strict=not node.flag("ignoreMissingPath", absent=True),
    )
