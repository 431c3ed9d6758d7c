"""Loads a satellite whose `order_by` holds across loads. It gets each event once, and in its place.

    stored                         delivered      afterwards
    1 new      (day 1)             1 new          1 new      (day 1)
    2 paid     (day 2)             2 paid         2 paid     (day 2)
    4 shipped  (day 2 + 1 µs)      3 packed       3 packed   (day 2 + 1 µs)
                                   5 returned     4 shipped  (day 2 + 2 µs)
                                                  5 returned (day 3)

The events that a key is known to have had and those that arrive form one timeline. Each run of equal tracked
values in it is a row. A run that no stored row stands for gets a new one, dated so that load dates keep the
order of the events. Stored rows keep their values, and move only by microseconds to make room.

A known event's `dated` is the load date of the row that stands for it, and `came` that of the load that
brought it. Where the rows do not show the order, a `Memory` holds both.
"""

from hopcat_core.base import personal, types
from hopcat_core.base.errors import LoadError
from hopcat_core.base.layout import Column, by_name
from hopcat_core.warehouse.apply.working import Working
from hopcat_core.warehouse.kinds import sequences
from hopcat_core.warehouse.kinds.memory import Memory
from hopcat_core.warehouse.kinds.payload import Payload, order_is_dated
from hopcat_core.warehouse.options import update_command
from hopcat_core.warehouse.sql.clauses import aliased, layered, numbered, over, union, up_to
from hopcat_core.warehouse.sql.values import Value, as_text


def load(payload: Payload, batch: str) -> None:
    _Events(payload, batch).run()


class _Events:
    def __init__(self, payload: Payload, batch: str) -> None:
        self.payload, self.load, self.engine = payload, payload.load, payload.engine
        self.grain, self.key = payload.grain, payload.grain.grouping()
        self.batch = batch if payload.feed.files else f"(SELECT *, 0 AS place FROM {batch} AS b)"
        self.order = {alias: Value(alias, value.type) for alias, value in self._order_fields()}
        self.in_order = [self.engine.sortable(value.sql, value.type) for value in self.order.values()]
        self.values = ", ".join((*self.grain, *payload.attributes, *payload.source))
        self._is_whole = payload.feed.contract.is_snapshot and not payload.feed.files
        """Whether the delivery states all that holds now."""
        self._now = self.engine.literal(self.load.load_date)
        self.order_attributes = self._order_attributes()
        self.memory = None if self.order_attributes else self._memory()

    def _order_fields(self) -> list[tuple[str, Value]]:
        return list(zip(self.payload.order, self.payload.order_values, strict=True))

    def _order_attributes(self) -> dict[str, str]:
        """The tracked attribute that stores each order field; empty unless each has one."""
        payload, found = self.payload, {}
        attributes = zip(payload.attributes, payload.table.attributes, strict=True)
        tracked = [(attribute.source, alias) for alias, attribute in attributes if attribute.tracked]
        for (order, value), name in zip(self.order.items(), payload.table.order_by, strict=True):
            alias = by_name(name, tracked)
            if alias is None or payload.attributes.type(alias).kind != value.type.kind:
                return {}
            found[order] = alias
        return found

    def _memory(self) -> Memory:
        payload = self.payload
        columns = self.grain.columns() | payload.untracked.columns()
        columns |= {alias: Column(f"hopcat_{alias}", value.type) for alias, value in self.order.items()}
        columns["dated"] = Column("hopcat_load_date", types.TIMESTAMP)
        columns["came"] = Column("hopcat_came", types.TIMESTAMP)
        return Memory(self.load, columns, payload.table.order_by)

    def run(self) -> None:
        payload, engine = self.payload, self.engine
        order = [*(f"{term} NULLS FIRST" for term in self.in_order), "dated NULLS LAST", "place"]
        if self.load.empty:
            self.batch = payload.without_idle_rows(self.batch, order)
            events, _ = engine.scratch(f"SELECT * FROM {self._runs(self.batch)} AS b")
            payload.append(f"(SELECT * FROM {events} WHERE starts = 1)", payload.moment("run - 1"))
            if self.memory:
                self.memory.add(layered(events, {"dated": payload.moment("run - 1"), "came": self._now}))
            return
        every_column = payload.attributes.stored() | payload.source.stored()
        stored, _ = engine.scratch(f"SELECT * FROM {payload.stored_for(self.batch, every_column)} AS c")
        known = self._known(stored)
        self.batch = payload.without_idle_rows(self.batch, order, known)
        timeline, count = engine.scratch(self._timeline(known))
        if not count:
            return
        self._refuse_restart(timeline)
        events, _ = engine.scratch(f"SELECT * FROM {self._hosted(self._corrected(timeline))} AS e")
        rows, _ = engine.scratch(self._dated_rows(events, stored))
        if engine.first(f"SELECT 1 FROM {rows} WHERE late"):
            self._rewrite(rows)
        else:
            payload.append(f"(SELECT * FROM {rows} WHERE was IS NULL)", "moment")
        if self.memory:
            self._remember(self.memory, events, rows)

    def _runs(self, rows: str) -> str:
        return sequences.runs(self.payload, rows, [*self.in_order, "place"])

    def _known(self, stored: str) -> str:
        """The events that the stored rows stand for, less those that a later row with an earlier order has
        overruled. A key has none unless its latest row stands for one."""
        payload, grain = self.payload, self.grain
        if self.memory:
            self._recognize(self.memory, stored)
            columns = grain.each("s.{}") | payload.attributes.each("s.{}") | payload.source.each("s.{}")
            columns |= payload.untracked.each("m.{}") | {alias: f"m.{alias}" for alias in self.order}
            events = f"""(SELECT {aliased(columns)}, s.dated, m.came, s.back FROM {stored} AS s
                JOIN {self.memory.rows} AS m ON {grain.join("s", "m")} AND s.dated = m.dated)"""
        else:
            events = layered(stored, self.order_attributes | {"came": "dated"})
        ranked = layered(
            events,
            {"nth": self._rank(), "nearest": f"min(back) {over(self.key)}"},
            {"lowest_since": f"min(nth) {up_to(self.key, 'dated DESC', 'nth DESC')}"},
        )
        return f"(SELECT * FROM {ranked} AS k WHERE nearest = 1 AND nth = lowest_since)"

    def _rank(self) -> str:
        """An event's place among its key's, the same for equal orders."""
        return f"dense_rank() {over(self.key, *(f'{term} NULLS FIRST' for term in self.in_order))}"

    def _recognize(self, memory: Memory, stored: str) -> None:
        """Rows that were stored without a memory stand for the delivered events that they end with."""
        payload, grain = self.payload, self.grain
        unknown, count = self.engine.scratch(
            f"""SELECT b.* FROM {self.batch} AS b
            JOIN {stored} AS s ON {grain.join("b", "s")} AND s.back = 1
            LEFT JOIN {memory.rows} AS m ON {grain.join("s", "m")} AND s.dated = m.dated WHERE m.g0 IS NULL"""
        )
        if not count:
            return
        events, _ = self.engine.scratch(f"SELECT * FROM {self._runs(unknown)} AS b")
        lengths = self.engine.true if payload.feed.contract.is_snapshot else sequences.WHOLE_OR_FIRST
        overlaps = sequences.overlaps(payload, f"(SELECT * FROM {events} WHERE starts = 1)", stored, lengths)
        memory.add(
            f"""(SELECT e.*, s.dated, s.dated AS came FROM {events} AS e
            JOIN {overlaps} AS o ON {grain.join("e", "o")}
            JOIN {stored} AS s ON {grain.join("e", "s")} AND s.back = o.overlap - e.run + 1)"""
        )

    def _timeline(self, known: str) -> str:
        """The known events and the new ones, of the keys that have a new one. `dated` is NULL for those."""
        columns = f"{self.values}, {', '.join(self.order)}"
        nothing = self.engine.cast("NULL", types.TIMESTAMP)
        both = union([
            f"SELECT {columns}, dated, came, back, 0 AS place FROM {known} AS k",
            f"SELECT {columns}, {nothing}, {self._now}, NULL, place FROM {self.batch} AS b",
        ])  # fmt: skip
        twins = over([*self.key, "nth"], "dated NULLS LAST", "place")
        follows_known = f"dated IS NULL AND lag(dated) {twins} IS NOT NULL"
        marked = layered(
            both,
            {"nth": self._rank()},
            {"last_known": f"max(CASE WHEN dated IS NOT NULL THEN nth END) {over(self.key)}"},
            {
                "is_new": f"dated IS NULL AND NOT ({follows_known} AND {self._same_as_before(twins)})",
                "corrects_past": f"{follows_known} AND lag(back) {twins} > 1",
                "last_delivered": f"max(CASE WHEN dated IS NULL THEN nth END) {over(self.key)}",
            },
            {"news": f"count(CASE WHEN is_new THEN 1 END) {over(self.key)}"},
        )
        return f"""SELECT {columns}, dated, came, back, place, nth, corrects_past, last_delivered
            FROM {marked} AS e WHERE news > 0 AND (is_new OR dated IS NOT NULL)"""

    def _same_as_before(self, window: str) -> str:
        """An old event says nothing of an attribute that the table gained later."""
        tracked, conditions = self.payload.tracked, [self.engine.true]
        for alias, name in tracked.names.items():
            same = tracked.only(other == alias for other in tracked).same("{}", f"lag({{}}) {window}")
            if since := self.load.state.since.get(self.load.stored(name).name):
                is_past = f"(lag(back) {window} > 1 OR nth < last_known)"
                same = f"({same} OR ({is_past} AND lag(came) {window} < {self.engine.literal(since)}))"
            conditions.append(same)
        return " AND ".join(conditions)

    def _refuse_restart(self, timeline: str) -> None:
        """A number that comes again with other values may be a line number."""
        table, contract = self.payload.table, self.payload.feed.contract
        if order_is_dated(table, contract) or self._is_whole or self.load.is_confirmed(contract):
            return
        shown = ", ".join(as_text(self.engine, value) for value in self.order.values())
        if found := self.engine.first(f"SELECT {shown} FROM {timeline} WHERE corrects_past"):
            where = ", ".join(
                f"{name} = {personal.shown(self.engine.literal(text), name)}"
                for name, text in zip(table.order_by, found, strict=True)
            )
            confirm = update_command(self.load.models, "--confirm", contract.name, given=self.load.options)
            raise LoadError(
                f"{contract.name} gives a key other values at {where} than it did before. If that order "
                f"starts anew in each delivery, add `tables: {{{table.name}: {{order_restarts: true}}}}` to "
                f"hopcat.yaml. If it corrects the past, {confirm} takes it in."
            )

    def _corrected(self, timeline: str) -> str:
        """A snapshot that ends in a new event has had its date corrected, if stored events lie beyond it.
        Those are left out, and the new event follows the latest row."""
        if not self._is_whole:
            return timeline
        end = f"max(CASE WHEN dated IS NULL AND nth = last_delivered THEN nth END) {over(self.key)}"
        return f"""(SELECT {self.values}, {", ".join(self.order)}, dated, came, place,
                CASE WHEN nth > ends_at THEN ends_at ELSE nth END AS nth
            FROM {layered(timeline, {"ends_at": end})} AS e
            WHERE ends_at IS NULL OR nth <= ends_at OR back = 1)"""

    def _hosted(self, timeline: str) -> str:
        """Each event with its `run`; its `host`, the stored row that now stands for it, if any does; and
        `follows`, the latest stored row up to it. A row whose events are parted stays with the first."""
        key = self.key
        numbered_ = layered(
            timeline, {"at_": f"row_number() {over(key, 'nth', 'dated NULLS LAST', 'place')}"}
        )
        own = f"CASE WHEN run = min(run) {over([*key, 'dated'])} THEN dated END"
        run = [*key, "run"]
        return layered(
            sequences.runs(self.payload, numbered_, ["at_"]),
            {"own": own, "follows": f"max(dated) {up_to(key, 'at_')}"},
            {
                "host": f"coalesce(own, max(own) {up_to(run, 'at_')}, min(own) {over(run)})",
                "earliest": f"min(dated) {over(key)}",
                "latest": f"max(dated) {over(key)}",
            },
        )

    def _dated_rows(self, events: str, stored: str) -> str:
        """The rows that these keys end with, each at its `moment`. `was` is a stored row's load date."""
        payload, grain, engine = self.payload, self.grain, self.engine
        is_late = "(earliest IS NOT NULL AND (follows IS NULL OR follows < latest))"
        nothing = {alias: self.load.null(name) for alias, name in payload.attributes.names.items()}
        nothing |= {alias: self.load.null(name) for alias, name in payload.source.names.items()}
        rows = union([
            f"""SELECT {self.values}, {engine.cast("NULL", types.TIMESTAMP)} AS was, run, {is_late} AS late,
                CASE WHEN {is_late} THEN coalesce(follows, earliest) ELSE {self._now} END AS wish,
                CASE WHEN follows IS NULL THEN -1 ELSE 1 END AS side
            FROM {events} WHERE starts = 1 AND host IS NULL""",
            f"""SELECT {", ".join((str(grain), *nothing.values()))}, dated, 0, {engine.false}, dated, 0
            FROM (SELECT DISTINCT {grain.of("s")}, s.dated FROM {stored} AS s
                  JOIN {events} AS e ON {grain.join("s", "e")} AND e.at_ = 1) AS s""",
        ])  # fmt: skip
        # The nth row is at least n - m microseconds after the mth.
        earliest_start = f"max({engine.plus('wish', '-n', 'microsecond')}) {up_to(self.key, 'n')}"
        dated = layered(
            rows,
            {"n": f"row_number() {over(self.key, 'wish', 'side', 'run')}"},
            {"moment": engine.plus(earliest_start, "n", "microsecond")},
        )
        return f"SELECT * FROM {dated} AS r"

    def _rewrite(self, rows: str) -> None:
        """Write these keys' rows again, with the late ones among them."""
        load, rules, grain = self.load, self.payload.rules, self.grain
        load.refuse_if_late(True)
        every_column = Working(load, "c", load.layout.names)
        stored = f"""(SELECT {aliased(grain.stored() | every_column.stored())},
            {load.column(rules.load_date)} AS was FROM {load.name})"""
        row = {name: f"o.{alias}" for alias, name in every_column.names.items()}
        for name, new in self.payload.row("r.moment", "r.{}").items():
            row[load.stored(name).name] = (
                f"CASE WHEN r.was IS NULL THEN {new} ELSE {row[load.stored(name).name]} END"
            )
        row[load.stored(rules.load_date).name] = "r.moment"
        if rules.load_end_date:
            row[load.stored(rules.load_end_date).name] = "r.until"
        if load.cycle is not None:
            cycle = load.stored(load.table.target.cycle_column).name
            row[cycle] = f"CASE WHEN r.was IS NULL THEN {load.cycle} ELSE {row[cycle]} END"
        ended = layered(rows, {"until": f"lead(moment) {over(self.key, 'n')}"})
        selected = aliased({self.engine.quote(name): sql for name, sql in row.items()})
        written, _ = self.engine.scratch(
            f"""SELECT {selected} FROM {ended} AS r
            LEFT JOIN {stored} AS o ON {grain.join("r", "o")} AND r.was = o.was"""
        )
        where = load.within(self._keys(rows), grain.names.values())
        load.writer.replace(load.site, list(row), written, where)
        load.counts.added = self.engine.count(f"{rows} WHERE was IS NULL")
        load.counts.changed = self.engine.count(f"{rows} WHERE was <> moment")
        load.notes.append(f"Late rows put in their place: {self.engine.count(f'{rows} WHERE late')}.")

    def _keys(self, rows: str) -> str:
        return f"(SELECT {aliased(numbered('k', self.grain))} FROM {rows} WHERE n = 1)"

    def _remember(self, memory: Memory, events: str, rows: str) -> None:
        """The memory names its grain as the table does."""
        grain = self.grain
        columns = ", ".join(f"e.{alias}" for alias in (*grain, *self.payload.untracked, *self.order, "came"))
        joined = f"""SELECT {columns}, r.moment AS dated
            FROM {events} AS e JOIN {rows} AS r ON {grain.join("e", "r")}"""
        remembered = union([
            f"{joined} AND e.host = r.was",
            f"{joined} AND e.run = r.run WHERE e.host IS NULL AND r.was IS NULL",
        ])  # fmt: skip
        memory.replace(remembered, self.load.within(self._keys(rows), grain.names.values()))
