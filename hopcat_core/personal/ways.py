"""Says by which columns the rows of a key are found in a table, from lineage alone.

    sat_customer   customer_hk     the hub's hash key
    dim_customer   customer_id     a copy of the hub's key, or of a source's
    fct_sales      customer_key    a member of a dimension that has such a column
    sat_order      order_hk        an order whose buyer has the key

Lineage does not know which side of a join a column is from. Where a query meets one hub in two roles, such as
an employee and her manager, or a window brings in another key's value, a way is therefore not exact, and
values are compared as well.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from typing import TYPE_CHECKING, Literal, NamedTuple

from hopcat_core.lineage import ROWS, Ref
from hopcat_core.models import Table, sqltext
from hopcat_core.models.kinds.dimension import Dimension
from hopcat_core.models.kinds.fact import Fact
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.kinds.link import Link
from hopcat_core.personal.owners import Owner, Owners

if TYPE_CHECKING:
    from sqlglot import exp

Form = Literal["hash", "key", "fields", "member"]


class _Meaning(NamedTuple):
    """What a column's values are copies of."""

    form: Form
    of: str
    """The id of a hub, link or dimension, or a contract's key."""
    part: str = ""
    """The hub's key column, or the contract's field."""
    hashed: frozenset[Ref] = frozenset()
    """For the hash key in a child: the fields that it is made from, which tell its role."""


@dataclass(frozen=True)
class Way:
    """Columns that hold the key of a hub or link."""

    form: Form
    parent: Hub | Link
    columns: tuple[str, ...]
    fields: Owner | None = None
    """For `fields`: the source's key that they are copies of."""
    dimension: Dimension | None = None
    """For `member`."""
    hashed: frozenset[Ref] = frozenset()

    def is_in_role(self, owner: Owner) -> bool:
        if self.parent.id != owner.hub or self.form == "member":
            return False
        if self.fields:
            return self.fields == owner
        return not self.hashed or self.hashed >= {Ref(owner.source, name) for name in owner.key.names}


class Found(NamedTuple):
    """A row is the key's if any of the ways says so."""

    ways: list[Way]
    is_exact: bool
    is_indirect: bool = False
    """The ways hold the keys of things that belong to the key, such as its orders."""


class Ways:
    def __init__(self, owners: Owners) -> None:
        self.owners, self.marks = owners, owners.marks
        links = {table.id: table for table in self.marks.tables.values() if isinstance(table, Link)}
        self._parents: dict[str, Hub | Link] = {**links, **owners.hubs}
        self.of = cache(self._of)

    # What columns mean

    def _seeds(self) -> Iterator[tuple[Ref, _Meaning]]:
        for source, owners in list(self.owners.references.items()):
            for name in {name for owner in owners for name in owner.key.names}:
                yield Ref(source, name), _Meaning("fields", source, name)
        for parent in self._parents.values():
            yield Ref(parent.id, parent.hash_key), _Meaning("hash", parent.id)
            for field in parent.key if isinstance(parent, Hub) else ():
                yield Ref(parent.id, field.name), _Meaning("key", parent.id, field.name)
        for table in self.marks.tables.values():
            for column, parent in table.references:
                edges = self.marks.lineage_of(table).inputs_of(table, column)
                hashed = frozenset(edge.source for edge in edges if edge.how == "hash")
                yield Ref(table.id, column), _Meaning("hash", parent.id, hashed=hashed)
            if isinstance(table, Dimension) and table.surrogate:
                yield Ref(table.id, table.surrogate), _Meaning("member", table.id)

    @cached_property
    def _meanings(self) -> dict[str, dict[str, set[_Meaning]]]:
        """Which key each column holds a copy of, by node and column."""
        seeds = dict(self._seeds())
        found: dict[str, dict[str, set[_Meaning]]] = defaultdict(lambda: defaultdict(set))
        for seed, meaning in seeds.items():
            for ref in self.marks.reached([seed], copies_only=True, short_of=seeds):
                found[ref.node][ref.column].add(meaning)
        return found

    def _of(self, node: str) -> list[Way]:
        holders: dict[_Meaning, list[str]] = defaultdict(list)
        for column, meanings in self._meanings.get(node, {}).items():
            for meaning in meanings:
                holders[meaning].append(column)
        ways = []
        for meaning, columns in holders.items():
            if meaning.form == "hash" and (parent := self._parents.get(meaning.of)):
                ways += [Way("hash", parent, (column,), hashed=meaning.hashed) for column in columns]
            elif meaning.form == "member" and meaning.of != node:
                dimension = self.marks.tables[meaning.of]
                assert isinstance(dimension, Dimension)
                for parent in dict.fromkeys(way.parent for way in self.of_members(dimension)):
                    ways += [Way("member", parent, (column,), dimension=dimension) for column in columns]
        for hub in self.owners.hubs.values():
            parts = (holders.get(_Meaning("key", hub.id, field.name), ()) for field in hub.key)
            ways += [Way("key", hub, columns) for columns in product(*parts) if columns]
        for source in dict.fromkeys(meaning.of for meaning in holders if meaning.form == "fields"):
            for owner in self.owners.references[source]:
                parts = (holders.get(_Meaning("fields", source, name), ()) for name in owner.key.names)
                ways += [Way("fields", self._parents[owner.hub], choice, owner) for choice in product(*parts)]
        return ways

    def of_members(self, dimension: Dimension) -> list[Way]:
        """The ways that a dimension's natural key holds."""
        return [way for way in self.of(dimension.id) if set(way.columns) <= set(dimension.key)]

    # What can be erased

    def erasable(self, node: str, table: Table | None) -> dict[str, list[Ref]]:
        """The node's personal columns, with their origins, less the keys. `table` is None for a source."""
        keys = {ROWS, *self._meanings.get(node, ())}
        if table:
            modelled = self.marks.modelled(table)
            keys |= {*table.primary_key, *(table.grain if isinstance(table, Fact) else ())}
            if node == table.id:
                keys |= {column.name for column in modelled if column.role not in ("attribute", "measure")}
            else:
                needed = (
                    column
                    for column in modelled
                    if column.role == "key" or (column.role == "technical" and column.inputs)
                )
                keys |= {input_.column for column in needed for input_ in column.inputs}
                keys |= {input_.column for input_ in table.row_inputs}
        erasable = {
            name: [ref for ref in origins if not self.owners.stays(ref)]
            for name, origins in self.marks.origins(node).items()
            if name not in keys and not (table is None and self.owners.stays(Ref(node, name)))
        }
        return {name: origins for name, origins in erasable.items() if origins}

    # Finding a key's rows

    def find(self, node: str, table: Table | None, owner: Owner, present: Collection[str]) -> Found:
        """The best ways among the columns that are `present`, by their names in lower case."""
        ways = [way for way in self.of(node) if all(column.casefold() in present for column in way.columns)]
        own_keys = [own for own in self.owners.own_keys(owner.source) if own != owner]
        links = {link.id for link in self.links_with(owner)}
        choices = (
            ([way for way in ways if way.is_in_role(owner)], False),
            ([way for way in ways if way.parent.id in links or any(map(way.is_in_role, own_keys))], True),
        )
        for some, is_indirect in choices:
            if exact := [way for way in some if self._is_exact(node, table, way, in_role=True)]:
                return Found(exact, True, is_indirect)
        of_hub = [way for way in ways if way.parent.id == owner.hub]
        is_made = table is not None and bool(table.queries)
        exact = [way for way in of_hub if is_made and self._is_exact(node, table, way, in_role=False)]
        return Found(exact, True) if exact else Found(of_hub, False)

    def links_with(self, owner: Owner) -> Iterator[Link]:
        """The links that the owner's source feeds with that key."""
        for link in (parent for parent in self._parents.values() if isinstance(parent, Link)):
            for way in self.of(link.id):
                if way.form == "hash" and way.hashed and way.is_in_role(owner):
                    yield link

    def _is_exact(self, node: str, table: Table | None, way: Way, *, in_role: bool) -> bool:
        meanings = [self._meanings[node][column] for column in way.columns]
        if any(len({(meaning.of, meaning.part) for meaning in own}) > 1 for own in meanings):
            return False  # a union of two systems' or two hubs' keys
        if table is None or not table.queries:
            return True
        if isinstance(table, Fact) and node == table.id and way.form == "member":
            roles = sum(other.form == "member" and other.parent is way.parent for other in self.of(node))
            if roles > 1:
                return False
        has_roles, has_join = self._roles_and_joins(table, way.parent)
        return not has_roles or (in_role and not has_join)

    def _roles_and_joins(self, table: Table, parent: Hub | Link) -> tuple[bool, bool]:
        """Whether the table's query, or one beneath it, meets the parent in two roles; and if one joins."""
        times = self._times_read(table)
        if self._crosses_keys(table, parent):
            return True, True
        has_roles, has_join = False, times.total() > 1
        for node in self.marks.read_by(table):
            other, roles = self.marks.tables.get(node.id), self._roles(node.id, parent)
            twice = times[(other.physical if other else node.name).casefold()] > 1
            if other and other.queries and other is not table:
                beneath = self._roles_and_joins(other, parent)
                has_roles, has_join = has_roles or beneath[0], has_join or beneath[1]
            has_roles |= roles > 1 or (twice and roles > 0)
        return has_roles, has_join

    def _crosses_keys(self, table: Table, parent: Hub | Link) -> bool:
        """Whether a window function may give a row the personal value of another of the parent's keys."""
        from sqlglot import exp

        def names(parts: Iterable[exp.Expression]) -> set[str]:
            return {column.name.casefold() for part in parts for column in part.find_all(exp.Column)}

        tree = self._tree(table)
        if tree is None or not (windows := list(tree.find_all(exp.Window))):
            return False
        read = [node.id for node in self.marks.read_by(table)]
        suspects = {name.casefold() for node in read for name in self.marks.columns(node)}
        suspects |= {alias.alias.casefold() for alias in tree.find_all(exp.Alias)}
        ways = (way for node in read for way in self.of(node) if way.parent.id == parent.id)
        keys = [set(map(str.casefold, way.columns)) for way in ways]
        return any(
            names([window.this]) & suspects
            and not any(key <= names(window.args.get("partition_by") or ()) for key in keys)
            for window in windows
        )

    def _tree(self, table: Table) -> "exp.Query | None":
        [query] = table.queries
        return sqltext.parse(query.sql, self.marks.group_of[table.id].dialect(table, query))

    def _roles(self, node: str, parent: Hub | Link) -> int:
        """How many keys of the parent one row has. A key beside its own hash key counts once."""
        ways = [way for way in self.of(node) if way.parent.id == parent.id]
        hashes = [way for way in ways if way.hashed]
        further = (
            way
            for way in ways
            if not (way.fields and any(hashed.is_in_role(way.fields) for hashed in hashes))
        )
        forms = Counter(form for form, _ in {(way.form, way.columns) for way in further})
        return max(forms["hash"], forms["key"], forms["member"]) + forms["fields"]

    def _times_read(self, table: Table) -> Counter[str]:
        """By name, how often the query reads a table or CTE for its rows, and not only to filter them."""
        from sqlglot import exp

        [query] = table.queries
        if (tree := self._tree(table)) is None:
            return Counter(unknown=2)
        contracts = self.marks.group_of[table.id].contracts
        names = {alias.casefold(): contracts[name].name.casefold() for alias, name in query.sources}
        read = [
            node.name.casefold() for node in tree.find_all(exp.Table) if not node.find_ancestor(exp.Where)
        ]
        ctes = {cte.alias.casefold() for cte in tree.find_all(exp.CTE)}
        times = Counter(names.get(name, name) for name in read if name not in ctes)
        return times + times if any(read.count(name) > 1 for name in ctes) else times
