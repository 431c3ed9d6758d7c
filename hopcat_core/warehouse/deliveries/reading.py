"""Looks at a source: in place where the engine can see it, else through Arrow."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from hopcat_core import sources
from hopcat_core.base import types
from hopcat_core.base.layout import Column, Layout
from hopcat_core.catalog import Contract, InDatabase, InIceberg
from hopcat_core.project import Project
from hopcat_core.project.connections import parse_url
from hopcat_core.sources import Rows, expressions
from hopcat_core.sources.look import FAULT, PART, VERSION, FileSeen, Keys, Method, Scope, Since, Whole
from hopcat_core.warehouse.deliveries.copies import LIVE, CopyRows
from hopcat_core.warehouse.deliveries.deriving import INSIDE, with_derived
from hopcat_core.warehouse.deliveries.request import Request
from hopcat_core.warehouse.deliveries.shaping import Shaping
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal.inbox import Delivery, KeptField
from hopcat_core.warehouse.sql.clauses import aliased
from hopcat_core.warehouse.sql.values import Value, is_text

_MARKS = (PART, VERSION, FAULT)
_CHECKSUM = types.DataType("decimal", 38)


@dataclass(frozen=True)
class Arrival:
    """A look whose rows the warehouse can query."""

    method: Method
    scope: Scope
    fields: list[KeptField]
    marks: list[str]
    rows: str
    """A relation with the columns of a copy; empty if nothing was read."""
    count: int | None
    """How many rows that is. None where they are read in place, and so are not counted yet."""
    position: str = ""
    why: str = ""
    key: frozenset[str] = frozenset()
    """Fields that the source itself is proven to keep unique."""
    every_key: Callable[[], str] | None = None
    """Reads all the source's keys, as a relation with those columns of a copy."""
    files: Mapping[str, FileSeen] = field(default_factory=dict)
    reconciles: Since | None = None
    notes: Sequence[str] = ()
    ingested: str = ""
    """The staged table beneath `rows`."""
    is_copy: bool = False
    """`rows` is a staged table that a `Shape` made."""


Shape = Callable[[list[KeptField], list[str], str], str]
"""Gives the query for a new copy, from its fields, its marks and the relation of its rows."""


@dataclass
class Known:
    """The copy that a look goes on from; see `sources.look.Copy`."""

    engine: Engine
    copy: CopyRows
    latest: Delivery
    position: str

    @property
    def rows(self) -> int:
        return self.latest.rows

    @property
    def changed(self) -> int:
        return self.latest.changed

    def differing(self, summary: Rows) -> list[int]:
        theirs, _, _ = ingest(self.engine, summary, "the checksums")
        checksum, theirs_sum = (self.engine.cast(column, _CHECKSUM) for column in (VERSION, "c2"))
        found = self.engine.rows(
            f"""SELECT part FROM (
                SELECT c0 AS part, -c1 AS n, -{theirs_sum} AS checksum FROM {theirs} AS s
                UNION ALL SELECT {PART}, 1, {checksum} FROM {self.copy.name} WHERE {LIVE}
            ) AS both_sides GROUP BY part HAVING sum(n) <> 0 OR sum(checksum) <> 0 ORDER BY part"""
        )
        return [int(part) for (part,) in found]


def look_at(
    engine: Engine, session: sources.Session, request: Request, known: Known | None, shape: Shape | None
) -> Arrival:
    """A look that cannot go on from `known`, since it gives other columns, is taken again from the start.

    With `shape`, rows that are copied out become a copy as they come in.
    """
    arrival = _look(engine, session, request, known, shape)
    if known and not isinstance(arrival.scope, Whole) and not fits(arrival, known.copy):
        return replace(_look(engine, session, request, None, shape), why="its columns have changed")
    return arrival


def fits(arrival: Arrival, copy: CopyRows) -> bool:
    return not arrival.rows or (arrival.fields, arrival.marks) == (copy.copy.fields, copy.copy.marks)


def _look(
    engine: Engine, session: sources.Session, request: Request, known: Known | None, shape: Shape | None
) -> Arrival:
    place = InPlace(engine, session.project, request.contract)
    if request.derives or (values := place.values(request.asked)) is None:
        return _extracted(engine, session, request, known, shape)
    shaping = Shaping(engine, request, values, {})
    fields, marks = shaping.fields, shaping.marks
    key = place.key([column for column in request.asked if column.name in request.names])
    found = engine.changes(place.relation, known.position if known else None) if key else None

    if found is None or found.condition is None:
        position, why = (found.position, found.why) if found else ("", "")
        return Arrival(
            "full read", Whole(), fields, marks, shaping.rows(place.relation), None, position, why, key
        )
    own = {f"c{at}": shaping.selected[f"c{at}"] for at, kept in enumerate(fields) if kept.name in key}
    rows = shaping.rows(place.relation, found.condition) if found.changed else ""
    return Arrival(
        "row versions", Keys(found.total), fields, marks, rows, found.changed, found.position,
        key=key, every_key=lambda: f"(SELECT {aliased(own)} FROM {place.relation} AS s)",
    )  # fmt: skip


def _extracted(
    engine: Engine, session: sources.Session, request: Request, known: Known | None, shape: Shape | None
) -> Arrival:
    contract, columns = request.contract, request.asked
    look = sources.look(session, contract, [column.name for column in columns], known)
    scope, rows = look.scope, look.rows
    is_one_file = contract.files.mode == "latest"
    if is_one_file and (rows or not look.files):  # it is compared with the file before, whatever their names
        scope = Whole()
    if rows is None and isinstance(scope, Whole):
        rows = Rows(tuple(columns), iter(()))
    fields, marks, relation, table, count = list[KeptField](), list[str](), "", "", 0
    if rows:
        rows = with_derived(session, request, rows)
        staged, values = as_staged(engine, rows.columns, contract.name)
        given = dict(zip((column.name for column in rows.columns), values, strict=True))
        marks = [mark for mark in _MARKS if mark in given and not (is_one_file and mark == PART)]
        inside = given[INSIDE].sql if contract.where else ""
        shaping = Shaping(engine, request, values, {mark: given[mark].sql for mark in marks}, inside)
        fields, marks = shaping.fields, shaping.marks
        if shape:
            relation, count = engine.ingest_through(
                rows, staged, contract.name, lambda ingested: shape(fields, marks, shaping.rows(ingested))
            )
        else:
            table, count = engine.ingest(rows, staged, contract.name)
            relation = shaping.rows(table)

    def every_key() -> str:
        assert isinstance(scope, Keys) and scope.every_key and known
        keys = scope.every_key()
        staged, values, _ = ingest(engine, keys, contract.name)
        named = {
            known.copy.column(column.name): value.sql
            for column, value in zip(keys.columns, values, strict=True)
        }
        return f"(SELECT {aliased(named)} FROM {staged} AS s)"

    return Arrival(
        look.method, scope, fields, marks, relation, count, look.position(), look.why,
        key=frozenset(contract.layout.primary_key if look.is_keyed else ()), every_key=every_key,
        files=look.files, reconciles=look.reconciles, notes=look.notes(), ingested=table,
        is_copy=bool(shape and rows),
    )  # fmt: skip


class InPlace:
    """A source's table as the warehouse's own session sees it, if it does."""

    def __init__(self, engine: Engine, project: Project, contract: Contract) -> None:
        self.engine, self.project, self.contract = engine, project, contract

    @cached_property
    def _found(self) -> tuple[str, Layout] | None:
        project, place, settings = self.project, self.contract.location, self.contract.deliveries

        def expanded(*texts: str) -> list[str]:
            return [project.variables.expand(text).strip() for text in texts]

        if settings.cursor or settings.rejects:  # those are applied as rows are copied out
            return None
        if isinstance(place, InDatabase) and place.connection:
            connection = project.connection(place.connection)
            return self.engine.source_table(connection, *expanded(place.schema, place.table))
        if isinstance(place, InIceberg) and ":" in expanded(place.catalog_uri)[0]:  # else a catalog's name
            catalog = parse_url("Iceberg catalog", place.catalog_uri, project.variables, project.home)
            return self.engine.iceberg_table(
                catalog, *expanded(place.namespace, place.table, place.snapshot_id, place.branch)
            )
        return None

    @property
    def relation(self) -> str:
        assert self._found
        return self._found[0]

    def values(self, columns: Sequence[Column]) -> list[Value] | None:
        """Under the alias `s`. None unless the engine sees each of these columns, in its field's kind."""
        if expressions.expressions_of(self.contract, [column.name for column in columns]) or not self._found:
            return None
        engine, values = self.engine, []
        for column in columns:
            if (live := self._found[1].column(column.physical)) is None:
                return None
            has, promised = engine.storable(live.type), engine.storable(column.type)
            if types.direction(has, promised) == "changes kind":
                return None
            sql = engine.quote("s", live.name)
            sql = sql if has == live.type else engine.cast(sql, has)
            label = f"{self.contract.name}.{column.name}"
            values.append(Value(engine.bytewise(sql) if has.kind == "text" else sql, has, label))
        return values

    def key(self, columns: Sequence[Column]) -> frozenset[str]:
        """The fields of the key that the engine enforces; empty unless they are all among these columns."""
        assert self._found
        layout = self._found[1]
        names = {live.name: column.name for column in columns if (live := layout.column(column.physical))}
        key = [names.get(name, "") for name in layout.primary_key]
        return frozenset(key) if all(key) else frozenset()


def ingest(engine: Engine, rows: Rows, origin: str) -> tuple[str, list[Value], int]:
    """Stage rows. Returns their table, a value for each column under the alias `s`, and their number."""
    columns, values = as_staged(engine, rows.columns, origin)
    table, count = engine.ingest(rows, columns, origin)
    return table, values, count


def as_staged(
    engine: Engine, columns: Sequence[Column], origin: str
) -> tuple[list[tuple[str, types.DataType]], list[Value]]:
    """The name and type that each column is staged under, and its value."""
    staged, values = [], []
    for i, column in enumerate(columns):
        as_digits = column.type.kind == "decimal" and is_text(engine, column.type)
        staged.append((f"c{i}", types.TEXT if as_digits else engine.storable(column.type)))
        values.append(
            Value(f"s.c{i}", column.type if as_digits else staged[-1][1], f"{origin}.{column.name}")
        )
    return staged, values
