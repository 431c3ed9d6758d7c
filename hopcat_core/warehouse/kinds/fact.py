"""A fact is never doubled, and never loses rows unasked. Bridges load the same way.

Under `replace` it equals its query. Under `append` and `merge` it keeps its rows; see `kept_facts.py`.

    query                        fact
    customer 7, 2 Jan, 10.00     customer_key 3, date_key 20240102, 10.00
    customer NULL, NULL, 4.00    customer_key 0, date_key 0, 4.00
"""

from hopcat_core.models.dimensional import Fact
from hopcat_core.warehouse.apply.load import Counts, Load
from hopcat_core.warehouse.kinds import kept_facts
from hopcat_core.warehouse.kinds.fact_rows import FactRows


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
    load.refuse_if_late(any(differences))
    if differences[1]:
        identity = table.grain or [column.name for column in load.wanted]
        load.refuse_taking_away(
            rows, identity, "`mode: append` keeps them, as does `mode: merge` with a `grain`."
        )
    if differences[1] and not load.state.replaced:
        suffix = f"_backup_{load.load_date:%Y%m%d%H%M%S}"
        backup = load.engine.table(table.target.schema, table.physical[:40] + suffix)
        load.engine.execute(f"CREATE TABLE {backup} AS SELECT * FROM {load.name}")
        load.notes.append(f"Its earlier rows are kept in {backup}.")
    load.replace(rows, differences)
