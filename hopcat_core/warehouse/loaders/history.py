"""What satellites and status tables share: a grain, its latest rows, and deliveries taken one by one."""

from collections.abc import Sequence

from hopcat_core.base.errors import LoadError
from hopcat_core.base.sql import literal
from hopcat_core.models.layout import grain
from hopcat_core.models.vault import Satellite, Status
from hopcat_core.sources import DELIVERY
from hopcat_core.warehouse.feed import Feed
from hopcat_core.warehouse.load import Load, aliased, numbered


class Grain:
    """The columns with a history of their own, under the working names g0, g1, …"""

    def __init__(self, load: Load[Satellite | Status], satellite: Satellite) -> None:
        self.load, self.satellite = load, satellite
        self.names = numbered("g", grain(satellite))

    def __str__(self) -> str:
        return ", ".join(self.names)

    def of(self, alias: str) -> str:
        return ", ".join(f"{alias}.{each}" for each in self.names)

    def values(self, hash_: str, feed: Feed) -> dict[str, str]:
        driving = (self.load.put(each.name, feed.value(each.source)) for each in self.satellite.driving_key)
        return numbered("g", (hash_, *driving))

    def join(self, a: str, b: str) -> str:
        """The hash is never NULL; a driving key may be."""
        driving = [(f"{a}.{g}", f"{b}.{g}", self.load.stored(name).type) for g, name in self.names.items()][
            1:
        ]
        return f"{a}.g0 = {b}.g0" + (f" AND {self.load.same(driving)}" if driving else "")

    def stored(self, relation: str, columns: dict[str, str], rank: str = "rank") -> str:
        """The table's rows under working names, with `back` counting from 1 at each grain's latest."""
        load = self.load
        named = {alias: load.column(name) for alias, name in (self.names | columns).items()}
        keys = ", ".join(self.partition([named[each] for each in self.names]))
        back = f"{rank}() OVER (PARTITION BY {keys} ORDER BY {load.column(load.table.rules.load_date)} DESC)"
        return f"(SELECT {aliased(named)}, {back} AS back FROM {relation} AS t)"

    def partition(self, values: Sequence[str] = ()) -> list[str]:
        """The grain as rows are grouped by it."""
        load, types_ = self.load, [self.load.stored(name).type for name in self.names.values()]
        pairs = zip(values or self.names, types_, strict=True)
        return [
            load.engine.bytewise(load.comparable(sql, type_) if i else sql) if type_.kind == "text" else sql
            for i, (sql, type_) in enumerate(pairs)
        ]


def new_deliveries(load: Load[Satellite | Status], feed: Feed) -> tuple[list[str], str]:
    """The files that the table has yet to take in, and the SQL for a row's place among them (else NULL)."""
    done = load.state.deliveries
    new = [name for name, digest in feed.deliveries.items() if done.get(name) != digest]
    order = list(feed.deliveries)
    if new and (later := [name for name in order[order.index(new[0]) :] if name not in new]):
        raise LoadError(
            f"{feed.record.name}: {new[0]} is new or has changed, but comes before {later[-1]}, which is already "
            "loaded. Give it a name that sorts last."
        )
    load.state.deliveries = dict(feed.deliveries)
    places = " ".join(f"WHEN {literal(name)} THEN {i}" for i, name in enumerate(new))
    return new, f"CASE {feed.value(DELIVERY).sql} {places} END" if new else "NULL"
