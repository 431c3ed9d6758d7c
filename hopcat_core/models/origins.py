"""Follows a column back, step by step, to the columns and contract fields whose values it copies.

    dim_customer.town  <-  customer_history.town  <-  sat_customer.town  <-  the field city of customer

SQL is followed as far as it passes a column on unchanged. No connection is opened.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from hopcat_core.base.layout import by_name
from hopcat_core.models import sqltext
from hopcat_core.models.kinds.sql import SqlTable
from hopcat_core.models.layout import Layouts, TargetColumn
from hopcat_core.models.table import Query, Table

if TYPE_CHECKING:
    from sqlglot.optimizer.scope import Scope

    from hopcat_core.models.modelset import ModelSet


class Origin(NamedTuple):
    owner: str | Table
    """A contract's name, or a table."""
    column: str


class Origins:
    def __init__(self, models: "ModelSet") -> None:
        self.models, self._layouts = models, Layouts(models)

    def column(self, table: Table, name: str) -> TargetColumn | None:
        """A table's column by name. None for any column of a SQL table."""
        return by_name(name, ((column.name, column) for column in self._layouts.of(table)))

    def of(self, table: Table, name: str) -> list[Origin]:
        """One step back. A key with a prefix, or of several fields, counts as their copy."""
        if isinstance(table, SqlTable):
            return self.in_query(table, table.query, name)
        found: list[Origin] = []
        if column := self.column(table, name):
            for owner, source, how in column.inputs:
                if how != "copy" and (how, column.role) != ("derive", "key"):
                    continue
                if isinstance(owner, Query):
                    found += self.in_query(table, owner, source)
                else:
                    found.append(Origin(owner, source))
        return found

    def in_query(self, table: Table, query: Query, name: str) -> list[Origin]:
        """The origins of a column that one of the table's queries returns."""
        if query.is_whole_contract:
            return self.within(query.sources[0][1], name)
        from sqlglot.optimizer.scope import build_scope

        tree = sqltext.parse(query.sql, self.models.dialect(table, query))
        scope = build_scope(tree) if tree else None
        return list(_Walk(self, table, query).output(scope, name.casefold())) if scope else []

    def within(self, owner: str | Table, name: str) -> list[Origin]:
        """The column of that name, if the contract or table is known to have one."""
        if isinstance(owner, str):
            field = self.models.contracts[owner].layout.column(name)
            return [Origin(owner, field.name)] if field else []
        if isinstance(owner, SqlTable):
            tree = sqltext.parse(owner.query.sql, self.models.dialect(owner, owner.query))
            is_named = tree is not None and name.casefold() in map(str.casefold, tree.named_selects)
            return [Origin(owner, name)] if is_named or self.of(owner, name) else []
        column = self.column(owner, name)
        return [Origin(owner, column.name)] if column else []


class _Walk:
    """Through the subqueries and CTEs of one query. Names are in lower case."""

    def __init__(self, origins: Origins, table: Table, query: Query) -> None:
        self.origins, self.table, self.query = origins, table, query
        self._seen: set[tuple[int, str]] = set()
        """A recursive CTE reads itself."""

    def output(self, scope: "Scope", name: str) -> Iterator[Origin]:
        from sqlglot import exp

        if (step := (id(scope.expression), name)) in self._seen:
            return
        self._seen.add(step)
        names = _output_names(scope)
        for branch in scope.set_operation_scopes:
            own = _output_names(branch)
            by_place = name in names and len(own) == len(names)
            yield from self.output(branch, own[names.index(name)] if by_place else name)
        if scope.set_operation_scopes:
            return
        selects = getattr(scope.expression, "selects", [])
        if name not in names:
            for star in (select for select in selects if select.is_star):
                yield from self._input(scope, star.text("table"), name)
        elif isinstance(column := selects[names.index(name)].unalias().unnest(), exp.Column):
            yield from self._input(scope, column.table, column.name.casefold())

    def _input(self, scope: "Scope", qualifier: str, name: str) -> Iterator[Origin]:
        from sqlglot import exp

        for alias, (_, source) in scope.selected_sources.items():
            if qualifier and qualifier.casefold() != alias.casefold():
                continue
            if not isinstance(source, exp.Table):
                yield from self.output(source, name)
            elif (owner := self._named(source.db, source.name)) is not None:
                yield from self.origins.within(owner, name)

    def _named(self, schema: str, name: str) -> str | Table | None:
        if contract := by_name(name, self.query.sources):
            return contract
        id_ = f"{schema}.{name}".lstrip(".").casefold()
        other = self.origins.models.named(schema, name)
        other = other or next((ref for ref in self.query.refs if ref.id == id_), None)
        return other if other and other.id != self.table.id else None


def _output_names(scope: "Scope") -> list[str]:
    return [select.output_name.casefold() for select in getattr(scope.expression, "selects", ())]
