"""How a model's SQL computes a column, as text that changes when the column's meaning may have."""

from typing import TYPE_CHECKING

from hopcat_core.models import sqltext
from hopcat_core.models.kinds.sql import SqlTable
from hopcat_core.models.table import Query, Table

if TYPE_CHECKING:
    from sqlglot import exp
    from sqlglot.optimizer.scope import Scope

    from hopcat_core.models.modelset import ModelSet


def written_sql(models: "ModelSet", table: Table) -> list[str]:
    """The SQL of the table and of the SQL tables behind it, before variables are filled in."""
    behind = [other for other in models.upstream(table) if isinstance(other, SqlTable)]
    own = [query.written or query.sql for query in table.queries]
    return own + [sql for other in behind for sql in written_sql(models, other)]


def formula(models: "ModelSet", table: Table, query: Query, column: str) -> str:
    """How the query computes a column, followed through subqueries, CTEs and the models' SQL tables.

    For `SELECT cents / 100 AS amount FROM (SELECT s.price AS cents FROM sales AS s)` it is `price / 100`.
    Filters, joins, aliases and spelling make no difference.
    """
    from sqlglot.optimizer.scope import build_scope

    dialect = models.dialect(table, query)
    tree = sqltext.parse(query.sql, dialect)
    if tree is None or (scope := build_scope(tree)) is None:
        return " ".join((query.written or query.sql).split())
    return _Formulas(models, table, dialect).of_output(scope, column.casefold()) or column.casefold()


class _Formulas:
    def __init__(self, models: "ModelSet", table: Table, dialect: str) -> None:
        self.models, self.table, self.dialect = models, table, sqltext.sqlglot_dialect(dialect)
        self._open: set[tuple[int, str]] = set()
        """What is being followed, since a recursive CTE reads itself."""

    def of_output(self, scope: "Scope", name: str) -> str:
        """The formula of one of a scope's outputs. Empty where the scope does not compute it."""
        if (step := (id(scope.expression), name)) in self._open:
            return ""
        self._open.add(step)
        try:
            return (
                self._of_branches(scope, name) if scope.set_operation_scopes else self._of_select(scope, name)
            )
        finally:
            self._open.remove(step)

    def _of_branches(self, scope: "Scope", name: str) -> str:
        outputs = _outputs(scope)
        found = set()
        for branch in scope.set_operation_scopes:
            own = _outputs(branch)
            by_place = name in outputs and len(own) == len(outputs)
            found.add(self.of_output(branch, own[outputs.index(name)] if by_place else name))
        return " or ".join(sorted(filter(None, found)))

    def _of_select(self, scope: "Scope", name: str) -> str:
        from sqlglot import exp

        def followed(node: "exp.Expr") -> "exp.Expr":
            if not isinstance(node, exp.Column) or node.is_star:
                return node
            inner = self._of_input(scope, node.table, node.name.casefold()) or node.name.casefold()
            return exp.Var(this=f"({inner})" if " " in inner and node.parent else inner)

        selects = getattr(scope.expression, "selects", ())
        for select, output in zip(selects, _outputs(scope), strict=True):
            if output == name and not select.is_star:
                return str(select.unalias().copy().transform(followed).sql(self.dialect, comments=False))
        return self._of_input(scope, "", name) if any(select.is_star for select in selects) else ""

    def _of_input(self, scope: "Scope", qualifier: str, name: str) -> str:
        from sqlglot import exp

        for alias, (_, source) in scope.selected_sources.items():
            if qualifier and qualifier.casefold() != alias.casefold():
                continue
            if not isinstance(source, exp.Table):
                found = self.of_output(source, name)
            elif isinstance(other := self.models.named(source.db, source.name), SqlTable):
                found = "" if other.id == self.table.id else formula(self.models, other, other.query, name)
            else:
                continue
            if found not in ("", name):
                return found
        return ""


def _outputs(scope: "Scope") -> list[str]:
    selects = getattr(scope.expression, "selects", ())
    return [select.output_name.casefold() or f"column {i}" for i, select in enumerate(selects)]
