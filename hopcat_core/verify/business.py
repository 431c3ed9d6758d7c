"""What holds in SCD2 and PIT tables: they agree with the satellites that they are built from."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from hopcat_core.models.kinds.pit import Pit
from hopcat_core.models.kinds.scd2 import Scd2, Scd2Input
from hopcat_core.models.kinds.status import Status
from hopcat_core.verify.subject import (
    Rule,
    Subject,
    lacking,
    no_nulls,
    spans,
    unique,
    with_neighbour,
)

_LAST_MOMENT = datetime.max.replace(microsecond=0)


def scd2_rules(subject: Subject, table: Scd2, *, current: bool) -> Iterator[Rule]:
    """The rules of an SCD2 table. With `current`, it must also have taken in its satellites' latest rows."""
    key = table.inputs[0].satellite.grain
    start, end = subject.column(table.valid_from), subject.column(table.valid_to)
    example, open_end = (
        subject.values([*key, table.valid_from, table.valid_to]),
        subject.engine.literal(table.open_end),
    )
    yield no_nulls(subject, [key[0], table.valid_from, table.valid_to], subject.rebuild)
    rows = with_neighbour(subject, key, table.valid_from, hopcat_next=f"lead({start})")
    problem = "Versions that end after the next begins, or not after their own start"
    yield Rule(
        f"{rows} WHERE {end} > hopcat_next OR {end} <= {start}", example, "overlap", problem, subject.rebuild
    )
    closed = f"{end} < coalesce(hopcat_next, {open_end})"
    joined, deleted = _deleted_at(subject, key, table.endings, end)
    rows, closed = f"{rows} {joined}", f"{closed} AND NOT {deleted}"
    problem = "Versions that end without a next one or a deletion"
    yield Rule(f"{rows} WHERE {closed}", example, "gap", problem, subject.rebuild)
    # A version's time is that of the last satellite row in it, so rows loaded since then do not count.
    moment = f"greatest({start}, {subject.column(table.time)})"
    if current:
        moment = f"CASE WHEN {end} = {open_end} THEN {subject.engine.literal(_LAST_MOMENT)} ELSE {moment} END"
        yield from _open_versions(subject, table)
    for input_ in table.inputs:
        yield _differing(subject, table, input_, moment)


def _open_versions(subject: Subject, table: Scd2) -> Iterator[Rule]:
    """Each key that is not deleted has an open version, and no other does."""
    key = table.inputs[0].satellite.grain
    is_open = f"{subject.column(table.valid_to)} = {subject.engine.literal(table.open_end)}"
    now = subject.engine.literal(_LAST_MOMENT)
    joined, deleted = _deleted_at(subject, key, table.endings, now)
    problem = "Deleted keys that have an open version"
    rows = f"{subject.name} AS t {joined} WHERE {is_open} AND {deleted}"
    yield Rule(rows, subject.values(key), "extra row", problem, subject.rebuild)
    for input_ in table.inputs:
        satellite = subject.other(input_.satellite)
        own = satellite.values(input_.satellite.grain)
        joined, deleted = _deleted_at(satellite, list(own), table.endings, now)
        live = f"{satellite.name} AS t {joined} WHERE NOT {deleted}"
        problem = f"Keys of {input_.satellite.name} that have no open version"
        yield Rule(
            *lacking(own, live, subject.values(key), subject.where(is_open)),
            "missing row",
            problem,
            subject.rebuild,
        )


def _as_of(subject: Subject, key: Sequence[str], history: str, alias: str, moment: str) -> str:
    """The join that finds, among the `spans` of a history, the row in force for the row `t`."""
    hash_, *driving = subject.values(key).values()
    conditions = [
        f"{alias}.k0 = {hash_.sql}",
        *(f"{alias}.k{i} IS NOT DISTINCT FROM {value.sql}" for i, value in enumerate(driving, 1)),
        f"{alias}.since <= {moment} AND {moment} < {alias}.until",
    ]
    return f"LEFT JOIN {history} AS {alias} ON {' AND '.join(conditions)}"


def _deleted_at(
    subject: Subject, key: Sequence[str], statuses: Sequence[Status], moment: str
) -> tuple[str, str]:
    """Joins for the rows `t` of `subject`, and the condition that their key was deleted at that moment: in
    some of these status tables, and in all that knew it."""
    engine, joins, said = subject.engine, [], []
    for i, status in enumerate(statuses):
        stored, dated = subject.other(status), status.rules.load_date
        history = spans(stored, status.satellite.grain, dated, dated, [stored.value(status.column)])
        joins.append(_as_of(subject, key, history, f"d{i}", moment))
        said.append(f"d{i}.c0 = {engine.literal(status.deleted)}")
    in_some = f"coalesce({' OR '.join(said) or engine.false}, {engine.false})"
    return " ".join(
        joins
    ), f"({' AND '.join((in_some, *(f'coalesce({one}, {engine.true})' for one in said)))})"


def _differing(subject: Subject, table: Scd2, input_: Scd2Input, moment: str) -> Rule:
    """Versions whose values are not those of one satellite's row at that moment."""
    satellite, key = subject.other(input_.satellite), list(table.inputs[0].satellite.grain)
    fields = [field for field in input_.columns if subject.has(field.name) and satellite.has(field.source)]
    values = [subject.compared(field.name, satellite.value(field.source)) for field in fields]
    history = spans(satellite, input_.satellite.grain, input_.time, input_.satellite.rules.load_date, values)
    joins = _as_of(subject, key, history, "s", moment)
    expected = [f"s.c{i}" for i in range(len(fields))]
    if emptying := table.emptying(input_.satellite):
        joined, deleted = _deleted_at(subject, key, emptying, moment)
        joins += f" {joined}"
        expected = [f"CASE WHEN NOT {deleted} THEN {value} END" for value in expected]
    differences = [
        f"{subject.compared(field.name).sql} IS DISTINCT FROM {value}"
        for field, value in zip(fields, expected, strict=True)
    ]
    if len(table.inputs) == 1:
        differences.append("s.k0 IS NULL")
    return Rule(
        f"{subject.name} AS t {joins} WHERE {' OR '.join(differences) or subject.engine.false}",
        subject.values([*key, table.valid_from]),
        "stale version",
        f"Versions that differ from {input_.satellite.name}",
        subject.rebuild,
    )


def pit_rules(subject: Subject, table: Pit) -> Iterator[Rule]:
    hash_key, snapshot = key = table.primary_key
    yield no_nulls(subject, key, subject.rebuild)
    yield unique(subject, key, subject.rebuild)
    parent = subject.other(table.parent)
    unknown = lacking(
        subject.values([hash_key]),
        subject.where(subject.engine.true),
        parent.values([hash_key]),
        parent.where(subject.engine.true),
    )
    yield Rule(*unknown, "orphan", f"Keys that are not in {table.parent.name}", subject.rebuild)
    for satellite in table.satellites:
        pointer, dated = satellite.physical + table.pointer_suffix, satellite.rules.load_date
        history = spans(subject.other(satellite), [hash_key], dated, dated)
        joined = _as_of(subject, [hash_key], history, "s", subject.column(snapshot))
        yield Rule(
            f"{subject.name} AS t {joined} WHERE {subject.column(pointer)} IS DISTINCT FROM s.since",
            subject.values([*key, pointer]),
            "wrong pointer",
            f"Rows that do not point at the row of {satellite.name} as of their snapshot",
            subject.rebuild,
        )
