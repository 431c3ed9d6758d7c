"""The gate on content: holds a delivery that would delete or empty too much, before any table is written.

The schema gate cannot see a file that was cut off, or a payload whose key was renamed. Both look like news:
most keys are gone, or a field is NULL everywhere. `by_key.py` compares a delivery with the tables that know
their keys. For the others, `by_count.py` compares it with the delivery before.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from hopcat_core.holds import Held
from hopcat_core.models import ModelSet, Table
from hopcat_core.warehouse.deliveries.content import by_count, by_key
from hopcat_core.warehouse.deliveries.content.loss import Loss
from hopcat_core.warehouse.deliveries.feed import Feed
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal.state import Profile, State
from hopcat_core.warehouse.options import UpdateOptions, confirmed_sources, update_command


@dataclass(frozen=True)
class Doubt:
    """Why a source's delivery is held."""

    source: str
    losses: tuple[Loss, ...]
    command: str
    """The one that lets it through."""

    def holds(self, why: str) -> Held[str]:
        """`why` says what it has to do with a table."""
        what = f"The delivery of {self.source} would {' and '.join(map(str, self.losses))}."
        return Held(
            self.source, what, why, f"Mend the source or, if the delivery is right, run {self.command}."
        )


class ContentGate:
    """`state_of` gives a table's state, or None if its stored rows cannot be compared with its model's."""

    def __init__(
        self,
        engine: Engine,
        models: ModelSet,
        options: UpdateOptions,
        state_of: Callable[[Table], State | None],
    ) -> None:
        self.engine, self.models, self._options, self._state_of = engine, models, options, state_of
        self._confirmed = confirmed_sources(models, options)
        self.doubts: dict[str, Doubt] = {}
        """By record key."""
        self.profiles: dict[str, dict[str, Profile]] = {}
        """By table id and record key: what a table's state is to say once it has loaded."""

    def inspect(self, whole: Feed, feeds: Mapping[Table, Feed]) -> None:
        """`whole` has every row of a source. `feeds` has what each table gets of it, which may be less."""
        record = whole.record
        for table, profile in by_count.profiles(self.engine, self.models, whole, feeds).items():
            self.profiles.setdefault(table.id, {})[record.key] = profile
        if record.key in self._confirmed:
            return
        worst: dict[str, Loss] = {}
        for loss in filter(lambda loss: loss.exceeds(record.limits), self._losses(whole, feeds)):
            worst[loss.field] = max(loss, worst.get(loss.field, loss), key=lambda loss: loss.lost)
        if worst:
            command = update_command(self.models, "--confirm", record.name, given=self._options)
            self.doubts[record.key] = Doubt(record.name, tuple(worst.values()), command)

    def _losses(self, whole: Feed, feeds: Mapping[Table, Feed]) -> Iterator[Loss]:
        tables = dict(feeds)
        picked = {table.id for table in feeds}
        for table in feeds:  # a satellite that is picked alone must not take in a snapshot that is cut off
            status = self.models.tracker_of(table)
            if status and status.id not in picked:
                tables[status] = whole
        for table, feed in tables.items():
            now = self.profiles.get(table.id, {}).get(whole.record.key)
            keyed = by_key.applies(table, feed)
            if not (now or keyed) or (state := self._state_of(table)) is None:
                continue
            if keyed:
                yield from by_key.losses(self.engine, table, state, feed, whole)
            if now and (before := state.profiles.get(whole.record.key)):
                yield from by_count.losses(table, whole, before, now)
