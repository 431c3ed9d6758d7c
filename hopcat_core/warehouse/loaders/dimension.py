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
from hopcat_core.models.table import OPEN_START
from hopcat_core.models.vault import VaultRules
from hopcat_core.warehouse.load import Load, aliased, numbered, one_per
from hopcat_core.warehouse.loaders.calendar import calendar_rows
from hopcat_core.warehouse.loaders.quarantine import quarantine
from hopcat_core.warehouse.values import Value, as_text


def unknown_key(type_: DataType) -> str:
    """The key of the member that a fact points at when its own is not found."""
    return {"text": "'?'", "integer": "0", "decimal": "0", "float": "0"}.get(type_.kind, "NULL")


def load(load: Load[Dimension]) -> None:
    _DimensionLoad(load).run()


class _DimensionLoad:
    def __init__(self, load: Load[Dimension]) -> None:
        self.load, self.table, self.engine, self.rules = load, load.table, load.engine, load.table.rules
        self.key = numbered("k", self.table.key)
        self.attributes = {f"a{i}": each for i, each in enumerate(self.table.attributes)}
        self.previous = {
            f"p{alias}": each.previous for alias, each in self.attributes.items() if each.previous
        }
        self.k = ", ".join(self.key)

    def same_key(self, a: str, b: str) -> str:
        if len(self.key) == 1:
            return f"{a}.k0 = {b}.k0"
        return " AND ".join(
            self.engine.match(f"{a}.{k}", f"{b}.{k}", self.load.stored(n).type) for k, n in self.key.items()
        )

    def same(self, a: str, b: str, *policies: str) -> str:
        """`a` and `b` are formats for an attribute's working name."""
        chosen = {
            alias: each for alias, each in self.attributes.items() if each.policy in policies or not policies
        }
        return self.load.same(
            (a.format(alias), b.format(alias), self.load.stored(each.name).type)
            for alias, each in chosen.items()
        )

    def run(self) -> None:
        load, engine = self.load, self.engine
        arriving = self.arriving()
        stored = self.stored()
        known = f"LEFT JOIN {stored} AS o ON {self.same_key('n', 'o')} AND o.t <= n.t AND n.t < o.until"
        members, count = engine.scratch(
            f"SELECT DISTINCT {', '.join(f'n.{k}' for k in self.key)} FROM {arriving} AS n\n"
            f"{known} AND {self.same('n.{}', 'o.{}')} WHERE o.t IS NULL"
        )
        unknown = self.unknown_member()
        if not count:
            return load.append(*unknown)
        old, _ = engine.scratch(
            f"SELECT o.* FROM {stored} AS o JOIN {members} AS m ON {self.same_key('o', 'm')}"
        )
        new = f"(SELECT n.* FROM {arriving} AS n JOIN {members} AS m ON {self.same_key('n', 'm')})"
        modelled = {load.stored(each.name).name for each in load.wanted}
        extra = [name for name in load.layout.names if name not in modelled]
        rows, count = engine.scratch(self.versions(old, new, extra))
        where = load.within(members, self.table.key)
        lacks, stale = load.differences(rows, count, where)
        load.refuse_if_late(bool(lacks or stale))
        for select in unknown:
            lacks += engine.execute(f"INSERT INTO {rows} ({load.columns})\n{select}")
        return load.replace(rows, (lacks, stale), where, extra)

    def arriving(self) -> str:
        """One source row for each member and start."""
        load, table, engine = self.load, self.table, self.engine
        needed = (
            *table.key,
            *(each.source for each in table.attributes),
            *table.order_by,
            table.effective,
            table.surrogate_source,
        )
        if isinstance(table.rows, Query):
            relation, source = load.query(table.rows, filter(None, needed))
        else:
            relation, source = calendar_rows(load, table.rows, filter(None, needed))
        values = {k: load.put(name, source[name]) for k, name in self.key.items()}
        values |= {alias: load.put(each.name, source[each.source]) for alias, each in self.attributes.items()}
        if table.surrogate:
            values["sk"] = (
                load.put(table.surrogate, source[table.surrogate_source])
                if table.surrogate_source
                else load.null(table.surrogate)
            )
        values["t"] = (
            load.put(self.rules.load_date, source[table.effective])
            if table.effective
            else literal(load.load_date)
        )
        load.check(relation)

        keyless = " AND ".join(f"{source[name].sql} IS NULL" for name in table.key)
        quarantine(load, VaultRules.quarantine_table, f"{relation} WHERE {keyless}", source, "NULL_KEY", {})
        if table.effective and engine.first(
            f"SELECT 1 FROM {relation} WHERE {values['t']} IS NULL AND NOT ({keyless})"
        ):
            raise LoadError(f"{table.effective} gives the start of each version, but is NULL in some rows.")
        order = numbered("o", (source[name].sql for name in table.order_by))
        rows = f"(SELECT {aliased(values | order)} FROM {relation} WHERE NOT ({keyless})) AS s"
        grain = [*self.key, "t"]
        if order:
            last = f"rank() OVER (PARTITION BY {', '.join(grain)} ORDER BY {', '.join(f'{o} DESC NULLS LAST' for o in order)})"
            rows = f"(SELECT * FROM (SELECT *, {last} AS place FROM {rows}) AS s WHERE place = 1) AS s"
        payload = [
            load.comparable(alias, load.stored(each.name).type) for alias, each in self.attributes.items()
        ]
        distinct, _ = engine.scratch(
            f"SELECT {', '.join(values)} FROM {one_per(grain + payload, values, rows)} AS s"
        )
        shown = {name: as_text(engine, Value(k, load.stored(name).type)) for k, name in self.key.items()}
        advice = f"Name the columns that order them: `order_by` of {table.name}, in its model or under `tables` in hopcat.yaml."
        load.refuse_conflicts(distinct, grain, shown, advice)
        return distinct

    def stored(self) -> str:
        load, table, rules = self.load, self.table, self.rules
        names = self.key | {alias: each.name for alias, each in self.attributes.items()} | self.previous
        names |= {"loaded": rules.load_date} | ({"sk": table.surrogate} if table.surrogate else {})
        values = {alias: load.column(name, "t") for alias, name in names.items()}
        start, end = literal(datetime.min), literal(datetime.max)
        if table.versioned:
            start, end = load.column(rules.valid_from, "t"), load.column(rules.valid_to, "t")
        values |= {"t": start, "until": end} | {
            f"x{i}": quote("t", name) for i, name in enumerate(load.layout.names)
        }
        return f"(SELECT {aliased(values)} FROM {load.name} AS t)"

    def unknown_member(self) -> list[str]:
        load, table = self.load, self.table
        if not table.surrogate or (key := unknown_key(load.stored(table.surrogate).type)) == "NULL":
            return []
        if not load.empty and self.engine.first(
            f"SELECT 1 FROM {load.name} WHERE {load.column(table.surrogate)} = {key}"
        ):
            return []
        row = {table.surrogate: key, self.rules.load_date: literal(load.load_date)}
        if table.versioned:
            row |= self.validity("1", literal(OPEN_START), "NULL")
        return [load.select(row)]

    def validity(self, version: str, start: str, end: str) -> dict[str, str]:
        rules = self.rules
        current = self.load.put(rules.current, Value(f"({end} IS NULL)", types.BOOLEAN))
        return {
            rules.version: version,
            rules.valid_from: start,
            rules.valid_to: f"coalesce({end}, {literal(rules.open_end)})",
            rules.current: current,
        }

    def timeline(self, old: str, new: str) -> str:
        """Stored versions and arriving rows. A row that starts when a version does corrects it."""
        load, table = self.load, self.table
        keys = {k: f"{{0}}.{k}" for k in (*self.key, "t", *["sk"] * bool(table.surrogate))}
        stored = {k: sql.format("o") for k, sql in keys.items()}
        stored |= {
            alias: f"CASE WHEN n.t IS NULL THEN o.{alias} ELSE n.{alias} END" for alias in self.attributes
        }
        stored |= {alias: f"o.{alias}" for alias in self.previous}
        arriving = {k: sql.format("n") for k, sql in keys.items()} | {
            alias: f"n.{alias}" for alias in self.attributes
        }
        arriving |= {alias: load.null(name) for alias, name in self.previous.items()}
        on = f"ON {self.same_key('o', 'n')} AND o.t = n.t"
        return f"""SELECT {aliased(stored)}, 1 AS kept FROM {old} AS o LEFT JOIN {new} AS n {on}
            UNION ALL SELECT {aliased(arriving)}, 0 FROM {new} AS n LEFT JOIN {old} AS o {on} WHERE o.t IS NULL"""

    def versions(self, old: str, new: str, extra: list[str]) -> str:
        load, table, k = self.load, self.table, self.k
        line = f"(PARTITION BY {k} ORDER BY t)"
        before = f"lag({{}}) OVER {line}"
        type3 = [alias for alias, each in self.attributes.items() if each.previous]

        # A run of equal type 2 values is one version, or as many as are already stored for it.
        marks = {
            "starts": f"CASE WHEN {before.format('t')} IS NOT NULL AND {self.same('{}', before, 'type2')} THEN 0 ELSE 1 END"
        }
        for alias in type3:
            type_ = load.stored(self.attributes[alias].name).type
            moved = f"kept = 0 AND NOT {load.same([(alias, before.format(alias), type_)])}"
            earlier = load.put(self.previous[f"p{alias}"], Value(before.format(alias), type_))
            marks |= {
                f"m{alias}": f"CASE WHEN kept = 1 OR {moved} THEN 1 ELSE 0 END",
                f"b{alias}": f"CASE WHEN {moved} THEN {earlier} ELSE p{alias} END",
            }
        runs = {"run": f"sum(starts) OVER {line}"} | {
            f"r{alias}": f"sum(m{alias}) OVER {line}" for alias in type3
        }
        parts = {"part": f"greatest(1, sum(kept) OVER (PARTITION BY {k}, run ORDER BY t))"}
        parts |= {
            f"q{alias}": f"first_value(b{alias}) OVER (PARTITION BY {k}, r{alias} ORDER BY t)"
            for alias in type3
        }
        version = f"PARTITION BY {k}, run, part"
        ends = {
            "since": f"min(t) OVER ({version})",
            "kept_since": f"min(CASE WHEN kept = 1 THEN t END) OVER ({version})",
            "place": f"row_number() OVER ({version} ORDER BY t DESC)",
        }
        rows = self.timeline(old, new)
        for step in (marks, runs, parts, ends):
            rows = f"SELECT *, {aliased(step)}\nFROM ({rows}) AS e"

        latest = f"first_value({{}}) OVER (PARTITION BY {k} ORDER BY since DESC)"
        values = {a: latest.format(a) if each.policy == "type1" else a for a, each in self.attributes.items()}
        values |= {f"p{alias}": f"q{alias}" for alias in type3}
        values |= {name: name for name in (*self.key, "since", "kept_since", *["sk"] * bool(table.surrogate))}
        values |= {
            "version": f"row_number() OVER (PARTITION BY {k} ORDER BY since)",
            "until": f"lead(since) OVER (PARTITION BY {k} ORDER BY since)",
        }

        row = {name: f"v.{alias}" for alias, name in (self.key | self.previous).items()}
        row |= {each.name: f"v.{alias}" for alias, each in self.attributes.items()}
        unchanged = f"o.t IS NOT NULL AND {self.same('v.{}', 'o.{}')}"
        row[self.rules.load_date] = f"CASE WHEN {unchanged} THEN o.loaded ELSE {literal(load.load_date)} END"
        if table.versioned:
            row |= self.validity("v.version", "v.since", "v.until")
        if table.surrogate:
            order = ", ".join(
                self.engine.bytewise(f"v.{a}") if load.stored(n).type.kind == "text" else f"v.{a}"
                for a, n in self.key.items()
            )
            highest = (
                f"(SELECT greatest(coalesce(max({load.column(table.surrogate)}), 0), 0) FROM {load.name})"
            )
            counted = f"{highest} + row_number() OVER (PARTITION BY o.sk IS NULL ORDER BY {order}, v.since)"
            row[table.surrogate] = f"coalesce(o.sk, {'v.sk' if table.surrogate_source else counted})"
        kept = {
            name: f"o.x{load.layout.names.index(name)}" for name in extra
        }  # columns that the model has dropped
        return load.select(
            row,
            "".join(f", {sql} AS {quote(name)}" for name, sql in kept.items())
            + f"\nFROM (SELECT {aliased(values)} FROM ({rows}) AS e WHERE place = 1) AS v\n"
            f"LEFT JOIN {old} AS o ON {self.same_key('v', 'o')} AND o.t = v.kept_since",
        )
