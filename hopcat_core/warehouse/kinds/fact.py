"""A fact is never doubled, and never loses rows unasked. Bridges load the same way.

Under `replace` it equals its query. Under `append` and `merge` it keeps its rows; see `kept_facts.py`.

    query                        fact
    customer 7, 2 Jan, 10.00     customer_key 3, date_key 20240102, 10.00
    customer NULL, NULL, 4.00    customer_key 0, date_key 0, 4.00
"""

from hopcat_core.base.errors import LoadError
from hopcat_core.models.kinds.fact import GRAIN, Fact
from hopcat_core.warehouse.apply.load import Counts, Load
from hopcat_core.warehouse.kinds import kept_facts
from hopcat_core.warehouse.kinds.fact_rows import FactRows
from hopcat_core.warehouse.plan.review import Review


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
        identity = table.grain or [column.name for column in load.wanted]
        load.refuse_taking_away(
            rows, identity, "`mode: append` keeps them, as does `mode: merge` with a `grain`."
        )
    if differences.stale and not load.state.replaced:
        suffix = f"_backup_{load.load_date:%Y%m%d%H%M%S}"
        backup = load.writer.back_up(table, table.physical[:40] + suffix)
        load.notes.append(f"Its earlier rows are kept in {backup}.")
    load.replace(rows, differences)
