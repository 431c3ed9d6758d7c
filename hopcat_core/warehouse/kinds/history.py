"""What satellites and status tables share: a grain, and its latest rows."""

from hopcat_core.models.kinds.satellite import Satellite
from hopcat_core.models.kinds.status import Status
from hopcat_core.models.vault import key_fields
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.apply.working import Working
from hopcat_core.warehouse.deliveries.parent_hash import parent_hash
from hopcat_core.warehouse.kinds.parents import ParentKey, parent_key
from hopcat_core.warehouse.sql import keys
from hopcat_core.warehouse.sql.clauses import aliased, layered, over


class History:
    def __init__(self, load: Load[Satellite | Status], satellite: Satellite) -> None:
        feed = load.feed(satellite.feed.source)
        assert feed is not None
        self.load, self.feed, self.rules = load, feed, load.table.rules
        self._satellite = satellite
        self.grain = Working(load, "g", satellite.grain)
        self.source = Working(load, "rs", [self.rules.record_source] if satellite.store_record_source else [])
        """The record source column, or none."""
        self.parent = self.parent_key()
        self._driving_key = [feed.value(field.source) for field in satellite.driving_key]
        self.values = self.grain_with(self.parent.hash)
        if satellite.store_record_source:
            self.values |= self.source.put([feed.record_source(load.engine)])

    def parent_key(self) -> ParentKey:
        return parent_key(self.load, self._satellite, self.feed)

    @property
    def is_one_row_a_key(self) -> bool:
        """Whether the delivered rows are proven to differ in their grain."""
        satellite = self._satellite
        unique = self.feed.is_unique(self.rules.recipe, key_fields(satellite.feed), satellite.driving_fields)
        return unique and satellite.policy == "pass"

    def grain_with(self, parent: str) -> dict[str, str]:
        """A delivered row's grain, under its working names."""
        hash_ = keys.hash_part(self.load.engine, self.rules.recipe, parent).value
        return self.grain.put([hash_, *self._driving_key])

    def stored(self, relation: str, columns: dict[str, str], rank: str = "row_number") -> str:
        """The table's rows under working names, with `back` counting from 1 at each grain's latest."""
        named = self.grain.stored() | columns | {"dated": self.load.column(self.rules.load_date)}
        back = f"{rank}() {over(self.grain.grouping(), 'dated DESC')}"
        return layered(f"(SELECT {aliased(named)} FROM {relation} AS t)", {"back": back})

    def not_set_aside(self) -> str:
        """The condition that the snapshot has the stored key `k` neither as an orphan nor rejected."""
        satellite, feed, engine = self._satellite, self.feed, self.load.engine
        aside = [feed] if satellite.policy in ("quarantine", "sentinel") else []
        if feed.rejected:
            aside.append(rejected := feed.over(feed.rejected))
            unreadable = " OR ".join(f"{feed.value(name).sql} IS NULL" for name in satellite.grain_fields)
            if engine.first(f"SELECT 1 FROM {rejected.relation} WHERE {unreadable}"):  # it may be any key's
                return engine.false
        conditions = [engine.true]
        for rows in aside:
            as_given = self.grain_with(parent_hash(engine, satellite, rows, "pass"))
            given, _ = engine.scratch(f"SELECT {aliased(as_given)} FROM {rows.relation}")
            conditions.append(f"NOT EXISTS (SELECT 1 FROM {given} AS o WHERE {self.grain.join('k', 'o')})")
        return " AND ".join(conditions)

    def moment(self, step: str) -> str:
        """Several changes to one key in one load are a microsecond apart."""
        self.load.spreads = True
        return self.load.engine.plus(self.load.engine.literal(self.load.load_date), step, "microsecond")
