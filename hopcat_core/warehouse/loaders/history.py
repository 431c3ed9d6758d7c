"""What satellites and status tables share: a grain, its latest rows, and deliveries taken one by one."""

from itertools import dropwhile

from hopcat_core.base.errors import LoadError
from hopcat_core.base.sql import literal
from hopcat_core.models.layout import grain
from hopcat_core.models.vault import Satellite, Status
from hopcat_core.sources import DELIVERY
from hopcat_core.warehouse import keys
from hopcat_core.warehouse.load import Load
from hopcat_core.warehouse.loaders.parents import parent_key
from hopcat_core.warehouse.working import Working, aliased, layered, over


class History:
    def __init__(self, load: Load[Satellite | Status], satellite: Satellite) -> None:
        feed = load.feed(satellite.feed.source)
        assert feed is not None
        self.load, self.feed, self.rules = load, feed, load.table.rules
        self.grain = Working(load, "g", grain(satellite))
        self.source = Working(load, "rs", [self.rules.record_source] * satellite.store_record_source)
        """The record source column, or none."""
        self.parent = parent_key(load, satellite, feed)
        hash_ = keys.hash_part(load.engine, self.rules.recipe, self.parent.hash).value
        self.values = self.grain.put([hash_, *(feed.value(each.source) for each in satellite.driving_key)])
        self.values |= self.source.put([feed.record_source] * satellite.store_record_source)
        self.place = "0"
        """A row's place among `deliveries`."""
        self.deliveries = self._new_deliveries() if feed.deliveries else [feed.record.name]

    def _new_deliveries(self) -> list[str]:
        """The files that the table has yet to take in."""
        files, done = self.feed.deliveries, self.load.state.deliveries
        new = [name for name, digest in files.items() if done.get(name) != digest]
        since = dropwhile(lambda name: done.get(name) == files[name], files)
        if later := [name for name in since if done.get(name) == files[name]]:
            raise LoadError(
                f"{self.feed.record.name}: {new[0]} is new or has changed, but comes before {later[-1]}, "
                "which is already loaded. Give it a name that sorts last."
            )
        self.load.state.deliveries = dict(files)
        if new:
            places = " ".join(f"WHEN {literal(name)} THEN {i}" for i, name in enumerate(new))
            self.place = f"CASE {self.feed.value(DELIVERY).sql} {places} END"
            self.parent.conditions.append(f"{self.place} IS NOT NULL")
        return new

    def stored(self, relation: str, columns: dict[str, str], rank: str = "row_number") -> str:
        """The table's rows under working names, with `back` counting from 1 at each grain's latest."""
        named = self.grain.stored() | columns | {"dated": self.load.column(self.rules.load_date)}
        back = f"{rank}() {over(self.grain.grouping(), 'dated DESC')}"
        return layered(f"(SELECT {aliased(named)} FROM {relation} AS t)", {"back": back})

    def moment(self, step: str) -> str:
        """Several changes to one key in one load are a microsecond apart."""
        return self.load.engine.plus(literal(self.load.load_date), step, "microsecond")
