"""A transaction table gets each transaction once, and never changes it.

    stored                 delivered      added
    7  Ann  10.00          7  Ann  10.00
                           8  Bo    5.00  8  Bo  5.00

A row that gives a stored transaction other values, or other hubs, fails the load or is quarantined.
"""

from collections.abc import Mapping, Sequence

from hopcat_core.base import personal
from hopcat_core.base.errors import LoadError
from hopcat_core.models.kinds.transaction import Transaction
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.apply.working import Working
from hopcat_core.warehouse.deliveries import operations
from hopcat_core.warehouse.kinds.collisions import refuse_collisions
from hopcat_core.warehouse.kinds.new_keys import Arrivals, append_new_keys
from hopcat_core.warehouse.kinds.parents import ParentKey, link_key
from hopcat_core.warehouse.kinds.respelled import refuse_respelled_dependents
from hopcat_core.warehouse.sql import keys
from hopcat_core.warehouse.sql.clauses import aliased, one_per
from hopcat_core.warehouse.sql.keys import Part
from hopcat_core.warehouse.sql.values import Value, as_text


def load(load: Load[Transaction]) -> None:
    table, engine, (mapping,) = load.table, load.engine, load.table.feeds
    feed = load.feed(mapping.source)
    assert feed is not None
    load.state.since |= dict.fromkeys(load.gained, load.load_date)
    if load.state.facts and feed.changes and not feed.count:
        return
    if deletes := operations.deletes(engine, feed):  # a transaction stays when its source archives it
        feed = feed.where(f"NOT ({deletes})")
    parent = link_key(load, table, feed, mapping)
    if not (feed.unique and feed.unique >= set(mapping.dependents)):
        keyless = " OR ".join(f"{feed.value(name).sql} IS NULL" for name in mapping.dependents)
        parent.divert(table, mapping.ends[0], keyless, "NULL_KEY")
    rows = _Rows(load, parent)
    load.check(feed.relation)
    refuse_respelled_dependents(load, mapping, parent)
    if not load.empty:
        rows.compare_with_stored()
    append_new_keys(load, rows.columns, [rows.arrivals()])


class _Rows:
    """The delivered rows. Working names: `k…` for every column but the hash key, `hk`, and `rs`."""

    def __init__(self, load: Load[Transaction], parent: ParentKey) -> None:
        table, feed = load.table, parent.feed
        self.load, self.engine, self.table, self.parent, self.feed = load, load.engine, table, parent, feed
        ends, key = [end.column for end in table.ends], [field.name for field in table.dependents]
        names = [*ends, *key, *(field.name for field in table.attributes)]
        self.columns = Working(load, "k", names)
        self.ends, self.key = (self.columns.only(name in some for name in names) for some in (ends, key))
        self.others = self.columns.only(name not in key for name in names)
        attributes = (feed.value(field.source) for field in table.attributes)
        self.values = self.columns.put([*(part.value for part in parent.parts), *attributes])
        self.values["hk"] = parent.hash
        self.values["rs"] = load.put(table.rules.record_source, feed.record_source(load.engine))

    def _key(self, values: Mapping[str, str]) -> list[str]:
        """What tells transactions apart: their key, after the recipe's trimming and casing."""
        recipe = self.table.rules.recipe
        parts = (Part(Value(values[alias], self.key.type(alias))) for alias in self.key)
        return [
            keys.normal_text(self.engine, recipe, part) if part.value.type.kind == "text" else part.value.sql
            for part in parts
        ]

    def compare_with_stored(self) -> None:
        """Leaves the new transactions, and those that the table has just as they come."""
        load, engine, parent, first = self.load, self.engine, self.parent, next(iter(self.key))
        delivered, known = self._key(self.values), load.name
        if delivered[0] == self.values[first]:
            firsts = f"SELECT {delivered[0]} FROM {parent.rows}"
            known = load.among(self.key.names[first], firsts, self.feed.count)
        stored = self.columns.stored() | {"dated": load.column(self.table.rules.load_date)}
        same_key = " AND ".join(map("{} = {}".format, self._key(self.key.each("o.{}")), delivered))
        parent.joins.append(f"LEFT JOIN (SELECT {aliased(stored)} FROM {known} AS t) AS o ON {same_key}")
        differs = {name: f"NOT ({self._agrees(alias)})" for alias, name in self.others.names.items()}
        corrects = f"(o.{first} IS NOT NULL AND ({' OR '.join(differs.values())}))"
        if self.table.corrections == "quarantine":
            parent.divert(self.table, self.table.feeds[0].ends[0], corrects, "CORRECTION")
        else:
            which = " ".join(f"WHEN {sql} THEN {engine.literal(name)}" for name, sql in differs.items())
            texts = ", ".join(as_text(engine, value) for value in self.key.values("o.{}"))
            if found := engine.first(f"SELECT CASE {which} END, {texts} FROM {parent.rows} AND {corrects}"):
                raise self._refusal(found[0], found[1:])
        if self.table.orphans == "sentinel":  # its hash key changes when a hub gets the key that it lacked
            same_ends = " AND ".join(f"o.{alias} = {self.values[alias]}" for alias in self.ends)
            parent.conditions.append(f"(o.{first} IS NULL OR ({same_ends}))")

    def _agrees(self, alias: str) -> str:
        """A stored row says nothing of a column that came later, or of a key that its hub lacked."""
        engine, table, name = self.engine, self.table, self.others.names[alias]
        column = self.others.only(other == alias for other in self.others)
        agrees = column.same("o.{}", self.values[alias].replace("{", "{{").replace("}", "}}"))
        if since := self.load.state.since.get(self.load.stored(name).name):
            agrees += f" OR (o.{alias} IS NULL AND o.dated < {engine.literal(since)})"
        for end in (end for end in table.ends if end.column == name and table.orphans == "sentinel"):
            unknown = keys.ghost_hub_hash(engine, table.rules.recipe, table.rules.unknown, len(end.hub.key))
            agrees += f" OR o.{alias} = {unknown}"
        return agrees

    def _refusal(self, column: str, key: Sequence[str]) -> LoadError:
        pairs = zip(self.key.names.values(), key, strict=True)
        named = ", ".join(
            f"{name} = {personal.shown(self.engine.literal(text), name)}" for name, text in pairs
        )
        return LoadError(
            f"{self.feed.contract.name} gives the transaction ({named}) another {column} than it was stored "
            "with, and a transaction never changes. Mend the source. Or keep the first values and set such "
            "rows aside, with `corrections: quarantine`. If that field does change, move it to a satellite."
        )

    def arrivals(self) -> Arrivals:
        """One row for each transaction. Two that differ are refused."""
        load, engine, table, recipe = self.load, self.engine, self.table, self.table.rules.recipe
        fields, key = table.feeds[0].dependents, self._key(self.key.each())
        is_unique = self.feed.is_unique(recipe, fields)
        can_collide = keys.can_collide(recipe, self.parent.parts)
        arrivals = Arrivals(self.values, self.parent.rows, self.feed.count, unique=True)
        if is_unique and not can_collide:
            return arrivals
        delivered = f"(SELECT {aliased(self.values)} FROM {self.parent.rows})"
        if not is_unique:
            order = [engine.bytewise("rs"), *self.key.grouping()]
            delivered = one_per([*key, *self.others.grouping()], order, delivered)
        rows, _ = engine.scratch(f"SELECT {', '.join(self.values)} FROM {delivered} AS d")
        if not is_unique:
            texts = dict(zip(fields, (as_text(engine, value) for value in self.key.values()), strict=True))
            advice = "A transaction has one row. If these are different ones, extend its `key`."
            load.refuse_conflicts(rows, key, texts, advice)
        if can_collide:
            names = [*self.ends.names.values(), *self.key.names.values()]
            stored = keys.identity(engine, recipe, [*self.ends.values(), *self.key.values()])
            refuse_collisions(load, table, names, [f"SELECT hk, {stored} AS stored, '' AS parts FROM {rows}"])
        return arrivals._replace(values={name: name for name in self.values}, rows=rows)
