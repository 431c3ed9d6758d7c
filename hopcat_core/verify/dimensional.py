"""What holds in dimensions and facts."""

from collections.abc import Iterator

from hopcat_core.base import types
from hopcat_core.models.kinds.dimension import Dimension
from hopcat_core.models.kinds.fact import Fact, Role
from hopcat_core.models.kinds.junk import Junk
from hopcat_core.models.kinds.ranges import Ranges
from hopcat_core.verify.subject import Rule, Subject, no_nulls, not_in_future, unique, with_neighbour
from hopcat_core.warehouse.kinds.roles import unknown_key
from hopcat_core.warehouse.sql.values import Value, convert

_MEND = "Correct these rows. Or drop the table with the facts that point at it, and load them anew."


def dimension_rules(subject: Subject, table: Dimension) -> Iterator[Rule]:
    rules = table.rules
    yield not_in_future(subject, rules.load_date)
    if table.surrogate and not table.surrogate_source:
        yield no_nulls(subject, [table.surrogate], _MEND)
    yield unique(subject, table.primary_key, _MEND)
    if not table.versioned:
        if table.surrogate:
            yield unique(subject, table.key, _MEND)
        return
    start, end = subject.column(rules.valid_from), subject.column(rules.valid_to)
    example = subject.values([*table.key, rules.valid_from, rules.valid_to])
    rows = with_neighbour(subject, table.key, rules.valid_from, hopcat_next=f"lead({start})")
    problem = "Versions that end after the next begins, or not after their own start"
    overlapping = f"{end} > hopcat_next OR coalesce({end} <= {start}, {subject.engine.true})"
    yield Rule(f"{rows} WHERE {overlapping}", example, "overlap", problem, _MEND)
    closed = f"{end} < coalesce(hopcat_next, {subject.engine.literal(rules.open_end)})"
    yield Rule(f"{rows} WHERE {closed}", example, "gap", "Versions that end before a next one begins", _MEND)
    current = subject.compared(rules.current, Value("(hopcat_next IS NULL)", types.BOOLEAN))
    yield Rule(
        f"{rows} WHERE {subject.column(rules.current)} IS DISTINCT FROM {current.sql}",
        example,
        "current row",
        f"Versions whose {rules.current} does not say whether they are their member's last",
        _MEND,
    )


def junk_rules(subject: Subject, table: Junk) -> Iterator[Rule]:
    yield no_nulls(subject, [table.surrogate], _MEND)
    yield unique(subject, [table.surrogate], _MEND)


def fact_rules(subject: Subject, table: Fact) -> Iterator[Rule]:
    if table.grain:
        advice = "Keep the right row of each, and delete the others. If rows change, use `mode: merge`."
        yield unique(subject, table.grain, subject.rebuild if table.mode == "replace" else advice)
    for role in table.roles:
        if not isinstance(role.dimension, Ranges) and subject.has(role.column):
            yield _dangling(subject, table, role, role.dimension)


def _dangling(subject: Subject, table: Fact, role: Role, dimension: Dimension | Junk) -> Rule:
    """Keys that an inner join with the dimension would lose.

    A key that is copied from the query may be NULL, or the natural key. A lookup is NULL in the rows that
    a fact had before it gained the role.
    """
    engine, stored, key = subject.engine, subject.other(dimension), subject.value(role.column)
    member = stored.value(dimension.member_key, "d")
    targets, conditions = [member], []
    if role.how == "copy" and isinstance(dimension, Dimension) and len(dimension.key) == 1:
        targets.append(stored.value(dimension.key[0], "d"))
    for target in dict.fromkeys(targets):
        type_ = engine.storable(types.common_type(key.type, target.type))
        equal = " = ".join(convert(engine, value, type_)[0] for value in (key, target))
        conditions.append(f"NOT EXISTS (SELECT 1 FROM {stored.name} AS d WHERE {equal})")
    unknown = unknown_key(member.type)
    if role.how == "copy" or unknown == "NULL" or (role.how == "lookup" and table.mode != "replace"):
        conditions.append(f"{key.sql} IS NOT NULL")
    if isinstance(dimension, Dimension) and not dimension.surrogate and len(dimension.key) > 1:
        conditions.append(f"{key.sql} IS DISTINCT FROM {unknown}")  # it has no row for the unknown member
    advice = f"Run {subject.update}. Where the key stays, add its member to {dimension.name}"
    return Rule(
        subject.where(" AND ".join(conditions)),
        {role.column: key},
        "dangling key",
        f"Rows whose {role.column} is not in {dimension.name}",
        f"{advice}." if unknown == "NULL" else f"{advice}, or set it to the unknown member's, {unknown}.",
    )
