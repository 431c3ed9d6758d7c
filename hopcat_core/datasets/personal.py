"""Which columns of a data set's origin are personal. Data sets go into git, so they get no such value."""

from collections.abc import Sequence

from hopcat_core.base.names import spelling
from hopcat_core.catalog import open_catalog
from hopcat_core.lineage import Ref
from hopcat_core.lineage.graph import ROWS, SAME_NAME
from hopcat_core.models import sqltext
from hopcat_core.personal import project_marks
from hopcat_core.personal.marks import has_marks
from hopcat_core.project import WAREHOUSE, Project
from hopcat_core.sources import expressions


def personal_columns(
    project: Project,
    names: Sequence[str],
    *,
    source: str = "",
    table: str = "",
    query: str = "",
    connection: str = "",
) -> list[str]:
    """The personal columns among `names`, the columns of a source, a table or a query.

    A column whose origin cannot be traced counts as personal.
    """
    if not has_marks(project):
        return []
    known = _Known(project)
    if not query:
        own = source and open_catalog(project).find(source).name
        return [name for name in names if known.has(own or table.rpartition(".")[2], name)]
    from hopcat_core.lineage.sql import Relation, Trace, Unresolved

    dialect = project.dialect(connection or WAREHOUSE)
    try:
        if (tree := sqltext.parse(query, dialect)) is None:
            return list(names)
        result = Trace(
            tree,
            sqltext.sqlglot_dialect(dialect),
            lambda _, name: Relation((), frozenset([Ref(name, SAME_NAME)])),
        ).result
    except Unresolved:
        return list(names)
    by_place = result.others is None and len(result.columns) == len(names)
    outputs = (
        result.columns if by_place else [result.find(name) if name.isidentifier() else None for name in names]
    )
    return [
        name
        for name, output in zip(names, outputs, strict=True)
        if output is None or any(known.has(*ref) for ref in output.refs)
    ]


class _Known:
    """The personal columns of contracts and tables, by each name that they go by."""

    def __init__(self, project: Project) -> None:
        self._marks, self._columns = project_marks(project), dict[str, set[str]]()
        for catalog in (open_catalog(project, name) for name in project.catalog_names):
            for contract in catalog.sources():
                fields = {*contract.personal, *self._marks.columns(contract.key)}
                fields |= {
                    field
                    for field in contract.derived
                    if fields & set(expressions.inputs_of(contract, field))
                }
                fields |= {own.physical for own in contract.layout.columns if own.name in fields}
                for name in filter(None, (contract.name, contract.table.table)):
                    self._columns.setdefault(name.casefold(), set()).update(fields)

    def has(self, relation: str, column: str) -> bool:
        """Whether a column of a table or contract is personal. `SAME_NAME` stands for any column."""
        columns = set(self._columns.get(relation.casefold(), ()))
        for table in self._marks.tables.values():
            if spelling(relation, (table.name, table.physical)):
                columns.update(self._marks.origins(table.id))
                if not spelling(column, (own.name for own in self._marks.modelled(table))):
                    columns.update(self._marks.left_over(table, [column]))
        return ROWS in columns or bool(columns if column == SAME_NAME else spelling(column, columns))
