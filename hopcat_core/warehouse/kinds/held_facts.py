"""The rows that an `append` or `merge` fact holds, each with its origin and with its keys as they are now.

A row's origin is what the query gave for its roles, such as customer 7 on 2 January. A `Memory` keeps it, so
the row gets its key when customer 7 arrives later, though the query no longer returns the row. A row that
came another way has no origin until the query returns it.

Once the model has gained a column, a NULL there is either the query's or was never filled. So the memory also
keeps each row's `FILLED`: the moment of the newest added column when the query last returned the row.
"""

from collections.abc import Iterable
from datetime import timedelta

from hopcat_core.base.layout import Column
from hopcat_core.base.types import TIMESTAMP
from hopcat_core.models.kinds.fact import Fact, Role
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.apply.working import Working
from hopcat_core.warehouse.kinds.fact_rows import FactRows
from hopcat_core.warehouse.kinds.memory import Memory
from hopcat_core.warehouse.kinds.roles import is_versioned, members, unknown_key
from hopcat_core.warehouse.sql.clauses import aliased, layered, over

FILLED = "hopcat_filled"


class HeldFacts:
    def __init__(self, load: Load[Fact], rows: FactRows) -> None:
        self.load, self.engine, self.rows = load, load.engine, rows
        self.modelled = Working(load, "hopcat_was_", (column.name for column in load.wanted))
        gained = load.gained
        self.filled = self.modelled.only(
            load.stored(name).name not in gained for name in self.modelled.names.values()
        )
        """The model's columns that the stored rows have values in."""
        self.memory = self._memory()
        self.in_step = True
        """Whether the memory has exactly the table's rows."""

    def _memory(self) -> Memory | None:
        load, origins = self.load, self.rows.origins
        if not (origins or load.gained or (load.state.since and not load.empty)):
            return None
        values = self.rows.origin_values("")
        columns = {self.engine.quote(column.name): column for column in self.modelled.columns().values()}
        columns |= {own: Column(own, values[name].type) for own, name in origins.items()}
        return Memory(load, columns | {FILLED: Column(FILLED, TIMESTAMP)}, origins.values())

    @property
    def filled_now(self) -> str:
        """The `FILLED` of a row that the query returns in this load."""
        return self.engine.cast(
            self.engine.literal(max(self.load.state.since.values(), default=None)), TIMESTAMP
        )

    def note_unfilled(self, names: Iterable[str]) -> None:
        """Some rows have no value in these new columns. Each such moment is later than the one before."""
        since = self.load.state.since
        moment = max([self.load.load_date, *(earlier + timedelta.resolution for earlier in since.values())])
        since |= dict.fromkeys(names, moment)

    def is_unfilled(self, name: str, alias: str) -> str:
        """The condition that a row of `now` was never given a value in a column. Empty if every row was."""
        if not (added := self.load.state.since.get(self.load.stored(name).name)):
            return ""
        came_before = f"coalesce({alias}.{FILLED} < {self.engine.literal(added)}, {self.engine.true})"
        return f"({self.load.column(name, alias)} IS NULL AND {came_before})"

    def now(self) -> str:
        """The table's columns with today's keys, the origins, `hopcat_known` where a row has those, `FILLED`,
        a number `hopcat_row`, and the model's columns as stored under the working names of `modelled`."""
        load, joins = self.load, list[str]()
        row = {self.engine.quote(name): self.engine.quote("h", name) for name in load.layout.names}
        for role, key in self.rows.keys(self.rows.origin_values("h")).items():
            stored, keeps = load.column(role.column, "h"), "NOT h.hopcat_known"
            if self.is_pinned(role):
                joins.append(self.version_join(role, stored, f"v{len(joins)}"))
                keeps += f" OR v{len(joins) - 1}.sk IS NOT NULL"
            if role.calendar:  # a row without an origin may have no day
                stored = f"coalesce({stored}, 0)"
            found = self.engine.cast(key.value.sql, load.stored(role.column).type)
            row[load.column(role.column)] = f"CASE WHEN {keeps} THEN {stored} ELSE {found} END"
            joins.append(key.join)
        row |= {own: f"h.{own}" for own in (*self.rows.origins, FILLED, "hopcat_known")}
        row |= {alias: load.column(name, "h") for alias, name in self.modelled.names.items()}
        row["hopcat_row"] = "row_number() OVER ()"
        return self.engine.scratch(
            f"SELECT {aliased(row)} FROM {self._with_origins()} AS h {' '.join(joins)}"
        )[0]

    def is_pinned(self, role: Role) -> bool:
        """Without `as_of`, a row goes on pointing at the version that was current when it came."""
        return is_versioned(role) and not self.load.table.as_of

    def version_join(self, role: Role, key: str, alias: str) -> str:
        """Gives `sk`, unless the key is the unknown member's or its version has gone."""
        name, _, stored = members(self.load, role)
        known = (
            f"SELECT DISTINCT {stored.sql} AS sk FROM {name} WHERE {stored.sql} <> {unknown_key(stored.type)}"
        )
        if unknown_key(stored.type) == "NULL":
            known = f"SELECT DISTINCT {stored.sql} AS sk FROM {name}"
        return f"LEFT JOIN ({known}) AS {alias} ON {alias}.sk = {key}"

    def _with_origins(self) -> str:
        load, memory = self.load, self.memory
        if memory is None:
            added = f"{self.filled_now} AS {FILLED}, {self.engine.true} AS hopcat_known"
            return f"(SELECT *, {added} FROM {load.name})"
        self.in_step = not load.gained and self._agrees(memory)
        if self.in_step and len(load.layout.columns) == len(load.wanted):
            return f"(SELECT *, {self.engine.true} AS hopcat_known FROM {memory.rows} AS m)"
        columns = list(self.filled.stored().values())
        nth = {"hopcat_nth": f"row_number() {over(columns)}"}
        same = [*self._same("t", "m", self.filled.names.values()), "t.hopcat_nth = m.hopcat_nth"]
        remembered = ", ".join(f"m.{own}" for own in (*self.rows.origins, FILLED))
        known = "m.hopcat_nth IS NOT NULL" if self.rows.origins else self.engine.true
        own_columns = self.engine.quote_all(load.layout.names, "t")
        return f"""(SELECT {own_columns}, {remembered}, {known} AS hopcat_known
            FROM {layered(load.name, nth)} AS t
            LEFT JOIN {layered(memory.rows, nth)} AS m ON {" AND ".join(same)})"""

    def _agrees(self, memory: Memory) -> bool:
        row_hash = self.engine.row_hash(
            [(self.engine.quote(column.name), column.type) for column in self.modelled.columns().values()]
        )
        ours, theirs = (
            self.engine.first(f"SELECT count(*), sum({row_hash}) FROM {name}")
            for name in (self.load.name, memory.name)
        )
        return ours == theirs

    def _same(self, a: str, b: str, names: Iterable[str]) -> list[str]:
        load = self.load
        return [
            self.engine.match(load.column(name, a), load.column(name, b), load.stored(name).type)
            for name in names
        ]
