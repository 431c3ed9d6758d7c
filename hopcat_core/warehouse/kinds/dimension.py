"""One load for dimension types 1, 2 and 3 and any mix of them.

    stored                            arrives           afterwards
    key 1: A from 1 Jan (and 5 Jan)   B from 3 Jan      key 1: A from 1 Jan
                                                        key 2: B from 3 Jan
                                                        key 3: A from 5 Jan

A member's stored versions and its rows form one timeline, from which its versions are made again. So loading
in steps gives what one load of the whole history gives, and stored versions keep their keys.
"""

from datetime import datetime

from hopcat_core.base import types
from hopcat_core.base.errors import LoadError
from hopcat_core.models import Query
from hopcat_core.models.kinds.dimension import Dimension
from hopcat_core.models.table import OPEN_START
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.apply.working import Working
from hopcat_core.warehouse.kinds.calendar import calendar_rows
from hopcat_core.warehouse.kinds.dimension_rows import DimensionRows
from hopcat_core.warehouse.kinds.roles import unknown_key
from hopcat_core.warehouse.plan.review import Review
from hopcat_core.warehouse.plan.spelling import refuse_respelled
from hopcat_core.warehouse.sql.clauses import aliased, layered, one_per, over
from hopcat_core.warehouse.sql.values import Value


def check(review: Review[Dimension]) -> None:
    table = review.table
    if review.empty:
        review.state.count_anew()
    else:
        _refuse_lost_versions(review)
    if not isinstance(table.rows, Query):
        calendar_rows(review, table.rows, table.query_fields)  # raises for a field that it cannot generate
        return
    for name, column in zip(table.key, map(review.queries(table.rows).column, table.key), strict=True):
        if column:
            refuse_respelled(review, Value("", column.type, f"{name} of its query"), table, name)


def _refuse_lost_versions(review: Review[Dimension]) -> None:
    rules, retired = review.table.rules, review.retired
    if not all(review.layout.column(name) in retired for name in (rules.valid_from, rules.valid_to)):
        return
    if review.engine.first(f"SELECT 1 FROM {review.name} WHERE {review.column(rules.valid_to)} IS NOT NULL"):
        raise LoadError(
            "It holds versions, but its model has no type 2 attribute any more. Keep one, or in YAML "
            "give it `type: 2` and each attribute its own policy."
        )


def load(load: Load[Dimension]) -> None:
    _DimensionLoad(load).run()


class _DimensionLoad(DimensionRows):
    def __init__(self, load: Load[Dimension]) -> None:
        super().__init__(load)
        previous = [attribute.previous for attribute in load.table.attributes]
        self.previous = Working(load, "pa", previous).only(previous)
        self.retired = Working(load, "x", (column.name for column in load.retired))
        """Columns that the model has dropped. Stored versions keep their values."""

    def run(self) -> None:
        load, engine = self.load, self.engine
        load.state.since |= dict.fromkeys(load.gained, load.load_date)
        self.begin_versions(self.arriving)
        unknown, stored = self.unknown_member(self.arriving), self.stored()
        before, now = load.state.overwritten, list(self.with_policy("type1").names.values())
        load.state.overwritten = now
        everyone = self.table.versioned and before not in (None, now)  # a new type 1 attribute reaches back
        members, count, new = self.news(stored, everyone)
        if not count:
            load.append(*unknown)
            return
        old = self.of_members(stored, members)
        rows, count = engine.scratch(self.rows(old, self.all_versions(old, new)))
        where = load.within(members, self.table.key)
        retired = self.retired.names.values()
        differences = load.differences(rows, count, where, extra=retired)
        if not (self.table.effective and load.derived):  # then its history is its input's, whenever it loads
            load.refuse_if_late(differences.exist)
        load.replace(rows, differences, where, retired)
        load.append(*unknown)

    def all_versions(self, old: str, new: str) -> str:
        """A stored version that the query has withdrawn hands its key to a new version of its member, if
        there is one. A key is never given to another member."""
        load, engine = self.load, self.engine
        if not self.table.versioned:
            return self.versions(self.timeline(self.before_their_rows(old, new), new))
        if self.span == "none" or load.empty:
            return self.versions(self.timeline(old, new))
        withdrawn, count = engine.scratch(f"SELECT * FROM {self.withdrawn(old)} AS w")
        if not count:
            return self.versions(self.timeline(old, new))
        if self.table.surrogate and not self.table.surrogate_source:
            (highest,) = engine.first(f"SELECT max(sk0) FROM {withdrawn}") or (0,)
            load.state.highest = max(load.state.highest, int(highest))
        versions = self.versions(self.timeline(self.without(old, withdrawn), new))
        alike = [*self.key, "kept_since IS NULL"]
        heirs = layered(versions, {"nth": f"row_number() {over(alike, 'since')}"})
        gone = layered(withdrawn, {"nth": f"row_number() {over(self.key, 't')}"})
        names = (*self.key, *self.surrogate, *self.attributes, *self.previous, "version", "since", "until")
        columns = ", ".join(f"v.{name}" for name in names)
        return f"""(SELECT {columns}, coalesce(v.kept_since, w.t) AS kept_since
            FROM {heirs} AS v LEFT JOIN {gone} AS w
              ON {self.member("v", "w")} AND v.nth = w.nth AND v.kept_since IS NULL)"""

    def before_their_rows(self, old: str, new: str) -> str:
        """Members without versions, as they were before the rows that they are made from again.

        A type 3 value that came from those rows is not the one before them. One that they do not explain is:
        it was loaded before any row was remembered.
        """
        type3, rows = self.with_policy("type3"), new if self.span == "all" else self.remembered
        if not (self.table.effective and type3.names and rows):
            return old
        values = self.key.each("o.{}") | self.surrogate.each("o.{}") | self.attributes.each("o.{}")
        values |= self.previous.each("o.{}") | {"t": "o.t"}
        explained = {}
        for alias in type3:
            test = self.engine.true if self.span == "all" else f"o.p{alias} IS NULL OR o.p{alias} = r.{alias}"
            explained[alias] = f"max(CASE WHEN {test} THEN 1 ELSE 0 END)"
            values[alias] = f"CASE WHEN e.{alias} = 1 THEN f.{alias} ELSE o.{alias} END"
            values[f"p{alias}"] = f"CASE WHEN e.{alias} = 1 THEN NULL ELSE o.p{alias} END"
        by_member = f"""SELECT {self.key.of("o")}, {aliased(explained)}
            FROM {old} AS o JOIN {rows} AS r ON {self.member("o", "r")} GROUP BY {self.key.of("o")}"""
        return f"""(SELECT {aliased(values)} FROM {old} AS o
            LEFT JOIN ({by_member}) AS e ON {self.member("o", "e")}
            LEFT JOIN {one_per(self.key, ["t"], new)} AS f ON {self.member("o", "f")})"""

    def begin_versions(self, arriving: str) -> None:
        """Members from before the table had versions keep their keys, each as a first version."""
        load, table, rules = self.load, self.table, self.rules
        if not table.versioned or load.empty:
            return
        undated = " AND ".join(
            f"{load.column(column, 't')} IS NULL" for column in (rules.version, rules.valid_from)
        )
        if not self.engine.first(f"SELECT 1 FROM {load.name} AS t WHERE {undated}"):
            return
        start = load.column(rules.load_date, "t")
        if table.effective:  # it was loaded from its member's latest row
            start = f"coalesce(n.t, {start})"
        name = table.member_key
        is_unknown = f"{load.column(name, 't')} = {unknown_key(load.stored(name).type)}"
        start = f"CASE WHEN {is_unknown} THEN {self.engine.literal(OPEN_START)} ELSE {start} END"
        row = {column.name: load.column(column.name, "t") for column in load.wanted}
        latest = f"SELECT {self.key}, max(t) AS t FROM {arriving} GROUP BY {self.key}"
        same = (
            self.engine.match(f"n.{alias}", load.column(name, "t"), self.key.type(alias))
            for alias, name in self.key.names.items()
        )
        retired = {
            self.engine.quote(name): self.engine.quote("t", name) for name in self.retired.names.values()
        }
        rest = f"FROM {load.name} AS t LEFT JOIN ({latest}) AS n ON {' AND '.join(same)} WHERE {undated}"
        rows, count = self.engine.scratch(load.select(row | self.validity("1", start, "NULL"), rest, retired))
        load.writer.replace(load.site, load.layout.names, rows, undated)
        load.notes.append(f"Members that became their own first version: {count}.")

    def stored(self) -> str:
        load, rules = self.load, self.rules
        values = {
            "loaded": load.column(rules.load_date),
            "t": self.engine.literal(datetime.min),
            "until": self.engine.literal(datetime.max),
        }
        if self.table.versioned:
            values |= {"t": load.column(rules.valid_from), "until": load.column(rules.valid_to)}
        for columns in (self.key, self.surrogate, self.attributes, self.previous, self.retired):
            values |= columns.stored()
        return f"(SELECT {aliased(values)} FROM {load.name})"

    def timeline(self, old: str, new: str) -> str:
        """Stored versions (`kept`) and the members' rows (`told`). A row that starts when a version does
        corrects it."""
        stored = self.key.each("o.{}") | self.surrogate.each("o.{}") | self.previous.each("o.{}")
        stored |= self.attributes.each("CASE WHEN n.t IS NULL THEN o.{0} ELSE n.{0} END")
        arriving = self.key.each("n.{}") | self.surrogate.each("n.{}")
        arriving |= {alias: self.load.null(name) for alias, name in self.previous.names.items()}
        arriving |= self.attributes.each("n.{}")
        on = f"ON {self.member('o', 'n')} AND o.t = n.t"
        told = "n.t IS NOT NULL" if self.table.effective else self.engine.false
        return f"""(SELECT {aliased(stored)}, o.t, 1 AS kept, {told} AS told
            FROM {old} AS o LEFT JOIN {new} AS n {on}
            UNION ALL
            SELECT {aliased(arriving)}, n.t, 0, {self.engine.true}
            FROM {new} AS n LEFT JOIN {old} AS o {on} WHERE o.t IS NULL)"""

    def versions(self, timeline: str) -> str:
        """A run of equal type 2 values is one version, or as many as are already stored for it."""
        key = self.key.grouping()
        in_time = over(key, "t")
        before = f"lag({{}}) {in_time}"
        same = f"lag(t) {in_time} IS NOT NULL AND {self.with_policy('type2').same('{}', before)}"
        layers = [
            {"starts": f"CASE WHEN {same} THEN 0 ELSE 1 END"},
            {"run": f"sum(starts) {in_time}"},
            {"part": f"greatest(1, sum(kept) {over([*key, 'run'], 't')})"},
        ]
        for alias in self.with_policy("type3"):  # carry the value before forward from each change
            own = self.attributes.only(other == alias for other in self.attributes)
            moved = f"told AND lag(t) {in_time} IS NOT NULL AND NOT {own.same('{}', before)}"
            earlier = self.load.put(self.previous.names[f"p{alias}"], *own.values(before))
            layers[0][f"set_{alias}"] = f"CASE WHEN NOT told OR {moved} THEN 1 ELSE 0 END"
            layers[0][f"was_{alias}"] = f"CASE WHEN {moved} THEN {earlier} WHEN NOT told THEN p{alias} END"
            layers[1][f"run_{alias}"] = f"sum(set_{alias}) {in_time}"
            layers[2][f"last_p{alias}"] = f"first_value(was_{alias}) {over([*key, f'run_{alias}'], 't')}"
        version = [*key, "run", "part"]
        ends = {
            "since": f"min(t) {over(version)}",
            "kept_since": f"min(CASE WHEN kept = 1 THEN t END) {over(version)}",
            "place": f"row_number() {over(version, 't DESC')}",
        }
        values = self.key.each() | self.surrogate.each() | self.attributes.each()
        values |= self.previous.each("last_{}")
        values |= self.with_policy("type1").each(f"first_value({{}}) {over(key, 'since DESC')}")
        values |= {
            "version": f"row_number() {over(key, 'since')}",
            "until": f"lead(since) {over(key, 'since')}",
        }
        return f"""(SELECT {aliased(values)}, since, kept_since
            FROM {layered(timeline, *layers, ends)} AS e WHERE place = 1)"""

    def rows(self, old: str, versions: str) -> str:
        load, table = self.load, self.table
        row = self.key.row("v.{}") | self.attributes.row("v.{}") | self.previous.row("v.{}")
        unchanged = f"o.t IS NOT NULL AND {self.attributes.same('v.{}', 'o.{}')}"
        row[self.rules.load_date] = (
            f"CASE WHEN {unchanged} THEN o.loaded ELSE {self.engine.literal(load.load_date)} END"
        )
        row |= self.validity("v.version", "v.since", "v.until")
        if table.surrogate_source:
            row[table.surrogate] = "coalesce(o.sk0, v.sk0)"
        elif table.surrogate:
            stored = f"coalesce(max({load.column(table.surrogate)}), 0)"
            highest = f"SELECT greatest({stored}, {load.state.highest}) FROM {load.name}"
            count = f"row_number() {over(['o.sk0 IS NULL'], *self.key.grouping('v.{}'), 'v.since')}"
            row[table.surrogate] = f"coalesce(o.sk0, ({highest}) + {count})"
        retired = {self.engine.quote(name): sql for name, sql in self.retired.row("o.{}").items()}
        rest = f"FROM {versions} AS v LEFT JOIN {old} AS o ON {self.member('v', 'o')} AND o.t = v.kept_since"
        return load.select(row, rest, also=retired)

    def validity(self, version: str, start: str, end: str) -> dict[str, str]:
        rules = self.rules
        if not self.table.versioned:
            return {}
        return {
            rules.version: version,
            rules.valid_from: start,
            rules.valid_to: f"coalesce({end}, {self.engine.literal(rules.open_end)})",
            rules.current: self.load.put(rules.current, Value(f"({end} IS NULL)", types.BOOLEAN)),
        }

    def unknown_member(self, arriving: str) -> list[str]:
        """A query for the unknown member's row, if the table should have one and does not."""
        load, table = self.load, self.table
        by_own_key = len(table.key) == 1 and isinstance(table.rows, Query)
        name = table.member_key
        if not (table.surrogate or by_own_key) or (key := unknown_key(load.stored(name).type)) == "NULL":
            return []
        taken = []
        if not load.empty:
            taken.append(f"{load.name} WHERE {load.column(name)} = {key}")
        if not table.surrogate:
            taken.append(f"{arriving} WHERE k0 = {key}")
        if any(self.engine.first(f"SELECT 1 FROM {rows}") for rows in taken):
            return []
        row = {name: key, self.rules.load_date: self.engine.literal(load.load_date)}
        return [load.select(row | self.validity("1", self.engine.literal(OPEN_START), "NULL"))]
