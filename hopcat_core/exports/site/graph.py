"""The lineage graph, as the site holds it."""

from typing import Any

from hopcat_core.base.secrets import redact
from hopcat_core.lineage import ROWS, Node, Ref, build_lineage
from hopcat_core.models import ModelSet, Table
from hopcat_core.models.descriptions import Descriptions
from hopcat_core.models.kinds.fact import Fact
from hopcat_core.personal import marks_of


def graph_part(models: ModelSet) -> dict[str, Any]:
    """The nodes and edges of the column graph.

    An edge is (source node, source column, target node, target column, how). Nodes and columns are given
    by number, and column -1 stands for the table's rows.
    """
    lineage = build_lineage(models)
    marks, descriptions = marks_of(models, lineage), Descriptions(models)
    tables = {table.id: table for table in models.tables}
    numbers = {
        Ref(node.id, column): (node_number, column_number)
        for node_number, node in enumerate(lineage.nodes.values())
        for column_number, column in enumerate((ROWS, *node.columns), -1)
    }
    return {
        "nodes": [
            _node(node)
            | {"personal": marks.columns(node.id)}
            | _definition(descriptions, node, tables.get(node.id))
            for node in lineage.nodes.values()
        ],
        "edges": [(*numbers[source], *numbers[target], how) for source, target, how in lineage.edges],
    }


def _node(node: Node) -> dict[str, Any]:
    return {
        "id": node.id,
        "name": node.name,
        "layer": node.layer,
        "kind": node.kind,
        "unresolved": node.unresolved,
        "columns": [(column.name, str(column.type)) for column in node.columns.values()],
        "retired": [column.name for column in node.columns.values() if column.role == "retired"],
    }


def _definition(descriptions: Descriptions, node: Node, table: Table | None) -> dict[str, Any]:
    """What the group's own model says of a table. Empty for a source, and for another group's table."""
    models = descriptions.models
    if table is None or (model := models.model_of(table)) is None:
        return {}
    roles = table.roles if isinstance(table, Fact) else ()
    return {
        "description": descriptions.of_table(table),
        "described": {name: text for name in node.columns if (text := descriptions.of_column(table, name))},
        "place": models.project.portable(model.path).removeprefix("${PROJECT_HOME}/"),
        "sql": redact(";\n\n".join(query.sql for query in table.queries)),
        "dimensions": [(role.column, role.dimension.id) for role in roles],
    }
