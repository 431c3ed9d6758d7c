"""Measures one subject, with one SELECT for all its rules and one more for each SQL assertion."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from msgspec import structs

from hopcat_core import sources
from hopcat_core.base.errors import HopcatError, ProjectError, SourceError, unknown
from hopcat_core.base.layout import Column
from hopcat_core.base.sql import quote
from hopcat_core.base.text import counted
from hopcat_core.catalog import Contract
from hopcat_core.models import sqltext
from hopcat_core.ops.quality import Finding
from hopcat_core.project import Project
from hopcat_core.project.sessions import SqlSession
from hopcat_core.quality import checks
from hopcat_core.quality.rules import Rule
from hopcat_core.quality.subjects import Subject
from hopcat_core.sources.database import locate
from hopcat_core.sources.kinds import bind
from hopcat_core.sources.scratch import scratch_database
from hopcat_core.warehouse.deliveries.feed import Feed
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.sql.clauses import aliased, numbered
from hopcat_core.warehouse.sql.values import is_text

_TRUE = ("true", "t", "yes", "y")


@dataclass(frozen=True)
class _Place:
    """A session in which the subject is the table `relation`."""

    session: SqlSession
    explained: Callable[[str], AbstractContextManager[None]]
    """Turns the session's errors into a `SourceError` about the thing that is named."""
    relation: str
    columns: dict[str, checks.Operand]

    @property
    def dialect(self) -> str:
        return self.session.connection.dialect

    def rows(self, sql: str, what: str, seconds: float = 0) -> list[Any]:
        with self.explained(what), self.session.time_limit(seconds):
            return self.session.rows(sql)


@dataclass
class Scan:
    subject: Subject
    mode: str = "SQL_PUSHDOWN"
    rows: int | None = None
    profile: dict[str, dict[str, int | None]] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    erased: Callable[[str], int] = lambda column: 0
    """How many of a column's NULLs are values that were erased. Those break no rule."""

    def add(self, rule: Rule, found: str, expected: str, count: int | None = None) -> None:
        self._add(rule, rule.severity, f"{found}; expected {expected}", expected=expected, count=count)

    def failed(self, rule: Rule | None, error: object) -> None:
        self._add(rule or Rule(id="", name="", type=""), "ERROR", str(error))

    def _add(self, rule: Rule, severity: str, message: str, **more: Any) -> None:
        self.findings.append(
            Finding(
                subject_key=self.subject.key, subject=self.subject.contract.name, severity=severity,
                message=message, rule_id=rule.id, rule_name=rule.name, rule_type=rule.type,
                field_name=rule.field, rule=rule.fingerprint if rule.type else "", **more,
            )
        )  # fmt: skip


@dataclass(frozen=True)
class Delivered:
    """A source's rows as its copy in the warehouse has them, so that they need not be read again."""

    engine: Engine
    feed: Feed
    is_live: bool = True
    """Off for an earlier delivery, of which the source itself can tell nothing any more."""
    erased: Callable[[str], int] = lambda field: 0
    """As `Scan.erased`."""

    def has(self, columns: Iterable[Column]) -> bool:
        """Whether the copy holds these columns in their own types.

        A decimal that is too wide for the warehouse is only text there.
        """
        values = [self.feed.values.get(column.name) for column in columns]
        return all(
            value and (value.type.kind == "text" or not is_text(self.engine, value.type)) for value in values
        )

    def rows(self, columns: Sequence[Column]) -> sources.Rows:
        from hopcat_core.sources.convert import carried

        listed = aliased(numbered("c", (self.feed.value(column.name).sql for column in columns)))
        query = f"SELECT {listed} FROM {self.feed.relation}"
        pairs = zip(columns, self.engine.describe(query).columns, strict=True)
        named = [structs.replace(found, name=own.name) for own, found in pairs]
        return sources.Rows(carried(named, named), self.engine.batches(query))


def scan(
    project: Project,
    subject: Subject,
    *,
    pushdown: bool = True,
    delivered: Delivered | None = None,
    erased: Callable[[str], int] = lambda column: 0,
) -> Scan:
    """Measure a subject. One that cannot be read gives an ERROR finding; only wrong project files raise."""
    result = Scan(subject, erased=erased)
    try:
        with sources.Session(project) as session:
            if not (delivered and _scan_copy(session, result, delivered)):
                _scan(session, result, pushdown)
    except SourceError as error:
        result.failed(None, error)
    return result


def _scan_copy(session: sources.Session, result: Scan, delivered: Delivered) -> bool:
    """Measure a source from its copy in the warehouse. False if the copy lacks what the rules need.

    The SQL assertions of a database source still run in that database.
    """
    contract, engine, feed = result.subject.contract, delivered.engine, delivered.feed
    at_source = contract.kind == "DATABASE"
    assertions = [rule for rule in result.subject.rules if rule.sql and (delivered.is_live or not at_source)]
    rules = {rule: contract.layout.column(rule.field) for rule in result.subject.rules if not rule.sql}
    lacking = [
        rule for rule, column in rules.items() if rule.field and not (column and delivered.has([column]))
    ]
    needs_all = bool(assertions) and not at_source
    if delivered.is_live and (lacking or (needs_all and not delivered.has(contract.layout.columns))):
        return False
    result.erased = delivered.erased
    rules = {rule: column if rule.field else None for rule, column in rules.items() if rule not in lacking}
    needed = list({column.name: column for column in rules.values() if column}.values())
    operands = {
        column.name: checks.Operand(engine.dialect, *feed.value(column.name)[:2]) for column in needed
    }
    is_exact = engine.dialect in checks.PUSHDOWN_DIALECTS and all(
        checks.exact_on(engine.dialect, rule, operands[column.name].type)
        for rule, column in rules.items()
        if column
    )
    if is_exact and not needs_all:
        place = _Place(engine.session, partial(_explained, engine.session), feed.relation, operands)
    else:
        result.mode = "FULL_SCAN"
        held = [column for column in contract.layout.columns if delivered.has([column])]
        place = _in_memory(
            session, contract, delivered.rows(held if needs_all else needed or held[:1]), needs_all
        )
    _count(place, rules, result)
    if assertions and at_source:
        database, relation, _ = locate(session, contract)
        place = _Place(database.session, database.explained, relation, {})
    _assert_all(
        session.project, place if at_source else replace(place, relation="subject"), assertions, result
    )
    return True


def _explained(session: SqlSession, what: str) -> AbstractContextManager[None]:
    return session.explained(lambda _, message, __: SourceError(f"Cannot measure {what}: {message}"))


def _scan(session: sources.Session, result: Scan, pushdown: bool) -> None:
    contract, at_database = result.subject.contract, None
    if contract.kind == "DATABASE":
        database, relation, live = locate(session, contract)
        contract = contract if contract.layout.columns else structs.replace(contract, layout=live)
    layout = contract.layout
    rules: dict[Rule, Column | None] = {}
    for rule in result.subject.rules:
        column = layout.column(rule.field) if rule.field else None
        if rule.field and column is None:
            where = (
                "If it is gone, take the rule out of `quality` in hopcat.yaml or the record's `qualityRules`."
            )
            result.failed(rule, f"{unknown('column', rule.field, layout.names)} {where}")
        elif not rule.sql:
            rules[rule] = column
    assertions = [rule for rule in result.subject.rules if rule.sql]
    needed = list({column.name: column for column in rules.values() if column}.values())
    if contract.kind == "DATABASE" and contract.has_expressions:  # its database knows nothing of those
        at_database, pushdown = _Place(database.session, database.explained, relation, {}), False
    elif contract.kind == "DATABASE":
        dialect = database.connection.dialect
        pairs = list(zip(needed, bind(contract.name, needed, live.columns, layout.columns), strict=True))
        operands = {
            declared.name: checks.Operand(dialect, database.quote(actual.name), actual.type)
            for declared, actual in pairs
        }
        at_database = _Place(database.session, database.explained, relation, operands)
        pushdown &= dialect in checks.PUSHDOWN_DIALECTS and all(
            declared.type.kind == actual.type.kind for declared, actual in pairs
        )
        pushdown &= all(
            checks.exact_on(dialect, rule, operands[column.name].type)
            for rule, column in rules.items()
            if column
        )
    if at_database and pushdown:
        place = at_database
    else:
        result.mode = "FULL_SCAN"
        whole = bool(assertions) and at_database is None
        names = [column.name for column in (layout.columns if whole else needed or layout.columns[:1])]
        place = _in_memory(session, contract, sources.read(session, contract, names), whole)
    _count(place, rules, result)
    _assert_all(session.project, at_database or replace(place, relation="subject"), assertions, result)


def _assert_all(project: Project, place: _Place, assertions: Iterable[Rule], result: Scan) -> None:
    for rule in assertions:
        try:
            _assert(project, place, rule, result)
        except SourceError as error:
            result.failed(rule, error)


def _count(place: _Place, rules: dict[Rule, Column | None], result: Scan) -> None:
    tests = dict.fromkeys(rules, checks.ROW_COUNT)
    profiled: dict[str, dict[str, str]] = {}
    for rule, column in rules.items():
        if column:
            tests[rule] = checks.aggregate(rule, place.columns[column.name])
            profiled.setdefault(column.name, {}).update(checks.profile(rule, place.columns[column.name]))
    measures = (sql for by_measure in profiled.values() for sql in by_measure.values())
    aggregates = list(dict.fromkeys((checks.ROW_COUNT, *tests.values(), *measures)))
    query = f"SELECT {', '.join(aggregates)} FROM {place.relation}"
    [row] = place.rows(query, result.subject.contract.name)
    values = {sql: None if value is None else int(value) for sql, value in zip(aggregates, row, strict=True)}
    result.rows = rows = values[checks.ROW_COUNT] or 0
    result.profile = {
        name: {measure: values[sql] for measure, sql in by_measure.items()}
        for name, by_measure in profiled.items()
    }
    for rule, sql in tests.items():
        count = values[sql] or 0
        if count and checks.counts_nulls(rule) and (column := rules[rule]):
            count -= result.erased(column.name)
        if broken := checks.verdict(rule, count, rows):
            result.add(rule, *broken, count)


def _assert(project: Project, place: _Place, rule: Rule, result: Scan) -> None:
    where = f"the quality rule '{rule.name}'"
    sql, shown = (
        place.relation.join(fill(part, where) for part in rule.sql.split("${schemaTable}"))
        .strip()
        .rstrip("; \t\r\n")
        for fill in (project.variables.expand, project.variables.shown)
    )
    if sqltext.parse(shown, place.dialect) is None and ";" in shown:
        raise ProjectError(f"The SQL of {where} must be one SELECT.")
    counting = rule.expect == "ZERO_ROWS"
    limit = " LIMIT 2" if not counting and place.dialect in checks.PUSHDOWN_DIALECTS else ""
    query = f"SELECT {'count(*)' if counting else '*'} FROM (\n{sql}\n) q{limit}"
    try:
        rows = place.rows(query, f"the result of {where}", rule.timeout)
    except SourceError:
        if shown == sql:
            raise
        hidden = "The message is not shown, since it may quote a secret."
        raise SourceError(f"The query of {where} failed. {hidden}") from None
    if counting:
        if count := int(rows[0][0]):
            result.add(rule, f"its query returns {counted(count, 'row')}", "none", count)
        return
    expected = rule.expect_value if rule.expect == "SCALAR_EQ" else "true"
    if len(rows) != 1:
        result.add(
            rule, f"its query returns {'several rows' if rows else 'no row'}", f"one row with {expected}"
        )
        return
    value = rows[0][0]
    text = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    if not (text == expected if rule.expect == "SCALAR_EQ" else _is_true(text)):
        result.add(rule, "its query returns another value", expected)


def _is_true(text: str) -> bool:
    try:
        return float(text) != 0
    except ValueError:
        return text.strip().lower() in _TRUE


def _in_memory(session: sources.Session, contract: Contract, rows: sources.Rows, keep: bool) -> _Place:
    """DuckDB over the subject's rows. They stream through once, or with `keep` are stored for assertions."""
    import pyarrow as pa

    from hopcat_core.sources.arrow import schema_of

    failures: list[HopcatError] = []
    # DuckDB takes "a" and "A" for one name, so columns travel by number.
    schema = pa.schema(
        [
            arrow_field.with_name(f"c{position}")
            for position, arrow_field in enumerate(schema_of(rows.columns))
        ]
    )

    def batches() -> "Iterator[pa.RecordBatch]":
        try:
            for batch in rows.batches:
                yield pa.RecordBatch.from_arrays(batch.columns[: len(schema)], schema=schema)
        except HopcatError as error:
            failures.append(error)

    @contextmanager
    def explained(what: str) -> Iterator[None]:
        with _explained(local, what):
            yield
        if failures:
            raise failures[0]

    local = session.enter_context(scratch_database())
    local.driver.register("stream", pa.RecordBatchReader.from_batches(schema, batches()).__arrow_c_stream__())
    relation = "stream"
    if keep:
        named = ", ".join(
            f"c{position} AS {quote(column.name)}" for position, column in enumerate(rows.columns)
        )
        with explained(contract.name):
            local.run(f"CREATE TABLE kept AS FROM stream; CREATE VIEW subject AS SELECT {named} FROM kept")
        relation = "kept"
    operands = {
        column.name: checks.Operand("duckdb", f"c{position}", column.type)
        for position, column in enumerate(rows.columns)
    }
    return _Place(local, explained, relation, operands)
