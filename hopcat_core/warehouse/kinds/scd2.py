"""Turns the rows of a parent's satellites into versions with half-open validity intervals.

satellite               versions
Oslo  (day 1)           Oslo  from day 1 to day 3
Rome  (day 3)           Rome  from day 3 to 9999-12-31
"""

from dataclasses import replace
from datetime import datetime, timedelta

from hopcat_core.base.errors import LoadError
from hopcat_core.models.kinds.satellite import Satellite
from hopcat_core.models.kinds.scd2 import Scd2, Scd2Input
from hopcat_core.models.kinds.status import Status
from hopcat_core.models.layout import TargetColumn
from hopcat_core.models.table import OPEN_START, Field
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.apply.working import Working
from hopcat_core.warehouse.kinds.growth import Growth
from hopcat_core.warehouse.plan.review import Review
from hopcat_core.warehouse.sql.clauses import aliased, layered, one_per, over, union
from hopcat_core.warehouse.sql.values import Value


def check(review: Review[Scd2]) -> None:
    _settle_start(review)
    _settle_retired(review)


def load(load: Load[Scd2]) -> None:
    _take_settled(load)
    table, hash_key = load.table, load.table.parent.hash_key
    satellites = (part.satellite for part in table.inputs)
    growth = Growth(load, filter(None, (*satellites, *table.statuses, table.hub)))
    scope = where = ""
    if growth.is_known and table.incremental:
        if not growth.grown:
            return
        keys = union(
            f"SELECT {load.read_column(grown, hash_key).sql} AS k0 FROM {rows}"
            for grown, rows in growth.grown.items()
        )
        scope, _ = load.engine.scratch(f"SELECT DISTINCT k0 FROM {keys} AS k")
        where = f"{load.column(hash_key, 't')} IN (SELECT k0 FROM {scope})"
    load.sync(_Build(load, scope).rows(), where)


def _settle_start(review: Review[Scd2]) -> None:
    """A table whose first versions start in 1900 stays so until its model says otherwise."""
    table, state = review.table, review.state
    if review.empty or table.open_start is not None:
        state.starts_in_1900 = False
    elif state.starts_in_1900 is None and review.layout.column(table.valid_from):
        in_1900 = f"{review.column(table.valid_from)} = {review.engine.literal(OPEN_START)}"
        state.starts_in_1900 = bool(review.engine.first(f"SELECT 1 FROM {review.name} WHERE {in_1900}"))


def _settle_retired(review: Review[Scd2]) -> None:
    """A column that has left the model keeps its values and versions. It is still built from its satellite,
    but only from the rows that the table had taken in by then."""
    state, inputs = review.state, review.table.inputs
    retired = [column for column in review.retired if column.name in state.origins or not state.origins]
    for part in inputs:
        for field in part.columns:
            stored = review.layout.column(field.name) or field
            state.origins[stored.name] = part.satellite.id, field.source
    until, state.until = state.until, {}
    for column in () if review.empty else retired:
        origin, source = state.origins.get(column.name, ("", column.name))  # unknown if Hop loaded it
        holders = [
            part.satellite
            for part in inputs
            if origin in ("", part.satellite.id) and review.read(part.satellite)[1].column(source)
        ]
        name = review.engine.quote(column.name)
        if len(holders) == 1:
            state.origins[column.name] = holders[0].id, source
            taken_in, _ = state.marks.get(holders[0].id, (None, 0))
            if taken_in:  # a late event may yet move those rows by microseconds
                taken_in += timedelta(microseconds=999 - taken_in.microsecond % 1000)
            just_before = review.load_date - timedelta(microseconds=1)
            state.until[column.name] = until.get(column.name) or taken_in or just_before
        elif review.engine.first(f"SELECT 1 FROM {review.name} WHERE {name} IS NOT NULL"):
            raise LoadError(
                f"Its column {column.name} has left the model, so building versions again would empty it. "
                f"Map it again, or drop it: `ALTER TABLE {review.name} DROP COLUMN {name}`. "
                "Drop the views over it first; the next load makes those of the models again."
            )


def _take_settled(load: Load[Scd2]) -> None:
    """Give the table that is loaded the start and the retired columns that `check` settled on. An
    `open_start` of None then means when the key was first known."""
    table, state = load.table, load.state
    start = OPEN_START if state.starts_in_1900 else None
    inputs = []
    for part in table.inputs:
        origins = ((name, *state.origins[name]) for name in state.until)
        retired = [Field(name, source) for name, origin, source in origins if origin == part.satellite.id]
        inputs.append(replace(part, columns=(*part.columns, *retired)))
    if isinstance(table.open_start, datetime):
        start = table.open_start
    load.table = replace(table, inputs=tuple(inputs), open_start=start)
    load.wanted = [
        *load.wanted,
        *(TargetColumn(name, load.stored(name).type, "retired") for name in state.until),
    ]


class _Build:
    """Builds the query for the versions. `scope` is a table of the hash keys to build; empty for all."""

    def __init__(self, load: Load[Scd2], scope: str) -> None:
        self.load, self.table, self.scope = load, load.table, scope
        self.grain = Working(load, "g", self.table.inputs[0].satellite.grain)
        self.attributes = Working(
            load, "a", (column.name for part in self.table.inputs for column in part.columns)
        )
        self.in_time = over(self.grain.grouping(), "t")
        until = load.state.until
        self.retired = {alias: until[name] for alias, name in self.attributes.names.items() if name in until}
        """For each column that has left the model, the last load date that it takes values from."""

    def events(self, of: Satellite | Status, time: str, values: dict[str, str]) -> str:
        """One row for each grain and moment `t`: the one loaded last."""
        load, engine = self.load, self.load.engine
        own = (of.satellite if isinstance(of, Status) else of).grain
        values = self.grain.put(load.read_column(of, name) for name in own) | values
        values["t"] = load.put(self.table.valid_from, load.read_column(of, time))
        values["loaded"] = load.read_column(of, of.rules.load_date).sql
        rows = load.read(of)[0]
        if self.scope:
            rows += f" WHERE {values['g0']} IN (SELECT k0 FROM {self.scope})"
        load.check(f"(SELECT * FROM {rows}) AS s")
        events = f"(SELECT {aliased(values)} FROM {rows})"
        if time != of.rules.load_date and engine.first(f"SELECT 1 FROM {events} AS e WHERE t IS NULL"):
            raise LoadError(f"{of.name}.{time} orders the history, but is NULL in some rows.")
        last = one_per([*self.grain.grouping(), "t"], ["loaded DESC", *values], events)
        return engine.scratch(f"SELECT * FROM {last} AS e")[0]

    def _attributes_of(self, *some: Scd2Input) -> Working:
        return self.attributes.only(part in some for part in self.table.inputs for _ in part.columns)

    def states(self) -> str:
        """Every moment at which any input changed, with the latest row of each input as of then."""
        load, table, grain = self.load, self.table, self.grain
        events: list[str] = []
        state = grain.each("m.{}") | {"t": "m.t", "gone": load.engine.false}
        for i, part in enumerate(table.inputs):
            satellite = part.satellite
            own = self._attributes_of(part)
            values = own.put(load.read_column(satellite, column.source) for column in part.columns)
            values["rs"] = load.engine.literal(part.label or satellite.name)
            if satellite.store_record_source and not part.label:
                values["rs"] = load.read_column(satellite, satellite.rules.record_source).sql
            events.append(self.events(satellite, part.time, values))
            state |= own.each(f"e{i}.{{}}") | {f"rs{i}": f"CASE WHEN e{i}.t = m.t THEN e{i}.rs END"}
            for alias in self.retired.keys() & own.names.keys():
                state[f"ended_{alias}"] = ended = (
                    f"coalesce(e{i}.loaded > {load.engine.literal(self.retired[alias])}, {load.engine.false})"
                )
                state[alias] = f"CASE WHEN NOT {ended} THEN e{i}.{alias} END"
        described = " OR ".join(f"m.t{i} IS NOT NULL" for i in range(len(events)))
        state["held"] = f"coalesce({', '.join(f'e{i}.rs' for i in range(len(events)))}, NULL)"
        said: dict[Status, str] = {}
        for status in table.statuses:
            said[status] = f"e{len(events)}.gone"
            own = self._attributes_of(*(i for i in table.inputs if status in table.emptying(i.satellite)))
            is_gone = f"coalesce({said[status]}, {load.engine.false})"
            state |= {emptied: f"CASE WHEN NOT {is_gone} THEN {state[emptied]} END" for emptied in own}
            gone = f"{load.read_column(status, status.column).sql} = {load.engine.literal(status.deleted)}"
            events.append(self.events(status, status.rules.load_date, {"gone": gone}))
        if said:
            state["gone"] = self._has_ended(said)
        moments = union(f"SELECT {grain}, t, {i} AS part FROM {name}" for i, name in enumerate(events))
        as_of = {
            f"t{i}": f"max(max(CASE WHEN part = {i} THEN t END)) {self.in_time}" for i in range(len(events))
        }
        joins = (
            f"LEFT JOIN {name} AS e{i} ON {grain.join(f'e{i}', 'm')} AND e{i}.t = m.t{i}"
            for i, name in enumerate(events)
        )
        return f"""(SELECT {aliased(state)}
            FROM (SELECT {grain}, t, {aliased(as_of)} FROM {moments} AS m GROUP BY {grain}, t) AS m
            {" ".join(joins)} WHERE {described})"""

    def _has_ended(self, said: dict[Status, str]) -> str:
        """`said` is whether each status table has the key as deleted, and NULL until it knows the key. Until
        then, a source has the key if its satellite has a row."""
        table, engine = self.table, self.load.engine
        conditions = [f"coalesce({' OR '.join(said[status] for status in table.endings)}, {engine.false})"]
        for status in table.endings if len(table.endings) > 1 else ():
            own = (i for i, part in enumerate(table.inputs) if status.covers(part.satellite))
            has_no_row = " AND ".join(f"m.t{i} IS NULL" for i in own) or engine.true
            conditions.append(f"coalesce({said[status]}, {has_no_row})")
        return " AND ".join(conditions)

    def _erased_versions(self) -> str:
        """A query for the stored versions of erased keys. They stay, even if they are equal now."""
        load = self.load
        row = {
            column.name: Value(load.engine.quote(column.name), column.type) for column in load.layout.columns
        }
        if load.empty or not (conditions := dict.fromkeys(load.erased(row).values())):
            return ""
        starts = aliased(self.grain.stored() | {"t": load.column(self.table.valid_from)})
        return f"SELECT DISTINCT {starts} FROM {load.name} WHERE {' OR '.join(conditions)}"

    def versions(self) -> str:
        """Moments that change nothing fold into the version before."""
        engine, inputs, grain = self.load.engine, self.table.inputs, self.grain
        before = f"lag({{}}) {self.in_time}"
        modelled = self.attributes.only(alias not in self.retired for alias in self.attributes)
        same = f"gone = lag(gone) {self.in_time} AND {modelled.same('{}', before)}"
        for alias in self.retired:
            column = self.attributes.only(other == alias for other in self.attributes)
            same += f" AND (ended_{alias} OR {column.same('{}', before)})"
        states = self.states()
        if erased := self._erased_versions():
            kept = f"LEFT JOIN ({erased}) AS k ON {grain.join('m', 'k')} AND m.t = k.t"
            states = f"(SELECT m.*, k.t IS NOT NULL AS stays FROM {states} AS m {kept})"
            same += " AND NOT stays"
        steps = {"starts": f"CASE WHEN {same} THEN 0 ELSE 1 END"}, {"version": f"sum(starts) {self.in_time}"}
        folded, _ = engine.scratch(f"SELECT * FROM {layered(states, *steps)} AS s")
        sources = engine.joined("rs0")
        if all(part.label for part in inputs):
            by_label = sorted(range(len(inputs)), key=lambda i: inputs[i].label)
            sources = f"concat_ws(', ', {', '.join(f'max(rs{i})' for i in by_label)})"
        loaded = " OR ".join(f"rs{i} IS NOT NULL" for i in range(len(inputs)))
        totals = f"""SELECT {grain}, version, {sources} AS rs, max(CASE WHEN {loaded} THEN t END) AS latest
            FROM {folded} GROUP BY {grain}, version"""
        return f"""SELECT v.*, x.rs, x.latest, lead(v.t) {over(grain.grouping("v.{}"), "v.t")} AS until
            FROM {folded} AS v JOIN ({totals}) AS x ON {grain.join("x", "v")} AND x.version = v.version
            WHERE v.starts = 1"""

    def rows(self) -> str:
        load, table = self.load, self.table
        first_start = f"least(v.t, {load.engine.literal(table.open_start)})" if table.open_start else "v.t"
        row = self.grain.row("v.{}") | self.attributes.row("v.{}")
        source = table.inputs[0].satellite.rules.record_source
        row[source] = "coalesce(nullif(v.rs, ''), v.held)"  # no row comes with a revival
        row[table.time] = "coalesce(v.latest, v.t)"
        row[table.valid_from] = f"CASE WHEN v.version = 1 THEN {first_start} ELSE v.t END"
        row[table.valid_to] = f"coalesce(v.until, {load.engine.literal(table.open_end)})"
        rest = f"FROM ({self.versions()}) AS v"
        if hub := table.hub:
            row |= {field.name: f"h.{load.read_column(hub, field.name).sql}" for field in hub.key}
            rest += (
                f" LEFT JOIN {load.read(hub)[0]} AS h ON h.{load.read_column(hub, hub.hash_key).sql} = v.g0"
            )
        return load.select(row, f"{rest} WHERE NOT v.gone")
