"""The keys whose personal values were erased, and the SQL that finds their rows.

`hopcat_erased` has a row for each: its hub, its hash key, and when and by whom it was erased. Every look at a
source, and every query of a model, gives such a key NULL in its personal fields. So a later load finds the
rows as the erasure left them, and makes no new versions. `hopcat_core/erasure` does the erasing.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

from hopcat_core.base import types
from hopcat_core.base.errors import LoadError, SourceError
from hopcat_core.base.layout import by_name
from hopcat_core.base.names import spelling
from hopcat_core.catalog import Contract
from hopcat_core.catalog.locations import DERIVED
from hopcat_core.lineage import Ref
from hopcat_core.models import ModelSet, Table
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.kinds.link import Link
from hopcat_core.models.vault import Recipe
from hopcat_core.ops.erasures import ErasedKey
from hopcat_core.personal import rereading
from hopcat_core.personal.marks import marks_of, query_of
from hopcat_core.warehouse.deliveries.copies import CopyRows, inbox_name
from hopcat_core.warehouse.deliveries.feed import Feed
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal.inbox import Inbox
from hopcat_core.warehouse.journal.state import States
from hopcat_core.warehouse.options import in_utc
from hopcat_core.warehouse.sql import keys
from hopcat_core.warehouse.sql.values import Value, as_text

if TYPE_CHECKING:
    from hopcat_core.personal.owners import Owner
    from hopcat_core.personal.ways import Found, Way, Ways

ERASED = "hopcat_erased"
PLAIN = Recipe(composed=True)
"""Each key is also kept under this recipe, so that a new vault with another one still knows it."""
Values = Mapping[str, Value]
"""A row's columns by name."""
_TEXTS = ("hub", "hash_key", "plain_key", "erased_by")
_BATCH = 1000


def keep_erased(engine: Engine, erased: Iterable[ErasedKey]) -> None:
    """Add those that the warehouse does not know yet. Call it in a transaction."""
    table, known = engine.table("", ERASED), set[tuple[str, str]]()
    if engine.stored("", ERASED):
        known = {(hub, key) for hub, key in engine.rows(f"SELECT hub, hash_key FROM {table}")}
    else:
        texts = ", ".join(f"{name} {engine.sql_type(types.TEXT)}" for name in _TEXTS)
        engine.quietly(f"CREATE TABLE {table} ({texts}, erased_at {engine.sql_type(types.TIMESTAMP)})")
    rows = [
        ", ".join(map(engine.literal, (*(getattr(key, name) for name in _TEXTS), in_utc(key.erased_at))))
        for key in erased
        if (key.hub, key.hash_key) not in known
    ]
    for start in range(0, len(rows), _BATCH):
        engine.quietly(f"INSERT INTO {table} VALUES ({'), ('.join(rows[start : start + _BATCH])})")


class Blank(NamedTuple):
    """Fields of a source that are NULL in the rows of erased keys."""

    fields: frozenset[str]
    key: tuple[str, ...]
    """The fields that tell such a row."""
    tests: Callable[[Values], list[tuple[str, str]]]
    """For a row: texts, each with a query. The row is erased if one is among the `k` of its query."""


class Finder:
    """Writes the conditions that a row is of an erased key. `erased` gives, for a hub's id, a relation with
    the `hash_key` and `plain_key` of those keys."""

    def __init__(self, engine: Engine, states: States, ways: "Ways", erased: Callable[[str], str]) -> None:
        self.engine, self.states, self.ways, self.marks, self._erased = (
            engine,
            states,
            ways,
            ways.marks,
            erased,
        )

    def condition(self, found: "Found", owner: "Owner", values: Values) -> str:
        """The condition that a row is an erased key's. Empty if the warehouse lacks the tables to tell."""
        tests = self.tests(found, owner, values)
        return " OR ".join(dict.fromkeys(f"{text} IN ({query})" for text, query in tests))

    def tests(self, found: "Found", owner: "Owner", values: Values) -> list[tuple[str, str]]:
        """The parts of that condition; see `Blank.tests`."""
        return [test for way in found.ways for test in self._tests(way, owner, values, found.is_indirect)]

    def hashes(self, hub: str) -> str:
        """A query for the erased hash keys, as text."""
        return f"SELECT hash_key AS k FROM {self._erased(hub)} AS e"

    def by_fields(self, owner: "Owner", values: Values) -> list[tuple[str, str]]:
        """How to tell an erased key by a row's own key fields: pairs of a hash and a query that has it."""
        erased, recipe = self._erased(owner.hub), self.ways.owners.hubs[owner.hub].rules.recipe
        own, plain = (self.hash(owner, values, under) for under in (recipe, PLAIN))
        hashes, plain_keys = self.hashes(owner.hub), f"SELECT plain_key AS k FROM {erased} AS e"
        return (
            [(own, f"{hashes} UNION {plain_keys}")] if own == plain else [(own, hashes), (plain, plain_keys)]
        )

    def hash(self, owner: "Owner", values: Values, recipe: Recipe) -> str:
        engine, feed = self.engine, Feed(self.marks.contracts[owner.source], "", dict(values))
        if self.ways.owners.hubs[owner.hub].rules.recipe.style == "hop":
            feed = feed.padded(engine)
        return as_text(engine, Value(feed.hash(engine, recipe, owner.key), engine.storable(recipe.hash_type)))

    def _tests(self, way: "Way", owner: "Owner", values: Values, is_indirect: bool) -> list[tuple[str, str]]:
        engine, own = self.engine, [_named(values, name) for name in way.columns]
        if way.fields and not is_indirect:
            return self.by_fields(way.fields, dict(zip(way.fields.key.names, own, strict=True)))
        if way.dimension:
            return self._members(way, owner, own[0])
        hashes = self.hashes(owner.hub)
        if is_indirect and not (hashes := " UNION ALL ".join(self._belongings(way.parent, owner))):
            return []
        if way.fields:
            fields = dict(zip(way.fields.key.names, own, strict=True))
            return [(self.hash(way.fields, fields, way.parent.rules.recipe), hashes)]
        if way.form == "hash":
            return [(as_text(engine, own[0]), hashes)]
        assert isinstance(way.parent, Hub)
        if (stored := self.stored(way.parent)) is None:
            return []
        name, columns = stored
        key = keys.identity(engine, Recipe(), [_named(columns, field.name) for field in way.parent.key])
        hash_ = as_text(engine, _named(columns, way.parent.hash_key))
        return [
            (keys.identity(engine, Recipe(), own), f"SELECT {key} FROM {name} WHERE {hash_} IN ({hashes})")
        ]

    def _members(self, way: "Way", owner: "Owner", value: Value) -> list[tuple[str, str]]:
        assert way.dimension
        if (stored := self.stored(way.dimension)) is None:
            return []
        name, columns = stored
        member = as_text(self.engine, _named(columns, way.dimension.surrogate))
        return [
            (as_text(self.engine, value), f"SELECT {member} FROM {name} WHERE {text} IN ({query})")
            for own in self.ways.of_members(way.dimension)
            if own.parent.id == owner.hub
            for text, query in self._tests(own, owner, columns, False)
        ]

    def _belongings(self, parent: Hub | Link, owner: "Owner") -> Iterator[str]:
        """Queries for the parent's hash keys that go with an erased key, such as a customer's orders."""
        for select, tests in self._pairings(parent, owner):
            yield from (f"{select} WHERE {text} IN ({query})" for text, query in tests)

    def count_shared(self, parent: Hub, owner: "Owner") -> int:
        """How many of the parent's keys have gone with an erased key, and with another key too."""
        theirs = " UNION ALL ".join(self._belongings(parent, owner))
        others = " UNION ALL ".join(
            f"{select} WHERE NOT ({' OR '.join(f'{text} IN ({query})' for text, query in tests)})"
            for select, tests in self._pairings(parent, owner)
            if tests
        )
        return self.engine.count(f"(({theirs}) INTERSECT ({others})) AS shared") if theirs else 0

    def _pairings(self, parent: Hub | Link, owner: "Owner") -> Iterator[tuple[str, list[tuple[str, str]]]]:
        """For each table that has both keys: a query for the parent's hash key, and the owner's tests."""
        own_keys = [key for key in self.ways.owners.own_keys(owner.source) if key.hub == parent.id]
        for table in (table for table in self.marks.tables.values() if table.layer == "dv"):
            ways = self.ways.of(table.id)
            theirs = [way for way in ways if way.is_in_role(owner) and (way.hashed or way.fields)]
            ours = [
                way
                for way in ways
                if way.form == "hash" and way.parent.id == parent.id
                if isinstance(parent, Link) or any(map(way.is_in_role, own_keys))
            ]
            if theirs and ours and (stored := self.stored(table)):
                name, columns = stored
                if all(
                    by_name(column, columns.items()) for way in (theirs[0], ours[0]) for column in way.columns
                ):
                    hash_ = as_text(self.engine, _named(columns, ours[0].columns[0]))
                    yield f"SELECT {hash_} FROM {name}", self._tests(theirs[0], owner, columns, False)
        for copy, values in self.copies(self.marks.contracts[owner.source]):
            for key in (key for key in own_keys if values.keys() >= {*key.key.names, *owner.key.names}):
                hash_ = self.hash(key, values, parent.rules.recipe)
                yield f"SELECT {hash_} FROM {copy.name}", self.by_fields(owner, values)

    def stored(self, table: Table) -> tuple[str, Values] | None:
        """A table of this database, under the alias `r`."""
        engine, connection = self.engine, self.marks.groups[0].project.connection(table.target.connection)
        place = table.target.schema or connection.schema, table.physical
        if connection.address != engine.connection.address or (stored := engine.stored(*place)) is None:
            return None
        columns = {
            column.name: Value(engine.quote("r", column.name), column.type)
            for column in stored.layout.columns
        }
        return f"{engine.table(*place)} AS r", columns

    def inboxes(self, contract: Contract) -> Iterator[Inbox]:
        names = (self.engine.table("", inbox_name(models.name, contract.key)) for models in self.marks.groups)
        return filter(None, (self.states.peek(name).inbox for name in names))

    def copies(self, contract: Contract) -> Iterator[tuple[CopyRows, dict[str, Value]]]:
        """A source's copies here, of all groups, each with its columns under their fields' names."""
        engine = self.engine
        for inbox in self.inboxes(contract):
            for kept in (kept for kept in inbox.copies if engine.stored("", kept.table)):
                copy = CopyRows(kept, engine.table("", kept.table))
                names = {column: field.name for column, field in copy.fields.items()}
                names |= {
                    column: own.name for own in contract.layout.columns if (column := copy.column_for(own))
                }
                yield copy, {name: Value(column, copy.fields[column].type) for column, name in names.items()}


def _named(values: Values, name: str) -> Value:
    value = by_name(name, values.items())
    assert value is not None, name
    return value


class Erased:
    """What one group's loads into one warehouse need of its erasures. Without any, it works out nothing."""

    def __init__(self, engine: Engine, states: States, models: ModelSet) -> None:
        self._engine, self._states, self._models = engine, states, models

    def restore(self, recorded: Sequence[ErasedKey]) -> None:
        """Give a warehouse that was built anew the erasures that history has."""
        if recorded:
            with self._engine.transaction():
                keep_erased(self._engine, recorded)
            vars(self).pop("_hubs", None)

    @cached_property
    def _hubs(self) -> set[str]:
        """The ids of those that have erased keys."""
        engine, models = self._engine, self._models
        marked = any(contract.personal or contract.kind in DERIVED for contract in models.sources.values())
        if not (marked or len(models.project.config.groups) > 1) or engine.stored("", ERASED) is None:
            return set()
        return {hub for (hub,) in engine.rows(f"SELECT DISTINCT hub FROM {engine.table('', ERASED)}")}

    @property
    def exist(self) -> bool:
        return bool(self._hubs)

    @cached_property
    def _finder(self) -> Finder:
        from hopcat_core.personal.owners import Owners
        from hopcat_core.personal.ways import Ways

        engine = self._engine

        def erased(hub: str) -> str:
            return f"(SELECT * FROM {engine.table('', ERASED)} WHERE hub = {engine.literal(hub)})"

        return Finder(engine, self._states, Ways(Owners(marks_of(self._models))), erased)

    def _owners(self, origins: Sequence[Ref]) -> "list[Owner]":
        owners = self._finder.ways.owners
        return [owner for hub in sorted(self._hubs) for owner in owners.of_column(origins, hub)]

    def in_source(self, contract: Contract) -> list[Blank]:
        fields: dict[Owner, set[str]] = {}
        for name, origins in self._finder.ways.erasable(contract.key, None).items() if self._hubs else ():
            for owner in (owner for owner in self._owners(origins) if owner.source == contract.key):
                fields.setdefault(owner, set()).add(name)
        blanks = [
            Blank(frozenset(names), owner.key.names, partial(self._finder.by_fields, owner))
            for owner, names in fields.items()
        ]
        for hub in sorted(self._hubs):
            for column, owner, found in rereading.of_source(self._finder.ways, contract.key, hub):
                if found.is_exact:
                    key = tuple(dict.fromkeys(name for way in found.ways for name in way.columns))
                    blanks.append(Blank(frozenset([column]), key, partial(self._finder.tests, found, owner)))
        return blanks

    def refuse_fields(self, contract: Contract, names: Collection[str]) -> None:
        """Raises if reading these fields of a source would bring erased values back."""
        for hub in sorted(self._hubs):
            untold = rereading.untold(rereading.of_source(self._finder.ways, contract.key, hub))
            if read := [name for name in untold if name in names]:
                raise SourceError(
                    f"{contract.name} would bring erased values back to {', '.join(read)}, since nothing in "
                    f"its rows tells the erased keys of {self._hub_name(hub)}. Select that key too."
                )

    def refuse_query(self, table: Table) -> None:
        """Raises if a table's query would bring erased values back."""
        for hub in sorted(self._hubs):
            if untold := rereading.untold(rereading.of_table(self._finder.ways, table, hub)):
                raise LoadError(
                    f"Its query would bring erased values back to {', '.join(untold)}, since it names a "
                    f"source's own table, and nothing in its rows tells the erased keys of "
                    f"{self._hub_name(hub)}. Select that key too, or read the source with `source()`."
                )

    def _hub_name(self, id_: str) -> str:
        return self._finder.ways.owners.hubs[id_].name

    def _conditions(self, node: str, table: Table, values: Values, *, indirect: bool) -> dict[str, str]:
        """By personal column, the condition that a row's value was erased, where that can be told exactly."""
        finder, present, conditions = self._finder, set(map(str.casefold, values)), {}
        for name, origins in finder.ways.erasable(node, table).items():
            ways = ((finder.ways.find(node, table, owner, present), owner) for owner in self._owners(origins))
            usable = (pair for pair in ways if pair[0].is_exact and (indirect or not pair[0].is_indirect))
            tests = dict.fromkeys(filter(None, (finder.condition(*pair, values) for pair in usable)))
            if tests and (own := spelling(name, values)):
                conditions[own] = " OR ".join(tests)
        return conditions

    def in_query(self, table: Table, values: Values) -> dict[str, str]:
        """By personal column, the condition that a row of a table's query is an erased key's.

        The query may make a value out of NULL, or read a source by itself.
        """
        if not self._hubs or table.id not in self._finder.marks.tables:
            return {}
        stored = self._engine.stored(table.target.schema, table.physical)
        if stored and stored.view:
            return {}
        indirect = self._finder.marks.reads_source_itself(table)  # else its inputs have NULL there already
        return self._conditions(query_of(table), table, values, indirect=indirect)

    def in_table(self, table: Table, values: Values) -> dict[str, str]:
        """By personal column, the condition that a table's stored row is an erased key's."""
        return self._conditions(table.id, table, values, indirect=True) if self._hubs else {}

    def by_value(self, table: Table, values: Values) -> list[str]:
        """The table's personal columns in which only values, and no key, told an erasure what to take."""
        if not self._hubs or table.id not in self._finder.marks.tables:
            return []
        exact, erasable = self.in_table(table, values), self._finder.ways.erasable(table.id, table)
        names = (spelling(name, values) for name, origins in erasable.items() if self._owners(origins))
        return [name for name in names if name and name not in exact]

    def count_in_table(self, table: Table, column: str) -> int:
        """How many of a column's NULLs are in rows of erased keys."""
        engine, place = self._engine, (table.target.schema, table.physical)
        stored = engine.stored(*place)
        values = (
            {own.name: Value(engine.quote(own.name), own.type) for own in stored.layout.columns}
            if stored
            else {}
        )
        condition = by_name(column, self.in_table(table, values).items())
        rows = f"{engine.table(*place)} WHERE {engine.quote(column)} IS NULL AND ({condition})"
        return engine.count(rows) if condition else 0

    def count_in_feed(self, feed: Feed, field: str) -> int:
        """How many of a feed's rows are an erased key's and have NULL in this field."""
        blanks = (blank for blank in self.in_source(feed.contract) if field in blank.fields)
        tests = (
            test
            for blank in blanks
            if feed.values.keys() >= set(blank.key)
            for test in blank.tests(feed.values)
        )
        condition = " OR ".join(f"{text} IN ({query})" for text, query in tests)
        rows = f"{feed.relation} WHERE {feed.value(field).sql} IS NULL AND ({condition})"
        return self._engine.count(rows) if condition else 0
