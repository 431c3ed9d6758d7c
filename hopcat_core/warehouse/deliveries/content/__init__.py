"""The gate on content: holds a delivery that would delete or empty too much, before any table takes it in.

The schema gate cannot see a file that was cut off, or a payload whose key was renamed. Both look like news:
most keys are gone, or a field is NULL everywhere. `by_key.py` compares a delivery with the tables that know
their keys. For the others, `by_count.py` compares it with the delivery before.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from hopcat_core.base.errors import HopcatError
from hopcat_core.base.text import when
from hopcat_core.holds import Held
from hopcat_core.models import Table
from hopcat_core.warehouse.deliveries import parts
from hopcat_core.warehouse.deliveries.content import by_count, by_key
from hopcat_core.warehouse.deliveries.content.loss import Loss
from hopcat_core.warehouse.deliveries.feed import Feed
from hopcat_core.warehouse.deliveries.request import names_for
from hopcat_core.warehouse.deliveries.stage import Stage
from hopcat_core.warehouse.deliveries.turns import Portion, Turn
from hopcat_core.warehouse.journal.state import Profile, State
from hopcat_core.warehouse.options import Clock, UpdateOptions, update_command


@dataclass(frozen=True)
class Doubt:
    """Why a source's delivery is held."""

    source: str
    what: str
    remedy: str

    def holds(self, why: str) -> Held[str]:
        """`why` says what it has to do with a table."""
        return Held(self.source, self.what, why, self.remedy)


class ContentGate:
    """`state_of` gives a table's state, or None if its stored rows cannot be compared with its model's."""

    def __init__(
        self, stage: Stage, options: UpdateOptions, state_of: Callable[[Table], State | None]
    ) -> None:
        self.stage, self.engine, self.models = stage, stage.engine, stage.models
        self._options, self._state_of = options, state_of
        self.profiles: dict[str, dict[str, Profile]] = {}
        """By table id and contract key: what a table's state is to say once it has loaded."""

    def can_confirm(self, portion: Portion) -> bool:
        """`--confirm` speaks of the latest snapshot. It covers an earlier one only if the two agree."""
        source, latest = portion.source, portion.source.inbox.latest
        if portion.is_withdrawn or latest is None:
            return False
        if portion.is_last or not source.contract.is_snapshot:
            return True
        last = None if latest.parts is None else parts.last_of(latest.parts)
        earlier, later = self.stage.whole(portion), self.stage.whole(Portion(source, latest, last))
        limits = replace(source.contract.limits, min_rows=1)
        return not any(loss.exceeds(limits) for loss in by_count.shortfall(self.engine, earlier, later))

    def inspect(
        self,
        portion: Portion,
        turns: Sequence[Turn],
        is_confirmed: bool,
        vet: Callable[[Stage, Portion], str],
    ) -> Doubt | None:
        """`turns` are those that take the portion in. `vet` gives the quality rule that its rows break."""
        contract, feeds = portion.source.contract, dict[Table, Feed]()
        for turn in turns:
            self.profiles.get(turn.table.id, {}).pop(contract.key, None)  # this delivery may get none
            with suppress(HopcatError):  # the table's turn will say so
                if feed := self.stage.feed(turn.table, names_for(self.models, turn.table, contract)[0]):
                    feeds[turn.table] = feed
        whole = self.stage.whole(portion)
        if not feeds or whole.is_idle:
            return None
        whole = self.stage.without_deletions(whole)
        for table, profile in by_count.profiles(self.engine, self.models, whole, feeds).items():
            self.profiles.setdefault(table.id, {})[contract.key] = profile
        is_earlier = portion.is_news and portion.delivery is not portion.source.inbox.latest
        is_vetted = is_earlier and (contract.is_snapshot or not is_confirmed)
        if is_vetted and (unfit := portion.delivery.unfit or vet(self.stage, portion)):
            return self._doubt(portion, f"is unfit. {unfit}", is_earlier)
        if is_confirmed:
            return None
        back_to = next((turn.moment for turn in turns if turn.goes_back), None)
        worst: dict[str, Loss] = {}
        for loss in (
            loss
            for loss in self._losses(whole, feeds, back_to, portion.is_news)
            if loss.exceeds(contract.limits)
        ):
            worst[loss.field] = max(loss, worst.get(loss.field, loss), key=lambda loss: loss.lost)
        if not worst:
            return None
        return self._doubt(portion, f"would {' and '.join(map(str, worst.values()))}.", is_earlier)

    def _doubt(self, portion: Portion, words: str, is_earlier: bool) -> Doubt:
        name = portion.source.contract.name
        confirm = update_command(self.models, "--confirm", name, given=self._options)
        remedy = f"Mend the source or, if the delivery is right, run {confirm}."
        if not is_earlier:
            return Doubt(name, f"The delivery of {name} {words}", remedy)
        discard = update_command(self.models, "--discard", name, given=self._options)
        what = f"The delivery of {name} from {when(portion.delivery.moment)} {words}"
        return Doubt(name, what, f"{remedy} To go on without it, run {discard}.")

    def _losses(
        self, whole: Feed, feeds: Mapping[Table, Feed], back_to: datetime | None, is_news: bool
    ) -> Iterator[Loss]:
        """What the tables would lose by a delivery.

        With `back_to`, the delivery has come late, and is compared with the tables as they were then.
        """
        tables, key = dict(feeds), whole.contract.key
        picked = {table.id for table in feeds}
        for table, feed in feeds.items():  # a satellite that is picked alone must not take in a cut snapshot
            status = self.models.tracker_of(table)
            if status and is_news and status.id not in picked and whole.contract.is_snapshot:
                tables[status] = whole if feed.changes else feed
        for table, feed in tables.items():
            now = self.profiles.get(table.id, {}).get(key)
            keyed = by_key.applies(table, feed)
            if not (now or keyed) or (state := self._state_of(table)) is None:
                continue
            if keyed:
                before = Clock(back_to).of(table.target) if back_to else None
                yield from by_key.losses(self.engine, table, feed, whole if feed.changes else feed, before)
            if now and not back_to and (earlier := state.profiles.get(key)):
                yield from by_count.losses(table, whole, earlier, now)
