"""Loads a fact that keeps its rows: under `append` it gets those it lacks, and `merge` also updates them.

    stored           query returns      append, no grain     merge by order
    order 1, 5.00    order 2, 7.00      order 1, 5.00        order 1, 5.00
    order 2, 6.00    order 3, 1.00      order 2, 6.00        order 2, 7.00
                                        order 2, 7.00        order 3, 1.00
                                        order 3, 1.00

Each arriving row is paired with the stored row that is the same fact, if there is one. That is the row with
its grain or, without a grain, with all its values. A member counts by its natural key, so a new version of it
does not make a new fact.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence

from hopcat_core.base import personal
from hopcat_core.base.errors import LoadError
from hopcat_core.base.text import counted
from hopcat_core.models.kinds.fact import Fact, Role
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.kinds.fact_rows import FactRows
from hopcat_core.warehouse.kinds.held_facts import FILLED, HeldFacts
from hopcat_core.warehouse.kinds.pairs import Identity, Pairs
from hopcat_core.warehouse.kinds.roles import (
    add_unknown_day,
    day_number,
    is_versioned,
    members,
    unknown_key,
)
from hopcat_core.warehouse.sql.clauses import aliased, numbered, one_per, over
from hopcat_core.warehouse.sql.values import Value, as_text


def load(load: Load[Fact]) -> None:
    _KeptFacts(load).run()


class _KeptFacts:
    def __init__(self, load: Load[Fact]) -> None:
        self.load, self.table, self.engine = load, load.table, load.engine
        self.news = load.only_new and not load.table.grain
        """Whether each arriving row is a new fact, also one that equals a stored row."""
        self.rows = FactRows(load)
        self.held = HeldFacts(load, self.rows)
        self.roles = {role.column.casefold(): role for role in self.table.roles if role.how != "copy"}
        self.origins = self.rows.origin_values("r")
        filled = list(self.held.filled.names.values())
        grain_is_filled = set(map(load.column, self.table.grain)) <= set(map(load.column, filled))
        self.grain = list(self.table.grain) if grain_is_filled else []
        self.identifying = self.grain or filled
        """The columns that tell the stored rows apart."""
        self.erased: list[str] = []
        """The columns in which an erasure may have left NULL on one side only."""

    def run(self) -> None:
        load, memory = self.load, self.held.memory
        arriving = self._arriving()
        if load.empty:
            load.state.since = {}
            load.append(f"SELECT {load.columns} FROM {arriving}")
            if memory:
                memory.add(self._remembered(arriving))
            return
        held = self.held.now()
        self.erased = load.erased_by_value(
            {name: self._stored(name) for name in self.held.filled.names.values()}
        )
        arriving, _ = self.engine.scratch(f"SELECT *, row_number() OVER () AS hopcat_row FROM {arriving}")
        pairs = Pairs(self.engine, held, arriving)
        whole = " AND NOT ".join(("hopcat_known", *self._unfilled().values()))
        pairs.add(self._by_origin(), self.engine.false if self.news else whole)
        if not self.news and self.engine.first(f"SELECT 1 FROM {held} WHERE NOT hopcat_known"):
            self._pair_strangers(pairs)
        if not (self.news or self.grain):
            self._pair_unfilled(pairs)
            self._pair_erased(pairs)
        self._refuse_unasked(pairs)
        if load.gained and self.engine.first(f"SELECT 1 FROM {pairs.unpaired_old} AS o"):
            self.held.note_unfilled(load.gained)
        self._write(self._outcome(pairs), pairs.unpaired_new)

    def _arriving(self) -> str:
        load, grain = self.load, self.table.grain
        rows, _ = self.rows.arriving(with_origins=True)
        if not grain:
            return rows
        columns = [load.column(column.name) for column in load.wanted]
        without_repeats = one_per(columns, self.rows.origins or columns, rows)
        rows, _ = self.engine.scratch(f"SELECT * FROM {without_repeats} AS r")
        shown = {name: load.column(name) for name in grain}
        load.refuse_conflicts(rows, list(shown.values()), shown, "Mend the query, or extend the grain.")
        return rows

    # Which rows are the same fact

    def _stored(self, name: str, alias: str = "r") -> Value:
        return Value(self.load.column(name, alias), self.load.stored(name).type)

    def _meant(self, name: str, alias: str = "r") -> Iterator[Value]:
        """What a column stands for: a member's natural key, or a day, where the stored key may not tell."""
        role, origins = self.roles.get(name.casefold()), self.rows.origin_values(alias)
        if role and role.how == "date_key":
            yield day_number(self.load, origins[role.fields[0]])
        elif role and role.dimension.kind == "dimension":
            yield from (origins[field] for field in role.fields)
            if self.table.as_of and is_versioned(role):
                yield self._stored(name, alias)
        else:
            yield self._stored(name, alias)

    def _by_origin(self, without: Collection[str] = ()) -> Identity:
        if self.grain:
            return Identity([value for name in self.grain for value in self._meant(name)])
        copied = (name for name in self.identifying if name.casefold() not in self.roles)
        return Identity(
            [*(self._stored(name) for name in copied if name not in without), *self.origins.values()]
        )

    def _unfilled(self) -> dict[str, str]:
        """For each added column that tells rows apart: the condition that a row `r` lacks its value."""
        copied = (name for name in self.identifying if name.casefold() not in self.roles)
        return {
            name: test for name in copied if not self.grain and (test := self.held.is_unfilled(name, "r"))
        }

    def _pair_unfilled(self, pairs: Pairs) -> None:
        """A row that the query did not return when a column was added gets its value when it comes again."""
        for lacking, fits in self._patterns(pairs, "hopcat_known", self._unfilled()):
            identity = self._by_origin(without=lacking)
            pairs.add(identity if identity.values else self._by_origin(), fits)

    def _pair_erased(self, pairs: Pairs) -> None:
        """A row is the same fact with and without a value that was erased."""
        identity = self._by_origin(without=self.erased)
        if self.erased and identity.values:
            lacks = " OR ".join(f"{self._stored(name).sql} IS NULL" for name in self.erased)
            pairs.add(identity, lacks, of_new=True)
            pairs.add(identity, lacks)

    def _patterns(
        self, pairs: Pairs, among: str, tests: Mapping[str, str]
    ) -> Iterator[tuple[list[str], str]]:
        """Sorts the unpaired stored rows that meet `among` by which of the named `tests` they pass. Yields
        the names of each set of tests, smallest first, and the condition for its rows."""
        if not tests:
            return
        rows = f"{pairs.unpaired_old} AS r WHERE {among}"
        patterns = self.engine.rows(f"SELECT DISTINCT {', '.join(tests.values())} FROM {rows}")
        for pattern in sorted(filter(any, patterns), key=lambda pattern: (sum(pattern), tuple(pattern))):
            passed = dict(zip(tests, pattern, strict=True))
            fits = (f"{test} = {self.engine.literal(passed[name])}" for name, test in tests.items())
            yield [name for name in tests if passed[name]], " AND ".join((among, *fits))

    def _pair_strangers(self, pairs: Pairs) -> None:
        """Rows without an origin go by their stored keys: the same, then those of the same member, and last
        an unknown member for any."""
        pairs.add(Identity(list(map(self._stored, self.identifying))), "NOT hopcat_known")
        roles = [role for name in self.identifying if (role := self.roles.get(name.casefold()))]
        if any(map(is_versioned, roles)):
            pairs.add(self._by_member(self.identifying), "NOT hopcat_known")
        unknown = {
            role.column: self._is_unknown(role) for role in roles if role.dimension.kind == "dimension"
        }
        for open_, fits in self._patterns(pairs, "NOT hopcat_known", unknown):
            rest = [name for name in self.identifying if name.casefold() not in map(str.casefold, open_)]
            pairs.add(self._by_member(rest), fits)

    def _is_unknown(self, role: Role) -> str:
        """Whether a row's key leads to no member: it is NULL, the unknown member's, or dangling."""
        column, unknown = self.load.column(role.column), unknown_key(self.load.stored(role.column).type)
        test = f"{column} IS NULL OR coalesce({column} = {unknown}, {self.engine.false})"
        if days := role.calendar:
            test += f" OR {column} NOT BETWEEN {days.start:%Y%m%d} AND {days.end:%Y%m%d}"
        return f"({test})"

    def _by_member(self, names: Sequence[str]) -> Identity:
        """All versions of a member count as one."""
        values, joins = [], []
        for i, name in enumerate(names):
            value, role = self._stored(name), self.roles.get(name.casefold())
            if role and is_versioned(role):
                table, natural, key = members(self.load, role)
                first = f"min({key.sql}) {over(part.sql for part in natural)}"
                versions = f"""SELECT sk, min(member) AS member
                    FROM (SELECT {key.sql} AS sk, {first} AS member FROM {table}) AS v GROUP BY sk"""
                joins.append(f"LEFT JOIN ({versions}) AS d{i} ON d{i}.sk = {value.sql}")
                value = value._replace(sql=f"coalesce(d{i}.member, {value.sql})")
            values.append(value)
        return Identity(values, joins)

    # What is refused

    def _refuse_unasked(self, pairs: Pairs) -> None:
        table, engine = self.table, self.engine
        if table.mode is None and (others := engine.count(f"{pairs.unpaired_old} AS o")):
            raise LoadError(
                f"It holds {counted(others, 'row')} that its query no longer returns (or holds more often), "
                f"and lacks {engine.count(f'{pairs.unpaired_new} AS n')} that it does. Say what should "
                f"happen, in hopcat.yaml: `tables: {{{table.name}: {{mode: append}}}}` keeps those rows, as "
                "a snapshot needs; `mode: replace` makes it equal to its query and keeps a backup; "
                "`mode: merge` with a `grain` updates them."
            )
        if table.mode == "merge" or not self.grain:
            return
        differs = [engine.false]
        for name in self.held.filled.names.values():
            known = "o.hopcat_known" if name.casefold() in self.roles else engine.true
            if unfilled := self.held.is_unfilled(name, "o"):
                known += f" AND NOT {unfilled}"
            if name in self.erased:
                known += "".join(f" AND {self._stored(name, side).sql} IS NOT NULL" for side in "on")
            values = zip(self._meant(name, "o"), self._meant(name, "n"), strict=True)
            differs += [f"({known} AND {old.sql} IS DISTINCT FROM {new.sql})" for old, new in values]
        shown = ", ".join(as_text(engine, self._stored(name, "n")) for name in self.grain)
        if found := engine.first(
            f"SELECT {shown} FROM {pairs.side_by_side('JOIN')} WHERE {' OR '.join(differs)}"
        ):
            row = ", ".join(
                f"{name} = {personal.shown(engine.literal(value), name)}"
                for name, value in zip(self.grain, found, strict=True)
            )
            raise LoadError(
                f"The row with {row} comes again with other values, and `append` changes no row. "
                "`mode: merge` takes the new values. To keep both, extend the grain."
            )

    # Writing

    def _outcome(self, pairs: Pairs) -> str:
        """Each stored row as it is to be. `hopcat_changed` marks those that differ, and `hopcat_learned`
        those that the memory has wrong or lacks."""
        load, paired = self.load, "n.hopcat_row IS NOT NULL"
        row = {self.engine.quote(name): self.engine.quote("o", name) for name in load.layout.names}
        joins: list[str] = []
        for name in self.held.modelled.names.values():
            old, takes_new = load.column(name, "o"), paired
            role = self.roles.get(name.casefold())
            if role and self.held.is_pinned(role) and self.table.mode != "merge":
                joins.append(self.held.version_join(role, old, f"v{len(joins)}"))
                takes_new += f" AND v{len(joins) - 1}.sk IS NULL"
            row[load.column(name)] = f"CASE WHEN {takes_new} THEN {load.column(name, 'n')} ELSE {old} END"
        was = self.held.modelled
        changed = [
            f"{row[load.column(name)]} IS DISTINCT FROM o.{alias}" for alias, name in was.names.items()
        ]
        told = {own: f"n.{own}" for own in self.rows.origins} | {FILLED: self.held.filled_now}
        learned = ["NOT o.hopcat_known", *(f"{new} IS DISTINCT FROM o.{own}" for own, new in told.items())]
        row |= {own: f"CASE WHEN {paired} THEN {new} ELSE o.{own} END" for own, new in told.items()}
        row |= was.each("o.{}") | {
            "hopcat_known": f"o.hopcat_known OR {paired}",
            "hopcat_changed": " OR ".join(changed),
            "hopcat_learned": f"{paired} AND ({' OR '.join(learned)})",
        }
        return f"(SELECT {aliased(row)} FROM {pairs.side_by_side('LEFT JOIN')} {' '.join(joins)})"

    def _write(self, outcome: str, new: str) -> None:
        load, engine, memory = self.load, self.engine, self.held.memory
        new, added = engine.scratch(f"SELECT * FROM {new} AS n")
        touched, count = engine.scratch(
            f"SELECT * FROM {outcome} AS o WHERE hopcat_changed OR hopcat_learned"
        )
        changed = engine.count(f"{touched} WHERE hopcat_changed")
        load.refuse_if_late(bool(added or (changed and not load.gained)))
        rows, where = self._like(outcome, touched) if count else (touched, engine.false)
        if changed:
            for role in self.table.roles:
                add_unknown_day(load, role, touched)
            load.writer.replace(load.site, load.layout.names, rows, where)
            load.counts.changed = changed
        if gained := load.gained:
            load.notes.append(
                f"Earlier rows that its query no longer returns have NULL in {', '.join(gained)}."
            )
        if added:
            load.append(f"SELECT {load.columns} FROM {new}")
        if memory is None:
            return
        if not self.held.in_step:
            memory.replace(f"(SELECT * FROM {outcome} AS o WHERE hopcat_known)")
        elif count:
            memory.replace(rows, where)
        if added:
            memory.add(self._remembered(new))
        if self.grain and self.roles and added:
            self._refuse_shared_grain()

    def _remembered(self, arriving: str) -> str:
        """Rows of the query, as the memory keeps them."""
        return f"(SELECT *, {self.held.filled_now} AS {FILLED} FROM {arriving})"

    def _like(self, outcome: str, touched: str) -> tuple[str, str]:
        """The rows that SQL cannot tell from the touched ones, and the condition that finds them."""
        load, was = self.load, self.held.modelled
        identifying = set(map(load.column, self.identifying))
        own = was.only(load.column(name) in identifying for name in was.names.values())
        if not own.names:
            return self.engine.scratch(f"SELECT * FROM {outcome} AS o")[0], ""
        same = f"JOIN (SELECT DISTINCT {own} FROM {touched}) AS k ON {own.match('o', 'k')}"
        rows, _ = self.engine.scratch(f"SELECT o.* FROM {outcome} AS o {same}")
        keys = f"(SELECT {aliased(numbered('k', own))} FROM {touched})"
        return rows, load.within(keys, own.names.values())

    def _refuse_shared_grain(self) -> None:
        """Two members that a dimension lacks get one key, which may give their rows one grain."""
        load = self.load
        if any(name.casefold() in self.roles for name in self.grain):
            shown = {name: load.column(name) for name in self.grain}
            advice = "Load the members that it lacks first, or extend the grain."
            load.refuse_conflicts(load.name, list(shown.values()), shown, advice)
