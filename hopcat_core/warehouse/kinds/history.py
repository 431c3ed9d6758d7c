"""What satellites and status tables share: a grain, its latest rows, and deliveries taken one by one."""

from collections.abc import Mapping, Sequence
from itertools import dropwhile

from hopcat_core.base.errors import LoadError
from hopcat_core.base.sql import literal
from hopcat_core.base.text import first_few
from hopcat_core.models.kinds.satellite import Satellite
from hopcat_core.models.kinds.status import Status
from hopcat_core.sources.earlier import name_order
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.apply.working import Working
from hopcat_core.warehouse.kinds.parents import parent_key
from hopcat_core.warehouse.sql import keys
from hopcat_core.warehouse.sql.clauses import aliased, layered, over


class History:
    def __init__(self, load: Load[Satellite | Status], satellite: Satellite) -> None:
        feed = load.feed(satellite.feed.source)
        assert feed is not None
        self.load, self.feed, self.rules = load, feed, load.table.rules
        self.grain = Working(load, "g", satellite.grain)
        self.source = Working(load, "rs", [self.rules.record_source] * satellite.store_record_source)
        """The record source column, or none."""
        self.parent = parent_key(load, satellite, feed)
        self._driving_key = [feed.value(each.source) for each in satellite.driving_key]
        self.values = self.grain_with(self.parent.hash)
        self.values |= self.source.put([feed.record_source] * satellite.store_record_source)
        self.place = "0"
        """A row's place among `deliveries`."""
        taken = {} if load.empty else load.state.deliveries
        self.knows_its_files = bool(taken) and not any(
            taken.get(name, digest) != digest for name, digest in feed.deliveries.items()
        )
        """Whether `deliveries` are files of which it has taken in no part."""
        self.deliveries = self._new_deliveries(taken) if feed.deliveries else [feed.record.name]

    def grain_with(self, parent_hash: str) -> dict[str, str]:
        """A delivered row's grain, under its working names."""
        hash_ = keys.hash_part(self.load.engine, self.rules.recipe, parent_hash).value
        return self.grain.put([hash_, *self._driving_key])

    def _new_deliveries(self, taken: Mapping[str, str]) -> list[str]:
        """The files that the table has yet to take in."""
        files = self.feed.deliveries
        new = self.feed.new_files(taken)
        since = dropwhile(lambda name: taken.get(name) == files[name], files)
        later = [name for name in since if taken.get(name) == files[name]]
        gone = [name for name in taken if name not in files]
        later += [name for name in gone if new and name_order(name) > name_order(new[0])]
        if later:
            raise self._too_late(new[0], later[-1], gone)
        self.load.state.deliveries = {**taken, **files}
        if new:
            self.place = self.feed.place_among(new)
            self.parent.conditions.append(f"{self.place} IS NOT NULL")
        return new

    def _too_late(self, late: str, later: str, gone: Sequence[str]) -> LoadError:
        again = (
            f"empty the table with `DELETE FROM {self.load.name}`: the next load takes in all files, in order"
        )
        if gone:
            again = f"put back {first_few(gone, 3)}, and {again}"
        return LoadError(
            f"{self.feed.record.name}: {late} is new or has changed, but comes before {later}, which is "
            "already loaded. To go on without it, move it out of the folder. To have it in the history, undo "
            f"the loads back to that of {later}, and load again. If they are too old to undo, {again}, and "
            "dates them all at that load. Rename it only if it really is the newest."
        )

    def stored(self, relation: str, columns: dict[str, str], rank: str = "row_number") -> str:
        """The table's rows under working names, with `back` counting from 1 at each grain's latest."""
        named = self.grain.stored() | columns | {"dated": self.load.column(self.rules.load_date)}
        back = f"{rank}() {over(self.grain.grouping(), 'dated DESC')}"
        return layered(f"(SELECT {aliased(named)} FROM {relation} AS t)", {"back": back})

    def moment(self, step: str) -> str:
        """Several changes to one key in one load are a microsecond apart."""
        return self.load.engine.plus(literal(self.load.load_date), step, "microsecond")
