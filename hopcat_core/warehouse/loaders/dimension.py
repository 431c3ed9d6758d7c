"""One load for dimension types 1, 2 and 3 and any mix of them.

A member's stored versions and arriving rows form one timeline, from which its versions are made again.
So loading in steps gives what one load of the whole history gives, and stored versions keep their keys.
"""

from datetime import datetime

from hopcat_core.base import types
from hopcat_core.base.errors import LoadError
from hopcat_core.base.sql import literal, quote
from hopcat_core.base.types import DataType
from hopcat_core.models import Query
from hopcat_core.models.dimensional import Dimension
from hopcat_core.models.layout import member_key
from hopcat_core.models.table import OPEN_START
from hopcat_core.models.vault import VaultRules
from hopcat_core.warehouse.load import Load
from hopcat_core.warehouse.loaders.calendar import calendar_rows
from hopcat_core.warehouse.loaders.quarantine import quarantine
from hopcat_core.warehouse.values import Value
from hopcat_core.warehouse.working import Working, aliased, layered, numbered, one_per, over


def unknown_key(type_: DataType) -> str:
    """The key of the member that a fact points at when its own is not found."""
    return {"text": "'?'", "integer": "0", "decimal": "0", "float": "0"}.get(type_.kind, "NULL")


def load(load: Load[Dimension]) -> None:
    _DimensionLoad(load).run()


class _DimensionLoad:
    def __init__(self, load: Load[Dimension]) -> None:
        table = load.table
        self.load, self.table, self.engine, self.rules = load, table, load.engine, table.rules
        self.key = Working(load, "k", table.key)
        self.surrogate = Working(load, "sk", filter(None, [table.surrogate]))
        self.attributes = Working(load, "a", (each.name for each in table.attributes))
        self.previous = Working(load, "pa", (each.previous for each in table.attributes)).only(
            each.previous for each in table.attributes
        )
        modelled = {load.stored(each.name).name for each in load.wanted}
        self.retired = Working(load, "x", (name for name in load.layout.names if name not in modelled))
        """Columns that the model has dropped. Stored versions keep their values."""
        self.member = self.key.join if len(table.key) == 1 else self.key.match

    def with_policy(self, policy: str) -> Working:
        return self.attributes.only(each.policy == policy for each in self.table.attributes)

    def run(self) -> None:
        load, engine = self.load, self.engine
        load.count_anew()
        self.refuse_lost_versions()
        arriving, stored = self.arriving(), self.stored()
        self.begin_versions(arriving)
        unknown = self.unknown_member(arriving)
        before, now = load.state.overwritten, list(self.with_policy("type1").names.values())
        load.state.overwritten = now
        everyone = self.table.versioned and before not in (None, now)  # a new type 1 attribute reaches back
        members, count = engine.scratch(
            f"""SELECT DISTINCT {self.key.of("n")} FROM {arriving} AS n
            LEFT JOIN {stored} AS o ON {self.member("n", "o")} AND o.t <= n.t AND n.t < o.until
              AND {self.attributes.same("n.{}", "o.{}")}
            WHERE {"TRUE" if everyone else "o.t IS NULL"}"""
        )
        if not count:
            load.append(*unknown)
            return
        old, new = (
            engine.scratch(f"SELECT r.* FROM {rows} AS r JOIN {members} AS m ON {self.member('r', 'm')}")[0]
            for rows in (stored, arriving)
        )
        rows, count = engine.scratch(self.rows(old, self.versions(self.timeline(old, new))))
        where = load.within(members, self.table.key)
        lacks, stale = load.differences(rows, count, where)
        load.refuse_if_late(bool(lacks or stale))
        for select in unknown:
            lacks += engine.execute(f"INSERT INTO {rows} ({load.columns})\n{select}")
        load.replace(rows, (lacks, stale), where, self.retired.names.values())

    def refuse_lost_versions(self) -> None:
        load, rules = self.load, self.rules
        retired = {name.casefold() for name in self.retired.names.values()}
        if not load.empty and retired.issuperset(map(str.casefold, (rules.valid_from, rules.valid_to))):
            dated = f"SELECT 1 FROM {load.name} WHERE {load.column(rules.valid_to)} IS NOT NULL"
            if self.engine.first(dated):
                raise LoadError(
                    "It holds versions, but its model has no type 2 attribute any more. Keep one, or in YAML "
                    "give it `type: 2` and each attribute its own policy."
                )

    def begin_versions(self, arriving: str) -> None:
        """Members from before the table had versions keep their keys, each as a first version."""
        load, table, rules = self.load, self.table, self.rules
        if not table.versioned or load.empty:
            return
        undated = " AND ".join(f"{load.column(n, 't')} IS NULL" for n in (rules.version, rules.valid_from))
        if not self.engine.first(f"SELECT 1 FROM {load.name} AS t WHERE {undated}"):
            return
        start = load.column(rules.load_date, "t")
        if table.effective:  # it was loaded from its member's latest row
            start = f"coalesce(n.t, {start})"
        name = member_key(table)
        is_unknown = f"{load.column(name, 't')} = {unknown_key(load.stored(name).type)}"
        start = f"CASE WHEN {is_unknown} THEN {literal(OPEN_START)} ELSE {start} END"
        row = {each.name: load.column(each.name, "t") for each in load.wanted}
        latest = f"SELECT {self.key}, max(t) AS t FROM {arriving} GROUP BY {self.key}"
        same = (
            self.engine.match(f"n.{alias}", load.column(name, "t"), self.key.type(alias))
            for alias, name in self.key.names.items()
        )
        retired = {quote(name): quote("t", name) for name in self.retired.names.values()}
        rest = f"FROM {load.name} AS t LEFT JOIN ({latest}) AS n ON {' AND '.join(same)} WHERE {undated}"
        rows, count = self.engine.scratch(load.select(row | self.validity("1", start, "NULL"), rest, retired))
        columns = ", ".join((load.columns, *retired))
        self.engine.replace(load.name, columns, f"SELECT {columns} FROM {rows}", undated)
        load.notes.append(f"Members that became their own first version: {count}.")

    def arriving(self) -> str:
        """One source row for each member and start `t`."""
        load, table, engine = self.load, self.table, self.engine
        sources = [each.source for each in table.attributes]
        needed = filter(
            None, (*table.key, *sources, *table.order_by, table.effective, table.surrogate_source)
        )
        if isinstance(table.rows, Query):
            relation, source = load.query(table.rows, needed)
        else:
            relation, source = calendar_rows(load, table.rows, needed)
        values = self.key.put(source[name] for name in table.key)
        values |= self.attributes.put(source[name] for name in sources)
        values |= {alias: load.null(name) for alias, name in self.surrogate.names.items()}
        values["t"] = literal(max(load.load_date, load.extent[1] or load.load_date))
        if table.surrogate_source:
            values |= self.surrogate.put([source[table.surrogate_source]])
        if table.effective:
            values["t"] = load.put(self.rules.load_date, source[table.effective])
        load.check(relation)

        keyless = " AND ".join(f"{source[name].sql} IS NULL" for name in table.key)
        quarantine(load, VaultRules.quarantine_table, f"{relation} WHERE {keyless}", source, "NULL_KEY", {})
        order = numbered("o", (source[name].sql for name in table.order_by))
        rows = f"(SELECT {aliased(values | order)} FROM {relation} WHERE NOT ({keyless}))"
        if table.effective and engine.first(f"SELECT 1 FROM {rows} AS s WHERE t IS NULL"):
            raise LoadError(f"{table.effective} gives the start of each version, but is NULL in some rows.")
        grain = [*self.key, "t"]
        if order:
            place = f"rank() {over(grain, *(f'{each} DESC NULLS LAST' for each in order))}"
            rows = f"(SELECT * FROM {layered(rows, {'place': place})} AS s WHERE place = 1)"
        without_repeats = one_per([*grain, *self.attributes.grouping()], values, rows)
        distinct, _ = engine.scratch(f"SELECT {', '.join(values)} FROM {without_repeats} AS s")
        load.refuse_conflicts(distinct, grain, self.key.row())
        return distinct

    def stored(self) -> str:
        load, rules = self.load, self.rules
        values = {
            "loaded": load.column(rules.load_date),
            "t": literal(datetime.min),
            "until": literal(datetime.max),
        }
        if self.table.versioned:
            values |= {"t": load.column(rules.valid_from), "until": load.column(rules.valid_to)}
        for columns in (self.key, self.surrogate, self.attributes, self.previous, self.retired):
            values |= columns.stored()
        return f"(SELECT {aliased(values)} FROM {load.name})"

    def timeline(self, old: str, new: str) -> str:
        """Stored versions (`kept`) and arriving rows. A row that starts when a version does corrects it."""
        stored = self.key.each("o.{}") | self.surrogate.each("o.{}") | self.previous.each("o.{}")
        stored |= self.attributes.each("CASE WHEN n.t IS NULL THEN o.{0} ELSE n.{0} END")
        arriving = self.key.each("n.{}") | self.surrogate.each("n.{}")
        arriving |= {alias: self.load.null(name) for alias, name in self.previous.names.items()}
        arriving |= self.attributes.each("n.{}")
        on = f"ON {self.member('o', 'n')} AND o.t = n.t"
        return f"""(SELECT {aliased(stored)}, o.t, 1 AS kept FROM {old} AS o LEFT JOIN {new} AS n {on}
            UNION ALL
            SELECT {aliased(arriving)}, n.t, 0 FROM {new} AS n LEFT JOIN {old} AS o {on} WHERE o.t IS NULL)"""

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
        for a in self.with_policy("type3"):  # carry the value before forward from each change
            own = self.attributes.only(each == a for each in self.attributes)
            moved = f"kept = 0 AND NOT {own.same('{}', before)}"
            earlier = self.load.put(self.previous.names[f"p{a}"], *own.values(before))
            layers[0][f"set_{a}"] = f"CASE WHEN kept = 1 OR {moved} THEN 1 ELSE 0 END"
            layers[0][f"was_{a}"] = f"CASE WHEN {moved} THEN {earlier} ELSE p{a} END"
            layers[1][f"run_{a}"] = f"sum(set_{a}) {in_time}"
            layers[2][f"last_p{a}"] = f"first_value(was_{a}) {over([*key, f'run_{a}'], 't')}"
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
        row[self.rules.load_date] = f"CASE WHEN {unchanged} THEN o.loaded ELSE {literal(load.load_date)} END"
        row |= self.validity("v.version", "v.since", "v.until")
        if table.surrogate_source:
            row[table.surrogate] = "coalesce(o.sk0, v.sk0)"
        elif table.surrogate:
            highest = f"SELECT greatest(coalesce(max({load.column(table.surrogate)}), 0), 0) FROM {load.name}"
            count = f"row_number() {over(['o.sk0 IS NULL'], *self.key.grouping('v.{}'), 'v.since')}"
            row[table.surrogate] = f"coalesce(o.sk0, ({highest}) + {count})"
        retired = {quote(name): sql for name, sql in self.retired.row("o.{}").items()}
        rest = f"FROM {versions} AS v LEFT JOIN {old} AS o ON {self.member('v', 'o')} AND o.t = v.kept_since"
        return load.select(row, rest, also=retired)

    def validity(self, version: str, start: str, end: str) -> dict[str, str]:
        rules = self.rules
        if not self.table.versioned:
            return {}
        return {
            rules.version: version,
            rules.valid_from: start,
            rules.valid_to: f"coalesce({end}, {literal(rules.open_end)})",
            rules.current: self.load.put(rules.current, Value(f"({end} IS NULL)", types.BOOLEAN)),
        }

    def unknown_member(self, arriving: str) -> list[str]:
        """Its row, if the table should have one and does not."""
        load, table = self.load, self.table
        by_own_key = len(table.key) == 1 and isinstance(table.rows, Query)
        name = member_key(table)
        if not (table.surrogate or by_own_key) or (key := unknown_key(load.stored(name).type)) == "NULL":
            return []
        taken = [f"{load.name} WHERE {load.column(name)} = {key}"] * (not load.empty)
        taken += [f"{arriving} WHERE k0 = {key}"] * (not table.surrogate)
        if any(self.engine.first(f"SELECT 1 FROM {rows}") for rows in taken):
            return []
        row = {name: key, self.rules.load_date: literal(load.load_date)}
        return [load.select(row | self.validity("1", literal(OPEN_START), "NULL"))]
