"""Loads a satellite from a delivery whose rows are ordered only among themselves: by file, or by a field
that starts anew each time. They follow what is stored, a microsecond apart.

    stored          delivered        added
    A  (day 1)      1 A, 2 B, 3 B    B  (day 2)
                    4 A              A  (day 2 + 1 µs)
"""

from collections.abc import Sequence

from hopcat_core.warehouse.kinds.payload import Payload
from hopcat_core.warehouse.sql.clauses import layered, over, up_to


def load(payload: Payload, batch: str) -> None:
    grain, table = payload.grain, payload.table
    order = [*(["place"] if payload.feed.files else []), *payload.order]
    changes, _ = payload.engine.scratch(f"SELECT * FROM {runs(payload, batch, order)} AS b WHERE starts = 1")
    if payload.load.empty:
        payload.append(changes, payload.moment("run - 1"))
        return
    tracked = {attribute.source.casefold() for attribute in table.attributes if attribute.tracked}
    if payload.feed.is_new:
        lengths = "e.run = 1"
    elif table.order_by and tracked.issuperset(map(str.casefold, table.order_by)):
        lengths = payload.load.engine.true  # the stored order identifies a row, so any overlap is a repeat
    else:
        lengths = WHOLE_OR_FIRST
    stored = payload.stored_for(changes, payload.tracked.stored())
    new = f"""(SELECT b.*, b.run - 1 - coalesce(o.overlap, 0) AS step FROM {changes} AS b
        LEFT JOIN {overlaps(payload, changes, stored, lengths)} AS o ON {grain.join("b", "o")}
        WHERE b.run > coalesce(o.overlap, 0))"""
    payload.append(new, payload.moment("step"))


WHOLE_OR_FIRST = "e.run IN (1, e.runs)"
"""Any other overlap may just be the same values coming round again."""


def runs(payload: Payload, rows: str, order: Sequence[str]) -> str:
    """The rows, numbered by `run` of equal tracked values. `starts` is 1 on a run's first row, and `runs`
    is how many the key has."""
    key, terms = payload.grain.grouping(), [f"{term} NULLS FIRST" for term in order]
    in_order = over(key, *terms)
    repeats = f"row_number() {in_order} > 1 AND {payload.tracked.same('{}', f'lag({{}}) {in_order}')}"
    return layered(
        rows,
        {"starts": f"CASE WHEN {repeats} THEN 0 ELSE 1 END"},
        {"run": f"sum(starts) {up_to(key, *terms)}", "runs": f"sum(starts) {over(key)}"},
    )


def overlaps(payload: Payload, changes: str, stored: str, lengths: str) -> str:
    """For each key, the `overlap`: how many of its first `changes` the `stored` rows already end with.
    `lengths` is a condition on the last of those changes, `e`."""
    grain = payload.grain
    stored, _ = payload.engine.scratch(f"SELECT * FROM {stored} AS c")
    candidates = f"""SELECT {grain.of("e")}, e.run FROM {changes} AS e
        JOIN {stored} AS z ON {payload.equal("e", "z")} AND z.back = 1
        JOIN {changes} AS b ON {grain.join("e", "b")} AND b.run <= e.run
        JOIN {stored} AS c ON {payload.equal("b", "c")} AND c.back = e.run - b.run + 1
        WHERE {lengths} GROUP BY {grain.of("e")}, e.run HAVING count(*) = e.run"""
    return f"(SELECT {grain}, max(run) AS overlap FROM ({candidates}) AS o GROUP BY {grain})"
