"""Traces a SELECT's columns to the tables that it reads. SQL that it cannot follow raises `Unresolved`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, reduce
from typing import NamedTuple

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.annotate_types import annotate_types

from hopcat_core.base.layout import by_name
from hopcat_core.base.types import DataType, common_type, parse_type
from hopcat_core.lineage.graph import SAME_NAME, UNKNOWN_TYPE, Ref

_NOT_FILTERS = ("expressions", "from_", "joins", "with_", "windows", "laterals")


class Unresolved(Exception):
    pass


class Output(NamedTuple):
    """A column of a query's result, with the table columns that it copies or is derived from."""

    name: str
    type: DataType
    copied: frozenset[Ref] = frozenset()
    derived: frozenset[Ref] = frozenset()

    @property
    def refs(self) -> frozenset[Ref]:
        return self.copied | self.derived


@dataclass(frozen=True)
class Relation:
    """The columns of a table, subquery or join."""

    columns: tuple[Output, ...] = ()
    others: frozenset[Ref] | None = None
    """If it may have more columns than are known, what those come from. The column `SAME_NAME` stands
    for whichever is asked for."""

    @cached_property
    def _exactly(self) -> dict[str, Output]:
        return {column.name: column for column in reversed(self.columns)}

    def known(self, name: str) -> Output | None:
        return self._exactly.get(name) or by_name(name, ((column.name, column) for column in self.columns))

    def guess(self, name: str) -> Output | None:
        if self.others is None:
            return None
        copied = frozenset(Ref(ref.node, name) for ref in self.others if ref.column == SAME_NAME)
        return Output(
            name, UNKNOWN_TYPE, copied, frozenset(ref for ref in self.others if ref.column != SAME_NAME)
        )

    def find(self, name: str) -> Output | None:
        return self.known(name) or self.guess(name)

    @property
    def refs(self) -> frozenset[Ref]:
        return _refs(self.columns) | (self.others or frozenset())

    def __add__(self, other: "Relation") -> "Relation":
        others = [relation.others for relation in (self, other) if relation.others is not None]
        return Relation(self.columns + other.columns, frozenset().union(*others) if others else None)


@dataclass
class _Scope:
    ctes: Mapping[str, Relation]
    outer: "_Scope | None" = None
    tables: dict[str, Relation] = field(default_factory=dict)
    star: Relation = Relation()
    """What `*` stands for."""
    aliases: dict[str, Output] = field(default_factory=dict)
    windows: Sequence[exp.Expr] = ()

    def chain(self) -> Iterator["_Scope"]:
        yield self
        if self.outer:
            yield from self.outer.chain()

    def table(self, name: str) -> Relation | None:
        return next(
            (scope.tables[name.casefold()] for scope in self.chain() if name.casefold() in scope.tables), None
        )


class Trace:
    """The lineage of one SELECT. `table` gives the relation for a schema and name. Raises `Unresolved`."""

    def __init__(self, tree: exp.Query, dialect: str, table: Callable[[str, str], Relation]) -> None:
        self._dialect, self._table = dialect, table
        self.rows: set[Ref] = set()
        """What joins, filters, groups or makes distinct."""
        self.named: set[Ref] = set()
        """What the SQL spells out, and so cannot run without."""
        try:
            self.result = self._query(tree, _Scope({}))
        except RecursionError:
            raise Unresolved("it nests too deeply") from None

    def _query(self, node: exp.Expr, outer: _Scope) -> Relation:
        keys = ("laterals", "match") if isinstance(node, exp.Subquery) else ("pivots", "laterals", "match")
        if unsupported := next((key for key in keys if node.args.get(key)), None):
            raise Unresolved(
                f"it uses {node.args[unsupported][0].key.upper() if unsupported != 'match' else 'MATCH'}"
            )
        scope = _Scope(self._ctes(node, outer), outer)
        if isinstance(node, exp.Select):
            return self._select(node, scope)
        if isinstance(node, exp.Values):
            rows = (row.expressions if isinstance(row, exp.Tuple) else [row] for row in node.expressions)
            values = (
                tuple(self._value(cell, scope, f"col{position}") for position, cell in enumerate(row))
                for row in rows
            )
            return reduce(_stacked, map(Relation, values))
        if isinstance(node, exp.SetOperation):
            left, right = self._query(node.left, scope), self._query(node.right, scope)
            result = _stacked(left, right, bool(node.args.get("by_name")))
            if node.args.get("distinct") or not isinstance(node, exp.Union):
                self.rows |= result.refs
            scope.star = left if isinstance(node, exp.Except) else result
        elif isinstance(node, exp.Subquery):
            scope.star = self._query(node.this, scope)
        elif isinstance(node, exp.Pivot):  # DuckDB's statement: UNPIVOT s ON a, b
            scope.star = self._unpivoted(self._from(node.this, scope), node)
        else:
            raise Unresolved(f"it uses {node.key.upper()}")
        self._filters([node.args.get("order")], scope, scope.star)
        return scope.star

    def _ctes(self, node: exp.Expr, outer: _Scope) -> Mapping[str, Relation]:
        if not (clause := node.args.get("with_")):
            return outer.ctes
        ctes = dict(outer.ctes)
        scope = _Scope(ctes, outer)
        for cte in clause.expressions:
            name, body = cte.alias.casefold(), cte.this
            recursive = clause.args.get("recursive") and isinstance(body, exp.Union)
            ctes[name] = _renamed(self._query(body.left if recursive else body, scope), cte)
            while recursive:  # until another turn finds no new origin; types may grow for ever
                before, ctes[name] = ctes[name], _renamed(self._query(body, scope), cte)
                recursive = [column.refs for column in before.columns] != [
                    column.refs for column in ctes[name].columns
                ]
        return ctes

    def _select(self, node: exp.Select, scope: _Scope) -> Relation:
        scope.windows = node.args.get("windows") or ()
        if source := node.args.get("from_"):
            scope.star = self._from(source.this, scope)
        for join in node.args.get("joins") or ():
            self._join(join, scope)
        result = Relation()
        for item in node.expressions:
            if item.is_star and isinstance(item, exp.Star | exp.Column):
                result += self._star(item, scope)
                continue
            column = self._value(item.unalias(), scope, item.output_name or item.sql(self._dialect))
            scope.aliases[column.name.casefold()] = column
            result += Relation((column,))
            if (group := node.args.get("group")) and group.args.get("all") and not item.find(exp.AggFunc):
                self.rows |= column.refs
        if (distinct := node.args.get("distinct")) and not distinct.args.get("on"):
            self.rows |= result.refs
        self._filters([value for key, value in node.args.items() if key not in _NOT_FILTERS], scope, result)
        return result

    def _filters(self, clauses: Iterable[object], scope: _Scope, result: Relation) -> None:
        for clause in clauses:
            if isinstance(clause, exp.Expr):
                self.rows |= self._value(clause, scope).refs
            if isinstance(clause, exp.Group | exp.Order | exp.Distinct):
                for item in (clause.args.get("on") or clause).expressions:
                    item = item.this if isinstance(item, exp.Ordered) else item
                    if item.is_int:
                        self.rows |= _refs(result.columns[int(item.name) - 1 : int(item.name)])
                    elif alias := isinstance(item, exp.Column) and not item.table and result.known(item.name):
                        self.rows |= alias.refs

    def _from(self, node: exp.Expr, scope: _Scope) -> Relation:
        if node.args.get("joins"):
            raise Unresolved("it uses joins in parentheses")
        body = node.this if isinstance(node, exp.Lateral) else node
        if isinstance(body, exp.Subquery | exp.Values):
            relation = self._query(body, scope)
        elif isinstance(body, exp.Table) and isinstance(body.this, exp.Identifier):
            cte = None if body.db else scope.ctes.get(body.name.casefold())
            relation = cte or self._table(body.db, body.name)
        else:  # a function that returns rows
            origins = self._value(body, scope).refs
            self.rows |= origins
            names = node.alias_column_names
            columns = tuple(Output(name, UNKNOWN_TYPE, derived=origins) for name in names)
            relation = Relation(columns, None if names else origins)
        name, relation = node.alias_or_name or body.alias, _renamed(relation, node)
        for pivot in node.args.get("pivots") or ():
            name, relation = pivot.alias or name, _renamed(self._unpivoted(relation, pivot), pivot)
        scope.tables[name.casefold()] = relation
        return relation

    def _unpivoted(self, relation: Relation, pivot: exp.Pivot) -> Relation:
        """`UNPIVOT (x FOR k IN (a, b))` has, in place of a and b, their names in k and their values in x."""
        if not pivot.args.get("unpivot"):
            raise Unresolved("it uses PIVOT")
        if pivot.fields:
            [clause] = pivot.fields
            label, entries = clause.this.name, clause.expressions
            names = [part.name for item in pivot.expressions for part in _members(item)]
        elif into := pivot.args.get("into"):
            label, entries = into.this.name, pivot.expressions
            names = [item.name for item in into.expressions]
        else:
            label, names, entries = "name", ["value"], pivot.expressions
        groups = [_members(entry.unalias()) for entry in entries]
        if any(len(group) != len(names) or not all(_is_name(item) for item in group) for group in groups):
            raise Unresolved("its UNPIVOT does not list plain columns")
        scope = _Scope({}, star=relation)
        values = tuple(
            reduce(_either, (self._value(item, scope, name) for item in stacked))
            for name, stacked in zip(names, zip(*groups, strict=True), strict=True)
        )
        if not pivot.args.get("include_nulls"):
            self.rows |= _refs(values)
        gone = {item.name.casefold() for group in groups for item in group}
        kept = (column for column in relation.columns if column.name.casefold() not in gone)
        return replace(relation, columns=(*kept, Output(label, parse_type("text")), *values))

    def _join(self, join: exp.Join, scope: _Scope) -> None:
        left, right = scope.star, self._from(join.this, scope)
        names = [identifier.name for identifier in join.args.get("using") or ()]
        if join.method == "NATURAL":
            if (left + right).others is not None:
                raise Unresolved("a NATURAL JOIN reads a table whose columns are not known")
            names = [column.name for column in right.columns if left.known(column.name)]
        scope.star = left + right
        self._filters([join.args.get("on"), join.args.get("match_condition")], scope, Relation())
        for name in names:
            left_key, right_key = left.find(name), right.find(name)
            if not left_key or not right_key:
                raise Unresolved(f"one side of USING has no column {name}")
            self.rows |= left_key.refs | right_key.refs
            kept = {"FULL": _either(left_key, right_key), "RIGHT": right_key}.get(join.side, left_key)
            columns = tuple(kept if column is left_key else column for column in left.columns)
            left = replace(left, columns=columns if left.known(name) else (*columns, kept))
            right = replace(
                right, columns=tuple(column for column in right.columns if column is not right_key)
            )
        scope.star = left if join.kind in ("SEMI", "ANTI") else left + right

    def _star(self, node: exp.Expr, scope: _Scope) -> Relation:
        qualifier = node.table if isinstance(node, exp.Column) else ""
        star = node.this if isinstance(node, exp.Column) else node
        relation = scope.table(qualifier) if qualifier else scope.star
        if relation is None or star.args.get("ilike"):
            raise Unresolved(f"it is not known what {node.sql(self._dialect)} stands for")
        changed: dict[str, Output | None] = {}
        for excluded in star.args.get("except_") or ():
            changed[excluded.name.casefold()] = None
            self._value(excluded, scope)
        for change in (*(star.args.get("replace") or ()), *(star.args.get("rename") or ())):
            old = change.this.name if change.arg_key == "rename" else change.alias
            changed[old.casefold()] = self._value(change.this, scope, change.alias)
        columns = [changed.get(column.name.casefold(), column) for column in relation.columns]
        columns += [column for name, column in changed.items() if not relation.known(name)]
        return replace(relation, columns=tuple(filter(None, columns)))

    def _column(self, node: exp.Column, scope: _Scope) -> Output:
        parts = [part.name for part in node.parts]
        for index in reversed(range(len(parts) - 1)):
            if (relation := scope.table(parts[index])) and (found := relation.find(parts[index + 1])):
                return found if index + 2 == len(parts) else Output("", UNKNOWN_TYPE, derived=found.refs)
        name = parts[0]
        candidates: list[Output | None] = []
        for enclosing in scope.chain():
            candidates.append(enclosing.star.known(name) or enclosing.aliases.get(name.casefold()))
            if candidates[-1]:
                break
            if (row := enclosing.tables.get(name.casefold())) and row.others is None and len(parts) == 1:
                return Output("", UNKNOWN_TYPE, derived=row.refs)
            candidates.append(enclosing.star.guess(name))
        if not any(candidates):
            raise Unresolved(f"nothing that it reads has the column {'.'.join(parts)}")
        found = reduce(_either, filter(None, candidates))
        return found if len(parts) == 1 else Output("", UNKNOWN_TYPE, derived=found.refs)

    def _value(self, node: exp.Expr, scope: _Scope, name: str = "") -> Output:
        """What an expression is made from. Its type is worked out only if it has a `name`."""
        while isinstance(node, exp.Paren):
            node = node.this
        if (leaf := self._leaf(node, scope)) is not None:
            return leaf._replace(name=name)
        parts: list[Output] = []

        def typed(inner: exp.Expr) -> exp.Expr:
            if isinstance(inner, exp.Window) and inner.args.get("alias"):
                columns = (column for window in scope.windows for column in window.find_all(exp.Column))
                parts.extend(self._value(column, scope) for column in columns)
            if (leaf := self._leaf(inner, scope)) is None:
                return inner
            parts.append(leaf)
            if isinstance(inner, exp.Exists):
                return exp.true()
            return exp.Cast(this=exp.Null(), to=_sqlglot_type(leaf.type).copy())

        skeleton = node.transform(typed)
        return Output(name, self._type(skeleton) if name else UNKNOWN_TYPE, derived=_refs(parts))

    def _leaf(self, node: exp.Expr, scope: _Scope) -> Output | None:
        if isinstance(node, exp.Columns | exp.PositionalColumn):
            raise Unresolved("it picks columns by pattern or position")
        if isinstance(node, exp.Exists):
            self._query(node.this, scope)
            return Output("", parse_type("boolean"))
        if isinstance(node, exp.Query):
            inner = self._query(node, scope)
            single = len(inner.columns) == 1 and inner.others is None
            return Output("", inner.columns[0].type if single else UNKNOWN_TYPE, derived=inner.refs)
        if isinstance(node, exp.Star | exp.Column) and node.is_star:
            refs = frozenset() if isinstance(node.parent, exp.Count) else self._star(node, scope).refs
            return Output("", UNKNOWN_TYPE, derived=refs)
        if not isinstance(node, exp.Column):
            return None
        column = self._column(node, scope)
        self.named |= column.refs
        return column

    def _type(self, node: exp.Expr) -> DataType:
        try:
            found = annotate_types(node, dialect=self._dialect).type
        except (SqlglotError, AttributeError, TypeError, ValueError):  # it expects columns in some places
            return UNKNOWN_TYPE
        if found is None or found.is_type("unknown", "null"):
            return UNKNOWN_TYPE
        return parse_type(found.sql("postgres"))


@cache
def _sqlglot_type(type_: DataType) -> exp.DataType:
    try:
        return exp.DataType.build(str(replace(type_, unsigned=False)), dialect="postgres")
    except SqlglotError:
        return exp.DataType.build("unknown")


def _members(node: exp.Expr) -> list[exp.Expr]:
    return node.expressions if isinstance(node, exp.Tuple) else [node.unnest()]


def _is_name(node: exp.Expr) -> bool:
    return isinstance(node, exp.Column) and not node.is_star and not node.table


def _refs(columns: Iterable[Output]) -> frozenset[Ref]:
    return frozenset(ref for column in columns for ref in column.refs)


def _either(first: Output, second: Output) -> Output:
    """A column whose value may come from either of two, as in a UNION. It has the first one's name."""
    known = [output.type for output in (first, second) if output.type != UNKNOWN_TYPE] or [UNKNOWN_TYPE]
    return Output(
        first.name, reduce(common_type, known), first.copied | second.copied, first.derived | second.derived
    )


def _stacked(top: Relation, bottom: Relation, names: bool = False) -> Relation:
    """The columns of a union, matched by position or by name."""
    if (top + bottom).others is not None:
        raise Unresolved("a UNION takes * from a table whose columns are not known")
    if names:
        both = (_either(column, bottom.known(column.name) or column) for column in top.columns)
        return Relation((*both, *(column for column in bottom.columns if not top.known(column.name))))
    if len(top.columns) != len(bottom.columns):
        raise Unresolved("the sides of a UNION differ in their number of columns")
    return Relation(tuple(map(_either, top.columns, bottom.columns)))


def _renamed(relation: Relation, node: exp.Expr) -> Relation:
    """The relation under the column names of an alias such as `t(a, b)`."""
    names = node.alias_column_names
    if names and relation.others is not None:
        raise Unresolved("it renames by position the columns of a table that is not known")
    renamed = tuple(column._replace(name=name) for name, column in zip(names, relation.columns, strict=False))
    return replace(relation, columns=renamed + relation.columns[len(renamed) :])
