"""Sets the personal columns of some keys' rows to NULL, in every place of one warehouse.

Each row is changed by what it holds itself, and in the same way wherever it is kept. So a table and its rows
in the journal still match, and an undo works as before.

Where lineage cannot tell a key's rows, values do: one that only those keys had is erased wherever it stands.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from hopcat_core.base import types
from hopcat_core.base.layout import Column
from hopcat_core.base.names import spelling
from hopcat_core.base.personal import HIDDEN
from hopcat_core.erasure.places import JSON_COLUMN, Place
from hopcat_core.lineage import Ref
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.personal.owners import Owner
from hopcat_core.personal.ways import Way
from hopcat_core.sources import Rows
from hopcat_core.warehouse.deliveries.erased import Finder
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.sql.values import Value, as_text

_ERASED_REASON = "a personal field held a bad value, which was erased"
_SHORTEST_PART = 4
"""A shorter text is part of other people's values by chance."""


class Seen(NamedTuple):
    """A value of a personal field, as text."""

    field: Ref
    text: str


class Target(NamedTuple):
    """One personal column of a place."""

    place: Place
    column: str
    fields: list[Ref]
    """Those of its origins that are the hub's."""
    rows: str
    """The condition that a row has one of the keys; empty if no column tells."""
    is_exact: bool
    """Whether the value in such a row is certain to be that key's."""
    is_copy: bool
    """Whether it holds its fields' values as they are."""
    keyless: str = ""
    """Where hopcat keeps rows as they came: the condition that a row's key is missing or unreadable."""
    belongings: tuple[tuple[Hub, Owner], ...] = ()
    """The hubs that its rows are found through, such as a buyer's orders."""

    @property
    def value(self) -> Value:
        return self.place.values[self.column]


def staged_texts(engine: Engine, names: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Rows of text as a relation. They go in as data, since a server may log its statements."""
    import pyarrow as pa

    arrays = [pa.array([row[place] for row in rows], pa.string()) for place in range(len(names))]
    batches = iter([pa.RecordBatch.from_arrays(arrays, list(names))] if rows else [])
    columns = tuple(Column(name, types.TEXT) for name in names)
    return engine.ingest(Rows(columns, batches), [(name, types.TEXT) for name in names])[0]


class Blanking:
    def __init__(self, finder: Finder, hub: Hub, places: Iterable[Place]) -> None:
        self.finder, self.engine, self.hub = finder, finder.engine, hub
        self._copies = {
            field: set(finder.marks.reached([field], copies_only=True)) for field in finder.ways.owners.fields
        }
        found = (self._target(place, name) for place in places for name in place.personal)
        self.targets = [target for target in found if target.fields]

    def _target(self, place: Place, name: str) -> Target:
        finder, ways = self.finder, self.finder.ways
        origins = place.personal[name]
        fields = [field for field in origins if ways.owners.of_column([field], self.hub.id)]
        owners = ways.owners.of_column(origins, self.hub.id)
        if not place.node:
            return self._of_stray(place, name, fields)
        present = set(map(str.casefold, place.values))
        found = [(ways.find(place.node, place.table, owner, present), owner) for owner in owners]
        conditions = [finder.condition(*pair, place.values) for pair in found]
        is_exact = all(conditions) and all(ways_found.is_exact for ways_found, _ in found)
        is_modelled = name in finder.marks.origins(place.node)
        is_copy = not is_modelled or any(Ref(place.node, name) in self._copies[field] for field in fields)
        rows = " OR ".join(dict.fromkeys(filter(None, conditions)))
        belongings = (
            (way.parent, owner)
            for own, owner in found
            for way in own.ways
            if own.is_indirect and isinstance(way.parent, Hub)
        )
        keyless = self._keyless(place, [way for own, _ in found for way in own.ways]) if is_exact else ""
        return Target(place, name, fields, rows, is_exact, is_copy, keyless, tuple(belongings))

    def _keyless(self, place: Place, ways: Sequence[Way]) -> str:
        if place.table and not place.rows:
            return ""
        engine, tests = self.engine, list[str]()
        for name in dict.fromkeys(column for way in ways for column in way.columns):
            text = as_text(engine, place.values[spelling(name, place.values) or name])
            tests.append(f"coalesce(trim({text}), '') = ''")
            if place.reason:
                tests.append(f"strpos(coalesce({place.reason}, ''), {engine.literal(f'{name} holds ')}) > 0")
        return " OR ".join(tests)

    def _of_stray(self, place: Place, name: str, fields: list[Ref]) -> Target:
        """What to blank in a column of a stray table.

        Its rows are told by the name of the hub's hash key, and its columns by the names of personal ones.
        """
        hash_ = place.values.get(self.hub.hash_key)
        rows = f"{as_text(self.engine, hash_)} IN ({self.finder.hashes(self.hub.id)})" if hash_ else ""
        named = [field for field in fields if any(ref.column == name for ref in self._copies[field])]
        return Target(place, name, named or fields, rows, bool(rows and named), True)

    # The values

    def _where(self, place: Place, condition: str) -> str:
        return f"{place.name} WHERE {place.rows or self.engine.true} AND ({condition})"

    def _exact(self) -> Iterator[tuple[Place, str, list[Target]]]:
        groups: dict[tuple[int, str], list[Target]] = {}
        for target in (target for target in self.targets if target.is_exact):
            groups.setdefault((id(target.place), target.rows), []).append(target)
        return ((own[0].place, rows, own) for (_, rows), own in groups.items())

    def values(self) -> Counter[Seen]:
        """The personal values in the keys' rows, each with how often it occurs there."""
        found = Counter[Seen]()
        for place, rows, targets in self._exact():
            texts = ", ".join(as_text(self.engine, target.value) for target in targets)
            for row in self.engine.rows(f"SELECT {texts} FROM {self._where(place, rows)}"):
                pairs = zip(targets, row, strict=True)
                found.update(Seen(field, text) for target, text in pairs if text for field in target.fields)
        return found

    def occurrences(self, values: Iterable[Seen]) -> Counter[Seen]:
        """How often any row has each of these, in the columns that `values` looks at."""
        engine, found = self.engine, Counter[Seen]()
        known = staged_texts(engine, ["v"], sorted({(seen.text,) for seen in values}))
        for target in (target for target in self.targets if target.is_exact):
            text = as_text(engine, target.value)
            keyed = f" AND (NOT ({target.keyless}) OR {target.rows})" if target.keyless else ""
            rows = self._where(target.place, f"{text} IN (SELECT v FROM {known} AS k){keyed}")
            for value, count in engine.rows(
                f"SELECT v, count(*) FROM (SELECT {text} AS v FROM {rows}) AS r GROUP BY v"
            ):
                found.update({Seen(field, value): count for field in target.fields})
        return found

    # Erasing

    def prepare(self, values: Mapping[Seen, bool]) -> None:
        """`values` are all that the keys have, each with whether only they have it."""
        rows = [(str(seen.field), seen.text, "y" if is_own else "n") for seen, is_own in values.items()]
        self._values = staged_texts(self.engine, ["field", "v", "is_own"], rows)

    def _has_value(self, target: Target, *, own: bool) -> str:
        """The condition that the column has one of the keys' values; with `own`, one that only they have."""
        engine, text = self.engine, as_text(self.engine, target.value)
        fields = ", ".join(engine.literal(str(field)) for field in target.fields)
        values = f"SELECT v FROM {self._values} AS k WHERE field IN ({fields})" + (
            " AND is_own = 'y'" if own else ""
        )
        if target.is_copy:
            return f"{text} IN ({values})"
        if target.value.type.kind != "text":
            return engine.false
        texts = f"SELECT DISTINCT {text} AS whole FROM {self._where(target.place, engine.true)}"
        holding, _ = engine.scratch(
            f"""SELECT DISTINCT whole FROM ({texts}) AS w JOIN ({values}) AS p
            ON length(p.v) >= {_SHORTEST_PART} AND strpos(lower(w.whole), lower(p.v)) > 0"""
        )
        return f"{text} IN (SELECT whole FROM {holding})"

    def _condition(self, target: Target) -> str:
        table = target.place.table
        if target.is_exact and target.place.node and not (table and table.queries and target.is_copy):
            if not target.keyless:
                return target.rows
            return f"{target.rows} OR ({target.keyless}) AND {self._has_value(target, own=True)}"
        tests = [self._has_value(target, own=True)]
        if target.is_exact:
            tests.append(target.rows)
        elif target.rows:
            tests.append(f"({target.rows}) AND {self._has_value(target, own=False)}")
        return " OR ".join(tests)

    def keyless_places(self) -> Iterator[str]:
        """The labels of the places where a row without a readable key has one of the keys' values."""
        for target in (target for target in self.targets if target.keyless):
            condition = f"({target.keyless}) AND NOT coalesce({target.rows}, {self.engine.false})"
            rows = self._where(target.place, f"{condition} AND {self._has_value(target, own=False)}")
            if self.engine.first(f"SELECT 1 FROM {rows}"):
                yield target.place.label

    def _changes(self) -> Iterator[tuple[Place, dict[str, str], str]]:
        """Each UPDATE: the place, its assignments and its condition."""
        engine, by_rows = self.engine, dict[tuple[int, str], list[Target]]()
        for target, condition in [(target, self._condition(target)) for target in self.targets]:
            place, value = target.place, target.value.sql
            if place.reason and target.rows:
                quoted, hidden = (engine.literal(f"{target.column} holds {rest}") for rest in ("", HIDDEN))
                quotes = f"strpos({place.reason}, {quoted}) > 0 AND strpos({place.reason}, {hidden}) = 0"
                yield place, {place.reason: engine.literal(_ERASED_REASON)}, f"({target.rows}) AND {quotes}"
            if not place.rows:
                by_rows.setdefault((id(place), condition), []).append(target)
                continue
            filled, empty = (
                self._member(target.column, sql) for sql in (value, engine.cast("NULL", types.TEXT))
            )
            changed = f"replace({JSON_COLUMN}, {filled}, {empty})"
            yield place, {JSON_COLUMN: changed}, f"({condition}) AND {value} IS NOT NULL"
        for (_, condition), targets in by_rows.items():
            columns = [target.value.sql for target in targets]
            filled = " OR ".join(f"{column} IS NOT NULL" for column in columns)
            yield targets[0].place, dict.fromkeys(columns, "NULL"), f"({condition}) AND ({filled})"

    def _member(self, name: str, value: str) -> str:
        """SQL for `"name":"value"`, as this engine writes it."""
        whole = self.engine.json_object([(name, value)])
        return f"substr({whole}, 2, length({whole}) - 2)"

    def run(self, *, write: bool) -> Counter[str]:
        """Call it in a transaction. Returns how many rows had such values, by the label of their place."""
        engine, changes = self.engine, list(self._changes())
        conditions: dict[tuple[str, str], list[str]] = {}
        for place, _, condition in changes:
            conditions.setdefault((place.name, place.label), []).append(
                f"{place.rows or engine.true} AND {condition}"
            )
        counts = {
            key: engine.count(f"{key[0]} WHERE {' OR '.join(dict.fromkeys(own))}")
            for key, own in conditions.items()
        }
        for place, assignments, condition in changes if write else ():
            if counts[place.name, place.label]:
                assigned = ", ".join(f"{column} = {value}" for column, value in assignments.items())
                engine.quietly(
                    f"UPDATE {place.name} SET {assigned} WHERE {place.rows or engine.true} AND {condition}"
                )
        found = Counter[str]()
        for (_, label), count in counts.items():
            found[label] += count
        return +found
