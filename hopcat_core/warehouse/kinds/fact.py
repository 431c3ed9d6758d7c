"""A fact is never doubled, and never loses rows unasked. Bridges load the same way.

Under `replace` it equals its query. Under `append` and `merge` it keeps its rows; see `kept_facts.py`.

    query                        fact
    customer 7, 2 Jan, 10.00     customer_key 3, date_key 20240102, 10.00
    customer NULL, NULL, 4.00    customer_key 0, date_key 0, 4.00
"""

from collections.abc import Sequence

from hopcat_core.base.errors import LoadError
from hopcat_core.models.kinds.dimension import Dimension
from hopcat_core.models.kinds.fact import GRAIN, Fact, Role
from hopcat_core.warehouse.apply.load import Counts, Load
from hopcat_core.warehouse.kinds import kept_facts
from hopcat_core.warehouse.kinds.fact_rows import FactRows
from hopcat_core.warehouse.kinds.roles import members, unknown_key
from hopcat_core.warehouse.plan.review import Review
from hopcat_core.warehouse.sql.clauses import aliased, over


def check(review: Review[Fact]) -> None:
    """A merge must not collapse rows that came another way."""
    grain = review.table.grain
    if review.table.mode != "merge" or review.empty or GRAIN in review.state.meaning:
        return
    stored = [review.column(name) for name in grain if review.layout.column(name)]
    if len(stored) == len(grain) and review.engine.first(
        f"SELECT 1 FROM {review.name} GROUP BY {', '.join(stored)} HAVING count(*) > 1"
    ):
        raise LoadError(
            f"It holds several rows for one ({', '.join(grain)}), which a merge would make one. "
            "Extend the grain, or load it once with `mode: replace`, which keeps a backup."
        )


def load(load: Load[Fact]) -> None:
    if load.table.mode == "replace":
        _replace(load)
    else:
        kept_facts.load(load)
    load.state.replaced = load.table.mode == "replace"
    if load.counts != Counts():
        load.state.changed_at = load.load_date


def _replace(load: Load[Fact]) -> None:
    table = load.table
    rows, count = FactRows(load).arriving(with_origins=False)
    if table.grain:
        grain = {name: load.column(name) for name in table.grain}
        load.refuse_conflicts(rows, list(grain.values()), grain, "Mend the query, or extend the grain.")
    if load.empty:
        load.append(f"SELECT {load.columns} FROM {rows}")
        return
    differences = load.differences(rows, count)
    load.refuse_if_late(differences.exist)
    if differences.stale:
        _refuse_taking_away(load, rows)
    if differences.stale and not load.state.replaced:
        suffix = f"_backup_{load.load_date:%Y%m%d%H%M%S}"
        backup = load.writer.back_up(table, table.physical[:40] + suffix)
        load.notes.append(f"Its earlier rows are kept in {backup}.")
    load.replace(rows, differences)


def _refuse_taking_away(load: Load[Fact], rows: str) -> None:
    """A row is not lost if it only points at another version of its member, or at one that was unknown.

    So each stored row is looked for by the members that it knows: by none, by each alone, and by all.
    """
    identity = load.table.grain or [column.name for column in load.wanted]
    roles = tuple(
        role
        for role in load.table.roles
        if role.how == "lookup" and isinstance(role.dimension, Dimension) and role.column in identity
    )
    plain = [name for name in identity if name not in (role.column for role in roles)]
    for known in dict.fromkeys([(), *((role,) for role in roles), roles]):
        load.refuse_taking_away(
            _by_member(load, rows, plain, known),
            [*plain, *(role.column for role in known)],
            "`mode: append` keeps them, as does `mode: merge` with a `grain`.",
            old=_by_member(load, load.name, plain, known),
        )


def _by_member(load: Load[Fact], rows: str, plain: Sequence[str], roles: Sequence[Role]) -> str:
    """The rows that know their member in each of these roles, with one key for all of its versions."""
    columns, joins = {load.column(name): load.column(name, "f") for name in plain}, list[str]()
    for role in roles:
        name, natural, key = members(load, role)
        alias, member = f"m{len(joins)}", f"min({key.sql}) {over([value.sql for value in natural])}"
        joins.append(
            f"""JOIN (SELECT DISTINCT {key.sql} AS sk, {member} AS member FROM {name}
                WHERE {key.sql} IS DISTINCT FROM {unknown_key(key.type)}) AS {alias}
            ON {alias}.sk = {load.column(role.column, "f")}"""
        )
        columns[load.column(role.column)] = f"{alias}.member"
    return f"(SELECT {aliased(columns) or '1 AS one'} FROM {rows} AS f {' '.join(joins)}) AS f"
