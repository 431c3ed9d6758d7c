"""A satellite gets a row when a key is new or a tracked attribute differs from its latest row."""

from hopcat_core.base.sql import literal
from hopcat_core.models.vault import Satellite, key_fields
from hopcat_core.warehouse.feed import Feed
from hopcat_core.warehouse.load import Load, aliased, numbered, one_per
from hopcat_core.warehouse.loaders.history import Grain, new_deliveries
from hopcat_core.warehouse.loaders.parents import parent_key
from hopcat_core.warehouse.seen import grain_fields
from hopcat_core.warehouse.values import as_text


def load(load: Load[Satellite]) -> None:
    feed = load.feed(load.table.feed.source)
    assert feed is not None
    _SatelliteLoad(load, feed).run()


class _SatelliteLoad:
    def __init__(self, load: Load[Satellite], feed: Feed) -> None:
        self.load, self.feed, self.table, self.engine = load, feed, load.table, load.engine
        self.grain = Grain(load, load.table)
        self.attributes = numbered("a", (each.name for each in self.table.attributes))
        pairs = zip(self.attributes, self.table.attributes, strict=True)
        self.tracked = {alias: load.stored(each.name).type for alias, each in pairs if each.tracked}

    def same(self, a: str, b: str) -> str:
        return self.load.same((f"{a}{alias}", f"{b}{alias}", type_) for alias, type_ in self.tracked.items())

    def run(self) -> None:
        load, feed, table, rules = self.load, self.feed, self.table, self.table.rules
        key = parent_key(load, table, feed)
        values = self.grain.values(key.hash, feed)
        values |= numbered("a", (load.put(each.name, feed.value(each.source)) for each in table.attributes))
        columns = {name: alias for alias, name in (self.grain.names | self.attributes).items()}
        if table.store_record_source:
            values["rs"] = load.put(rules.record_source, feed.record_source)
            columns[rules.record_source] = "rs"
        load.check(feed.relation)

        order = [feed.value(name) for name in table.order_by]
        steps = [self.engine.bytewise(each.sql) if each.type.kind == "text" else each.sql for each in order]
        if feed.deliveries:
            _, place = new_deliveries(load, feed)
            key.conditions.append(f"{place} IS NOT NULL")
            steps.insert(0, f"CAST({place} AS INTEGER)")
        ordering = numbered("o", steps)
        batch = f"(SELECT {aliased(values | ordering)} FROM {key.rows})"
        if table.orphans != "pass" or not feed.is_unique(rules.recipe, *grain_fields(table)):
            batch = self.without_repeats(values | ordering, key.rows, list(ordering))
        if ordering:
            new, moment = (
                self.sequences(batch, list(ordering)),
                self.engine.plus(literal(load.load_date), "step", "microsecond"),
            )
        else:
            new, moment = self.changes(batch, values), literal(load.load_date)
        self.write(new, columns | {rules.load_date: moment})

    def without_repeats(self, values: dict[str, str], rows: str, ordering: list[str]) -> str:
        """Exact repeats collapse. Rows that differ, with nothing to order them, stop the load."""
        load, table = self.load, self.table
        names = (*key_fields(table.feed), *(each.source for each in table.driving_key), *table.order_by)
        shown = numbered("x", (as_text(self.engine, self.feed.value(name)) for name in names))
        key = [*self.grain.partition(), *ordering]
        payload = [load.comparable(alias, type_) for alias, type_ in self.tracked.items()]
        rest = [alias for alias in values if alias not in ordering]
        everything = f"(SELECT {aliased(values | shown)} FROM {rows}) AS b"
        batch, _ = self.engine.scratch(f"SELECT * FROM {one_per(key + payload, rest, everything)} AS b")
        advice = f"Name the columns that order them: `order_by` of {table.name}, in its model or under `tables` in hopcat.yaml."
        load.refuse_conflicts(batch, key, dict(zip(names, shown, strict=True)), advice)
        return batch

    def stored_rows(self, batch: str, rank: str) -> str:
        known = self.load.among(self.table.parent.hash_key, f"SELECT g0 FROM {batch} AS b", self.feed.count)
        return self.grain.stored(known, self.attributes, rank)

    def changes(self, batch: str, values: dict[str, str]) -> str:
        if self.load.empty:
            return batch
        facts, feed = self.load.state.facts, self.feed
        if (
            feed.before
            and facts
            and facts.complete
            and len(feed.unique) == len(sum(grain_fields(self.table), ()))
        ):
            # The rows as last seen are the latest rows, however long the history has grown.
            first = feed.value(min(feed.unique)).sql
            arriving = f"{first} IN (SELECT {first} FROM {feed.relation})"
            latest = f"(SELECT {aliased(values)}, 1 AS back FROM {feed.before} WHERE {arriving})"
        else:
            latest = self.stored_rows(batch, "rank")  # rows that Hop stored at one moment are all "latest"
        return (
            f"(SELECT b.* FROM {batch} AS b\nLEFT JOIN (SELECT * FROM {latest} AS c WHERE back = 1) AS c "
            f"ON {self.grain.join('b', 'c')} AND {self.same('b.', 'c.')}\nWHERE c.g0 IS NULL)"
        )

    def sequences(self, batch: str, ordering: list[str]) -> str:
        """Each key's changes in order, less those at the start that the table already ends with."""
        grain, table = self.grain, self.table
        each_key = f"PARTITION BY {', '.join(grain.partition())}"
        window = f"({each_key} ORDER BY {', '.join(f'{each} NULLS FIRST' for each in ordering)})"
        before = "".join(f", lag({alias}) OVER {window} AS before_{alias}" for alias in self.tracked)
        changes, _ = self.engine.scratch(
            f"SELECT *, row_number() OVER {window} AS n, count(*) OVER ({each_key}) AS total\n"
            f"FROM (SELECT *, row_number() OVER {window} AS place{before} FROM {batch} AS b) AS b\n"
            f"WHERE place = 1 OR NOT ({self.same('', 'before_')})"
        )
        if self.load.empty:
            return f"(SELECT *, n - 1 AS step FROM {changes})"
        stored, _ = self.engine.scratch(f"SELECT * FROM {self.stored_rows(changes, 'row_number')} AS c")
        # A stored order column identifies an event, so any overlap is a repeat. Without one, a part of the
        # batch may just be the same values coming round again.
        sources = {each.source.casefold() for each in table.attributes if each.tracked}
        identified = table.order_by and all(name.casefold() in sources for name in table.order_by)
        overlaps = f"""SELECT {grain.of("e")}, e.n FROM {changes} AS e
            JOIN {stored} AS z ON {grain.join("e", "z")} AND z.back = 1 AND {self.same("e.", "z.")}
            JOIN {changes} AS b ON {grain.join("e", "b")} AND b.n <= e.n
            JOIN {stored} AS c ON {grain.join("b", "c")} AND c.back = e.n - b.n + 1 AND {self.same("b.", "c.")}
            WHERE {"TRUE" if identified else "e.n IN (1, e.total)"} GROUP BY {grain.of("e")}, e.n HAVING count(*) = e.n"""
        return f"""(SELECT b.*, b.n - 1 - coalesce(o.n, 0) AS step FROM {changes} AS b
            LEFT JOIN (SELECT {grain}, max(n) AS n FROM ({overlaps}) AS o GROUP BY {grain}) AS o ON {grain.join("b", "o")}
            WHERE b.n > coalesce(o.n, 0))"""

    def write(self, new: str, columns: dict[str, str]) -> None:
        load, grain, rules = self.load, self.grain, self.table.rules
        load.refuse_if_late(f"SELECT 1 FROM {new} AS n")
        if not rules.load_end_date:
            return load.append(load.select(columns, f"FROM {new} AS n"))
        moment = columns[rules.load_date]
        following = f"lead({moment}) OVER (PARTITION BY {', '.join(grain.partition())} ORDER BY {moment})"
        rows, load.counts.added = self.engine.scratch(
            load.select(columns | {rules.load_end_date: following}, f"FROM {new} AS n")
        )
        if not load.counts.added:
            return None
        hash_key, *driving = grain.names.values()
        same = load.same(
            (load.column(name, "t"), load.column(name, "n"), load.stored(name).type) for name in driving
        )
        end, start = load.column(rules.load_end_date), load.column(rules.load_date)
        # Each key's first new row comes twice: once to end the open row, once to be inserted.
        self.engine.execute(
            f"""MERGE INTO {load.name} AS t
            USING (SELECT *, FALSE AS hopcat_ends FROM {rows}
                   UNION ALL SELECT *, TRUE FROM {rows} WHERE {start} = {literal(load.load_date)}) AS n
            ON n.hopcat_ends AND {load.column(hash_key, "t")} = {load.column(hash_key, "n")} AND {same} AND t.{end} IS NULL
            WHEN MATCHED THEN UPDATE SET {end} = n.{start}
            WHEN NOT MATCHED AND NOT n.hopcat_ends THEN
              INSERT ({load.columns}) VALUES ({", ".join(load.column(each.name, "n") for each in load.wanted)})"""
        )
        return None
