"""Compares SQL tables, dimensions and facts with what their queries give now."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from hopcat_core.base import types
from hopcat_core.models import Query, Table, sqltext
from hopcat_core.models.kinds.dimension import Dimension
from hopcat_core.models.kinds.fact import Fact
from hopcat_core.models.kinds.junk import Junk
from hopcat_core.models.kinds.ranges import Ranges
from hopcat_core.models.kinds.sql import SqlTable
from hopcat_core.verify.subject import Rule, Subject, by_place, lacking, listed, same
from hopcat_core.warehouse.apply.inputs import Inputs
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.kinds.roles import unknown_key
from hopcat_core.warehouse.options import Clock
from hopcat_core.warehouse.sql.clauses import aliased, numbered, one_per, over
from hopcat_core.warehouse.sql.values import Value, convert


def rules(subject: Subject, table: Table, inputs: Inputs) -> Iterator[Rule]:
    if not isinstance(table, SqlTable | Dimension | Fact) or not table.queries:
        return
    (query,) = table.queries
    dialect = subject.models.dialect(table, query)
    own = any(subject.models.named(*name) is table for name in sqltext.table_names(query.sql, dialect))
    if own or sqltext.is_volatile(query.sql, dialect):
        subject.notes.append("It is not compared with its query, whose rows depend on when it runs.")
    elif isinstance(table, SqlTable):
        names = inputs.describe(table, query).names
        relation, source = inputs.relation(table, query, names)
        expected = {name: subject.compared(name, value) for name, value in source.items()}
        stored = {name: subject.compared(name) for name in expected}
        yield from _mirrors(
            subject, expected, relation, stored, subject.where(subject.engine.true), whole=True
        )
    elif isinstance(table, Dimension):
        yield _dimension(subject, table, query, inputs)
    else:
        yield from _fact(subject, table, inputs)


def _mirrors(
    subject: Subject,
    expected: dict[str, Value],
    relation: str,
    stored: dict[str, Value],
    rows: str,
    *,
    whole: bool,
) -> Iterator[Rule]:
    """The table has the query's rows. If it is `whole`, it has each as often, and no others."""
    if not expected:
        return
    missing = lacking(expected, relation, stored, rows, bag=whole)
    yield Rule(*missing, "missing row", "Rows of its query that it lacks", subject.catch_up)
    if whole:
        extra = lacking(stored, rows, expected, relation, bag=True)
        yield Rule(*extra, "extra row", "Rows that its query does not return", subject.catch_up)


def _dimension(subject: Subject, table: Dimension, query: Query, inputs: Inputs) -> Rule:
    """Each row of the query has its member. With `effective`, the version in force at its start has its
    type 2 values; its other values may have been overwritten by a row that the query no longer returns."""
    engine, rules = subject.engine, table.rules
    attributes = [
        attribute for attribute in table.attributes if attribute.policy == "type2" or not table.effective
    ]
    if table.order_by and not all(subject.models.contracts[name].is_snapshot for name in table.sources):
        attributes = []  # an earlier delivery may have had a row that is later in that order
    needed = (*table.key, *(attribute.source for attribute in attributes), *table.order_by, table.effective)
    relation, source = inputs.relation(table, query, filter(None, needed))
    columns = {name: name for name in table.key} | {
        attribute.name: attribute.source for attribute in attributes
    }
    expected = {name: subject.compared(name, source[field]) for name, field in columns.items()}
    start = engine.literal(datetime.max)
    if table.effective:
        start = subject.compared(rules.load_date, source[table.effective]).sql
    order = numbered("o", (source[name].sql for name in table.order_by))
    keyed = " OR ".join(f"{source[name].sql} IS NOT NULL" for name in table.key)
    selected = f"{listed(expected.values())}, {aliased(order | {'moment': start})}"
    rows = f"(SELECT {selected} FROM {relation} WHERE {keyed})"
    key = numbered("c", table.key)
    if order:
        rows = one_per([*key, "moment"], [f"{name} DESC NULLS LAST" for name in order], rows)
    theirs, ours = (list(by_place(expected, alias).values()) for alias in ("t", "d"))
    conditions = [same(engine, theirs[: len(key)], ours[: len(key)])]
    for name, given, held in zip(columns, theirs, ours, strict=True):
        may_lack = subject.takes_parts and name in subject.gained
        unfilled = f" OR {held.sql} IS NULL" if may_lack else ""
        conditions.append(f"({given.sql} IS NOT DISTINCT FROM {held.sql}{unfilled})")
    stored = f"SELECT {listed(map(subject.compared, columns))}, 1 AS found"
    if table.versioned:
        stored += f", {aliased(_validity(subject, table))}"
        conditions.append(_in_force(subject.engine, "d", "t.moment"))
    return Rule(
        f"{rows} AS t LEFT JOIN ({stored} FROM {subject.name} AS t) AS d ON {' AND '.join(conditions)} "
        "WHERE d.found IS NULL",
        by_place(expected),
        "different row",
        "Rows of its query that no version of their member agrees with",
        subject.catch_up,
    )


def _validity(stored: Subject, dimension: Dimension) -> dict[str, str]:
    """When a version `t` is in force. The first reaches back for ever, and the last forward."""
    start = stored.column(dimension.rules.valid_from)
    window = over(map(stored.column, dimension.key), start)
    return {
        "since": f"CASE WHEN row_number() {window} > 1 THEN {start} END",
        "until": f"lead({start}) {window}",
    }


def _in_force(engine: Engine, alias: str, moment: str) -> str:
    return " AND ".join(
        f"coalesce({test}, {engine.true})"
        for test in (f"{alias}.since <= {moment}", f"{moment} < {alias}.until")
    )


def _fact(subject: Subject, table: Fact, inputs: Inputs) -> Iterator[Rule]:
    """Compares the copied columns, and for each lookup the member and, with `as_of`, its version."""
    copied = {name: name for name in table.columns if isinstance(name, str)}
    copied |= {
        role.column: role.fields[0]
        for role in table.roles
        if role.how == "copy" and not isinstance(role.dimension, Ranges)
    }
    lookups = [
        (role, role.dimension)
        for role in table.roles
        if role.how == "lookup" and not isinstance(role.dimension, Ranges)
    ]
    needed = (*copied.values(), *(field for role, _ in lookups for field in role.fields), table.as_of)
    if not (copied or lookups):
        return
    relation, source = inputs.relation(table, table.query, filter(None, needed))
    expected = {name: subject.compared(name, source[field]) for name, field in copied.items()}
    stored, rows = {name: subject.compared(name) for name in copied}, f"{subject.name} AS t"
    moment = ""
    if table.as_of:
        moment = convert(subject.engine, source[table.as_of], types.TIMESTAMP, Clock.zone(table.target))[0]
    for i, (role, dimension) in enumerate(lookups):
        members = _Members(subject.other(dimension), dimension, f"d{i}", moment)
        relation += members.join_query([source[field] for field in role.fields])
        rows += members.join_fact(subject.value(role.column))
        expected[role.column] = stored[role.column] = members.identity
    yield from _mirrors(subject, expected, relation, stored, rows, whole=table.mode == "replace")


class _Members:
    """A dimension as facts see it. `identity` is the key of the version that a row means, or, where no
    `moment` chooses among versions, the first key of its member; NULL for the unknown member."""

    def __init__(self, stored: Subject, dimension: Dimension | Junk, alias: str, moment: str) -> None:
        self.engine, self.alias = stored.engine, alias
        self.single = isinstance(dimension, Dimension) and len(dimension.key) == 1
        natural = stored.values(dimension.key if isinstance(dimension, Dimension) else dimension.fields)
        self.natural = list(by_place(natural, alias).values())
        self.key = stored.value(dimension.member_key)
        first = f"min({self.key.sql}) {over(value.sql for value in natural.values())}"
        columns = {"sk": self.key.sql, "meant": first}
        self.moment = ""
        if isinstance(dimension, Dimension) and dimension.versioned and moment:
            columns |= {"meant": self.key.sql, **_validity(stored, dimension)}
            self.moment = moment
        self.rows = f"(SELECT {listed(natural.values())}, {aliased(columns)} FROM {stored.name} AS t)"
        self.unknown = unknown_key(self.key.type)
        self.identity = Value(f"nullif({alias}.meant, {self.unknown})", self.key.type)

    def join_query(self, fields: Sequence[Value]) -> str:
        engine, conditions = self.engine, []
        for given, natural in zip(fields, self.natural, strict=True):
            type_ = engine.storable(types.common_type(given.type, natural.type))
            ours, theirs = (convert(engine, value, type_)[0] for value in (given, natural))
            conditions.append(f"{ours} = {theirs}" if self.single else engine.match(ours, theirs, type_))
        columns = [*numbered("c", (value.sql for value in fields)), "meant"]
        if self.moment:
            columns += ["since", "until"]
            conditions.append(_in_force(self.engine, self.alias, self.moment))
        members = f"SELECT DISTINCT {', '.join(columns)} FROM {self.rows} AS d"
        return f" LEFT JOIN ({members}) AS {self.alias} ON {' AND '.join(conditions)}"

    def join_fact(self, key: Value) -> str:
        keys = f"SELECT sk, min(meant) AS meant FROM {self.rows} AS d GROUP BY sk"
        return f" LEFT JOIN ({keys}) AS {self.alias} ON {self.alias}.sk = {key.sql}"
