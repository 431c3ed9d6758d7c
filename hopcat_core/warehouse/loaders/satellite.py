"""A satellite gets a row when a key is new or a tracked attribute differs from its latest row."""

from hopcat_core.base.errors import LoadError
from hopcat_core.base.sql import literal
from hopcat_core.catalog import layout_of
from hopcat_core.models.vault import Satellite
from hopcat_core.warehouse.load import Load
from hopcat_core.warehouse.loaders.history import History
from hopcat_core.warehouse.seen import grain_fields
from hopcat_core.warehouse.values import as_text, for_sql
from hopcat_core.warehouse.working import Working, aliased, backfill, layered, numbered, one_per, over


def load(load: Load[Satellite]) -> None:
    _SatelliteLoad(load).run()


class _SatelliteLoad(History):
    def __init__(self, load: Load[Satellite]) -> None:
        super().__init__(load, load.table)
        self.table, self.engine = load.table, load.engine
        self.attributes = Working(load, "a", (each.name for each in self.table.attributes))
        self.tracked = self.attributes.only(each.tracked for each in self.table.attributes)
        self.values |= self.attributes.put(self.feed.value(each.source) for each in self.table.attributes)

    def run(self) -> None:
        feed, table = self.feed, self.table
        self.end_earlier_rows()
        if not self.deliveries:
            return
        self.load.check(feed.relation)
        self.refuse_outgrown_key()
        ordering = for_sql(self.engine, feed.relation, map(feed.value, table.order_by))
        steps = [self.engine.sortable(each.sql, each.type) for each in ordering]
        order = numbered("o", [self.place] * bool(feed.deliveries) + steps)
        batch = f"(SELECT {aliased(self.values | order)} FROM {self.parent.rows})"
        if table.orphans != "pass" or not feed.is_unique(self.rules.recipe, *grain_fields(table)):
            batch = self.without_repeats(order)
        if order:
            self.write(self.sequences(batch, list(order)), self.moment("step"))
        else:
            self.write(self.changes(batch), literal(self.load.load_date))

    def end_earlier_rows(self) -> None:
        """Those that were stored before the model asked for an end date."""
        load, rules = self.load, self.rules
        if rules.load_end_date and (end := load.stored(rules.load_end_date).name) in load.gained:
            start, grain = load.column(rules.load_date), self.grain.stored().values()
            backfill(load, {end: f"lead({start}) {over(grain, start)}"})

    def refuse_outgrown_key(self) -> None:
        """Once a source's key has gained a column, the old key would merge rows that are different things."""
        state, key = self.load.state, layout_of(self.feed.record).primary_key
        theirs, own = (
            {name.casefold() for name in each} for each in (key, sum(grain_fields(self.table), ()))
        )
        if state.had_source_key and theirs > own and not self.table.order_by:
            raise LoadError(
                f"The key of {self.feed.record.name} is now ({', '.join(key)}), so "
                f"({', '.join(sorted(own))}) no longer identifies a row. Model it under the new key, in new "
                "tables. Or, if the added columns only order the states of one thing, name them as "
                "`order_by`."
            )
        state.had_source_key = theirs == own

    def without_repeats(self, order: dict[str, str]) -> str:
        """Exact repeats collapse. Rows that differ, with nothing to order them, stop the load."""
        names = (*sum(grain_fields(self.table), ()), *self.table.order_by)
        shown = numbered("x", (as_text(self.engine, self.feed.value(name)) for name in names))
        key = [*self.grain.grouping(), *order]
        everything = f"(SELECT {aliased(self.values | order | shown)} FROM {self.parent.rows})"
        distinct = one_per([*key, *self.tracked.grouping()], self.values, everything)
        batch, _ = self.engine.scratch(f"SELECT * FROM {distinct} AS b")
        self.load.refuse_conflicts(batch, key, dict(zip(names, shown, strict=True)))
        return batch

    def stored_for(self, batch: str, rank: str) -> str:
        known = self.load.among(self.table.parent.hash_key, f"SELECT g0 FROM {batch} AS b", self.feed.count)
        return self.stored(known, self.tracked.stored(), rank)

    def changes(self, batch: str) -> str:
        facts, feed = self.load.state.facts, self.feed
        if self.load.empty:
            return batch
        if feed.before and facts and facts.complete and feed.unique == set(sum(grain_fields(self.table), ())):
            # The rows as last seen are the latest rows, however long the history has grown.
            latest = f"(SELECT {aliased(self.values)}, 1 AS back FROM {feed.before})"
        else:
            latest = self.stored_for(batch, "rank")  # rows that Hop stored at one moment are all "latest"
        return f"""(SELECT b.* FROM {batch} AS b
            LEFT JOIN (SELECT * FROM {latest} AS c WHERE back = 1) AS c ON {self.equal("b", "c")}
            WHERE c.g0 IS NULL)"""

    def equal(self, a: str, b: str) -> str:
        return f"{self.grain.join(a, b)} AND {self.tracked.same(a + '.{}', b + '.{}')}"

    def sequences(self, batch: str, order: list[str]) -> str:
        """Each key's changes in order, less those at the start that the table already ends with."""
        grain, table = self.grain, self.table
        in_order = over(grain.grouping(), *(f"{each} NULLS FIRST" for each in order))
        repeats = f"row_number() {in_order} > 1 AND {self.tracked.same('{}', f'lag({{}}) {in_order}')}"
        changes, _ = self.engine.scratch(
            f"""SELECT *, row_number() {in_order} AS n, count(*) {over(grain.grouping())} AS total
            FROM {layered(batch, {"repeats": repeats})} AS b WHERE NOT repeats"""
        )
        if self.load.empty:
            return f"(SELECT *, n - 1 AS step FROM {changes})"
        stored, _ = self.engine.scratch(f"SELECT * FROM {self.stored_for(changes, 'row_number')} AS c")
        # A stored order column identifies an event, so any overlap is a repeat. Without one, a part of the
        # batch may just be the same values coming round again.
        sources = {each.source.casefold() for each in table.attributes if each.tracked}
        identified = table.order_by and all(name.casefold() in sources for name in table.order_by)
        overlaps = f"""SELECT {grain.of("e")}, e.n FROM {changes} AS e
            JOIN {stored} AS z ON {self.equal("e", "z")} AND z.back = 1
            JOIN {changes} AS b ON {grain.join("e", "b")} AND b.n <= e.n
            JOIN {stored} AS c ON {self.equal("b", "c")} AND c.back = e.n - b.n + 1
            WHERE {"TRUE" if identified else "e.n IN (1, e.total)"}
            GROUP BY {grain.of("e")}, e.n HAVING count(*) = e.n"""
        longest = f"SELECT {grain}, max(n) AS n FROM ({overlaps}) AS o GROUP BY {grain}"
        return f"""(SELECT b.*, b.n - 1 - coalesce(o.n, 0) AS step FROM {changes} AS b
            LEFT JOIN ({longest}) AS o ON {grain.join("b", "o")} WHERE b.n > coalesce(o.n, 0))"""

    def write(self, new: str, moment: str) -> None:
        load, rules = self.load, self.rules
        load.refuse_if_late(f"SELECT 1 FROM {new} AS n")
        row = self.grain.row() | self.attributes.row() | self.source.row() | {rules.load_date: moment}
        if not rules.load_end_date:
            load.append(load.select(row, f"FROM {new} AS n"))
            return
        row[rules.load_end_date] = f"lead({moment}) {over(self.grain.grouping(), moment)}"
        rows, load.counts.added = self.engine.scratch(load.select(row, f"FROM {new} AS n"))
        end, start = load.column(rules.load_end_date), load.column(rules.load_date)
        same = (
            self.engine.match(f"t.{column}", f"n.{column}", self.grain.type(alias))
            for alias, column in self.grain.stored().items()
        )
        values = ", ".join(load.column(each.name, "n") for each in load.wanted)
        if load.counts.added:  # each key's first new row comes twice: to end the open row, and to go in
            self.engine.execute(
                f"""MERGE INTO {load.name} AS t
                USING (SELECT *, FALSE AS hopcat_ends FROM {rows} UNION ALL
                       SELECT *, TRUE FROM {rows} WHERE {start} = {literal(load.load_date)}) AS n
                ON n.hopcat_ends AND {" AND ".join(same)} AND t.{end} IS NULL
                WHEN MATCHED THEN UPDATE SET {end} = n.{start}
                WHEN NOT MATCHED AND NOT n.hopcat_ends THEN INSERT ({load.columns}) VALUES ({values})"""
            )
