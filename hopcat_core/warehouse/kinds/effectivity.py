"""An effectivity satellite gets a row whenever a key of the driving hub has another partner, or none.

    stored                      snapshot        afterwards
    1  A  (day 1 to day 2)      1  A            1  A     (day 1 to day 2)
    1  B  (from day 2)                          1  B     (day 2 to day 3)
    2  A  (from day 1)                          1  A     (from day 3)
                                                2  A     (day 1 to day 3)
                                                2  NULL  (from day 3)

Here each delivered row, and each deletion, becomes a state of its key. `satellite.py` does the rest.
"""

from collections.abc import Sequence

from hopcat_core.base import types
from hopcat_core.base.errors import LoadError
from hopcat_core.models.kinds.effectivity import Effectivity
from hopcat_core.models.vault import KeyFields
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.deliveries.feed import Feed
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.kinds import satellite
from hopcat_core.warehouse.kinds.parents import ParentKey
from hopcat_core.warehouse.kinds.payload import Payload
from hopcat_core.warehouse.sql import keys
from hopcat_core.warehouse.sql.clauses import aliased, layered, one_per, over, union, up_to
from hopcat_core.warehouse.sql.values import Value


def load(load: Load[Effectivity]) -> None:
    states = _States(load)
    feed, changes = states.feed, states.feed.changes
    if feed.unknown:
        raise LoadError(f"The delivery of {feed.contract.name} lacks the field {min(feed.unknown)}.")
    if feed.is_idle or (changes and not (feed.count or changes.gone_count)):
        return
    batch = satellite.batch_of(states)
    if feed.contract.is_snapshot:
        states.take_snapshot(batch)
    else:
        satellite.take_in(states, batch)


def has_key(engine: Engine, table: Effectivity, feed: Feed, key: KeyFields) -> str:
    """The condition that the link does not take a row's key for NULL."""
    needed = [feed.hash(engine, table.rules.recipe, key)]
    if table.link.orphans != "pass":
        needed += (feed.value(name).sql for name in key.names)
    return f"({' AND '.join(f'{value} IS NOT NULL' for value in needed)})"


def relationship(engine: Engine, table: Effectivity, feed: Feed, condition: str = "") -> list[Value]:
    """A row's value for each attribute. All are NULL if it has no partner, or fails the condition."""
    recipe, ends = table.rules.recipe, {}
    for end, key in zip(table.link.ends, table.mapping.ends, strict=True):
        unknown = keys.ghost_hub_hash(engine, recipe, table.rules.unknown, len(end.hub.key))
        own = feed.hash(engine, recipe, key)
        ends[end.column] = f"CASE WHEN {has_key(engine, table, feed, key)} THEN {own} ELSE {unknown} END"
    parts = [keys.hash_part(engine, recipe, sql) for sql in ends.values()]
    link_hash = keys.hash_key(engine, recipe, [*parts, *map(feed.part, table.mapping.dependents)])
    holds = f"({' OR '.join(has_key(engine, table, feed, key) for _, key in table.partners)})"
    if condition:
        holds += f" AND {condition}"
    hashes = (link_hash, *(ends[end.column] for end, _ in table.partners))
    return [keys.hash_part(engine, recipe, f"CASE WHEN {holds} THEN {sql} END").value for sql in hashes]


class _States(Payload):
    """`a0` is the link's hash key. In a feed of operations, `ends` is the one that a deletion names."""

    table: Effectivity

    def __init__(self, load: Load[Effectivity]) -> None:
        super().__init__(load)
        if self.feed.deletes:
            self._refuse_unclear_deletions()
            self.values["ends"] = relationship(self.engine, self.table, self.feed, self.feed.deletes)[0].sql

    def parent_key(self) -> ParentKey:
        """A row without a driving key is left out. The link has dealt with it, and with orphans."""
        table, engine, key = self.table, self.engine, ParentKey(self.load, self.feed, "pass")
        key.hash = self.feed.hash(engine, self.rules.recipe, table.driving_hub_key)
        key.conditions.append(has_key(engine, table, self.feed, table.driving_hub_key))
        return key

    def attribute_values(self) -> list[Value]:
        deletes = self.feed.deletes
        return relationship(self.engine, self.table, self.feed, f"NOT ({deletes})" if deletes else "")

    @property
    def conflict_advice(self) -> str:
        table = self.table
        return (
            f"A key of {table.parent.name} drives {table.link.name}, so it has one partner at a time. If "
            "these follow each other, name the fields that order them: `effectivity: {order_by: [field]}` in "
            "the link. If it can have several at once, take out `driving_hub`, and give the link a satellite "
            "with `track_status`."
        )

    # Snapshots

    def take_snapshot(self, batch: str) -> None:
        """A snapshot says what holds now. Of several rows for one key, the last counts."""
        load, grain = self.load, self.grain
        columns = ", ".join((*grain, *self.attributes, *self.source))
        if self.order and not self.is_one_row_a_key:
            ordered = f"(SELECT {columns}, {', '.join(self.order)} FROM {batch} AS b)"
            latest_first = (f"{alias} DESC NULLS LAST" for alias in self.order)
            batch = one_per(grain.grouping(), latest_first, ordered)
        selects = [f"SELECT {columns} FROM {batch} AS b"]
        if not load.empty:
            no_partner = {alias: load.null(name) for alias, name in self.attributes.names.items()}
            ended = grain.each("k.{}") | no_partner
            selects.append(f"SELECT {aliased(ended | self.source.each('k.{}'))} FROM {self._gone(batch)}")
        self.append(satellite.changes_in(self, union(selects)), self.engine.literal(load.load_date))

    def _gone(self, batch: str) -> str:
        """The keys, as `k`, that the snapshot no longer has. To follow a FROM."""
        load, feed, grain = self.load, self.feed, self.grain
        is_open = f"{load.column(self.rules.load_end_date)} IS NULL"
        holds = f"{load.name} WHERE {is_open} AND {load.column(self.table.link.hash_key)} IS NOT NULL"
        if changes := feed.changes:
            is_empty = not changes.new_keys and changes.gone_count == changes.had
        else:
            is_empty = not self.engine.first(f"SELECT 1 FROM {self.parent.rows}")
        if is_empty and not self.table.allow_empty and self.engine.first(f"SELECT 1 FROM {holds}"):
            load.refuse_empty(feed.contract, next(iter(feed.files), feed.contract.name))
        if changes:
            return f"(SELECT {aliased(self.values)} FROM {changes.gone} AS s) AS k"
        return f"""(SELECT {aliased(grain.stored() | self.source.stored())} FROM {holds}) AS k
            LEFT JOIN {batch} AS p ON {grain.join("k", "p")} WHERE p.g0 IS NULL AND {self.not_set_aside()}"""

    # Operations

    def _refuse_unclear_deletions(self) -> None:
        """A deletion that has only some other key, such as a row's number, does not say what it ends."""
        engine, table, feed = self.engine, self.table, self.feed
        keyless = " AND ".join(f"NOT {has_key(engine, table, feed, key)}" for key in table.mapping.ends)
        if engine.first(f"SELECT 1 FROM {feed.relation} WHERE {feed.deletes} AND {keyless}"):
            fields = ", ".join(table.grain_fields)
            raise LoadError(
                f"{feed.contract.name} deletes a row without giving its {fields}, so it is not known which "
                "relationship has ended. Have the feed send the whole row with each deletion."
            )

    def delivered(self, columns: dict[str, str]) -> str:
        """A change of partner may come as a deletion and an insertion at one place in the order."""
        rows = super().delivered(columns)
        if not self.feed.deletes:
            return rows
        place = [*self.grain.grouping(), *self.order, *(["place"] if self.feed.files else [])]
        beside = f"first_value(a0) {over(place, 'a0 NULLS LAST')}"
        return f"""(SELECT * FROM {layered(rows, {"beside": beside})} AS d
            WHERE ends IS NULL OR beside IS NULL OR beside = ends)"""

    def without_idle_rows(self, batch: str, order: Sequence[str], known: str = "") -> str:
        """After A and then B, the deletion of A ends nothing. A source that has both rows for a moment sends
        them in that order."""
        naming = f"SELECT 1 FROM {batch} AS b WHERE ends IS NOT NULL"
        if not (self.feed.deletes and self.engine.first(naming)):
            return batch
        grain, key, never = self.grain, self.grain.grouping(), self.engine.cast("NULL", types.TIMESTAMP)
        columns = ", ".join((*grain, *self.attributes, *self.source, *self.order))
        place, no_link = "place" if self.feed.files else "0", self.load.null(self.table.link.hash_key)
        if not known:
            fields = zip(self.order, self.order_values, strict=True)
            unordered = {alias: self.engine.cast("NULL", value.type) for alias, value in fields}
            known = self.stored_for(batch, self.attributes.stored() | self.source.stored() | unordered)
        both = union([
            f"SELECT {columns}, {no_link} AS ends, 0 AS place, dated FROM {known} AS k",
            f"SELECT {columns}, ends, {place}, {never} FROM {batch} AS b",
        ])  # fmt: skip
        marked = layered(
            both,
            {"state": f"count(CASE WHEN ends IS NULL THEN 1 END) {up_to(key, *order)}"},
            {"held": f"first_value(a0) {over([*key, 'state'], *order)}"},
            {"times_held": f"count(a0) {up_to([*key, 'coalesce(a0, ends)'], *order)}"},
        )
        return self.engine.scratch(
            f"""SELECT {columns}, place FROM {marked} AS e
            WHERE dated IS NULL AND (ends IS NULL OR held IS NULL OR held = ends OR times_held = 0)"""
        )[0]
