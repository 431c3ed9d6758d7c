"""Says which table takes in which delivery, under which load date, and in which order.

A table's load is a row of turns. On an ordinary day it has one, at the wave's load date. A table that was
held has one more for each delivery that waits for it, at that delivery's moment. The tables made from it take
turns at those moments too, so that their history is what it would have been.

    round     sat_customer (held on days 2 and 3)    dim_customer    sat_order
    day 2     delivery 2                             its query
    day 3     delivery 3                             its query
    day 4     delivery 4                             its query       delivery 4
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cache
from itertools import groupby

from hopcat_core.base.errors import HopcatError, LoadError
from hopcat_core.models import ModelSet, Table
from hopcat_core.models.kinds.dimension import Dimension
from hopcat_core.models.kinds.fact import Fact
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.kinds.link import Link
from hopcat_core.models.vault import VaultTable
from hopcat_core.warehouse.deliveries import parts
from hopcat_core.warehouse.deliveries.inbox import Source
from hopcat_core.warehouse.journal.inbox import Delivery, Part
from hopcat_core.warehouse.options import Clock, in_utc
from hopcat_core.warehouse.plan.steps import TablePlan

_MICROSECOND = timedelta(microseconds=1)
_Place = tuple[datetime, int]


@dataclass(frozen=True, eq=False)
class Portion:
    """What a table gets of one source in one turn."""

    source: Source
    delivery: Delivery
    parts: Mapping[str, Part] | None = None
    """None for a source that does not come in parts."""
    is_news: bool = True
    """Off for rows that the table has taken in before."""
    is_last: bool = True
    """Off where the table has more of this source to take in afterwards."""

    @classmethod
    def whole(cls, source: Source, table: Table, delivery: Delivery, **more: bool) -> "Portion":
        """All of a delivery that a table would take in at once."""
        some = delivery.parts
        if some is not None:
            some = {
                name: part for name, part in some.items() if source.inbox.discarded.get(name) != part.digest
            }
            if parts.taking(table, source.contract) == "last":
                some = parts.last_of(some)
        return cls(source, delivery, some, **more)

    @property
    def identity(self) -> tuple[object, ...]:
        """Equal for two tables' portions of the same rows."""
        return self.source.name, self.delivery.number, tuple(self.parts or ())

    @property
    def is_withdrawn(self) -> bool:
        """Whether its files have left the source since."""
        latest = self.source.inbox.latest
        return bool(self.parts and latest and not (self.parts.keys() & (latest.parts or {}).keys()))


@dataclass(frozen=True, eq=False)
class Turn:
    table: Table
    moment: datetime
    portions: Mapping[str, Portion] = field(default_factory=dict)
    """By contract key."""
    is_last: bool = True
    is_earlier: bool = False
    """Its moment is before the wave's."""
    follows: bool = False
    """The table may have rows of this moment already, which this turn's are to follow."""
    goes_back: bool = False
    """A part has come late, so the table's history from this moment on is made again."""
    refusal: HopcatError | None = None
    """Why it cannot be taken."""


@dataclass(frozen=True)
class _Step:
    moment: datetime
    portion: Portion
    goes_back: bool = False


class Schedule:
    """`plans` are in load order. `sources_of` gives the sources that a table reads in this wave, and `latest`
    the load date of a table's latest change."""

    def __init__(
        self,
        models: ModelSet,
        plans: Sequence[TablePlan],
        clock: Clock,
        sources_of: Callable[[Table], Sequence[Source]],
        latest: Callable[[TablePlan], datetime | None],
        *,
        afresh: bool = False,
    ) -> None:
        self.models, self.now, self._sources_of, self._afresh = models, clock.moment, sources_of, afresh
        self._plans = {plan.table.id: plan for plan in plans}
        self._latest = cache(lambda table: latest(self._plans[table.id]))
        self._refusals: dict[str, HopcatError] = {}
        """By id, the tables that cannot take in what waits for them."""
        self._steps: dict[str, list[_Step]] = {}
        for plan in plans:
            try:
                steps = [step for source in sources_of(plan.table) for step in self._steps_of(plan, source)]
                self._steps[plan.table.id] = sorted(steps, key=lambda step: in_utc(step.moment))
            except HopcatError as error:
                self._refusals[plan.table.id], self._steps[plan.table.id] = error, []

    # What waits for a table

    def _steps_of(self, plan: TablePlan, source: Source) -> list[_Step]:
        table, latest = plan.table, source.inbox.latest
        if latest is None:
            raise source.error or LoadError(f"{source.contract.name} has not been looked at.")
        if latest.parts is not None and parts.takes_by_part(table, source.contract):
            steps = self._by_part(plan, source)
        else:
            due = source.due(table)
            moments = self._moments(table, due)
            steps = [
                _Step(moments[delivery.number], Portion.whole(source, table, delivery)) for delivery in due
            ]
            if source.contract.is_snapshot:  # of two at one moment, the later is the mended one
                steps = list({in_utc(step.moment): step for step in steps}.values())
            if not (due or latest.is_discarded or source.taken_by(table) is latest):
                steps = [_Step(self.now, Portion.whole(source, table, latest))]
        earlier = [replace(step, portion=replace(step.portion, is_last=False)) for step in steps[:-1]]
        return earlier + steps[-1:]

    def _moments(self, table: Table, due: Sequence[Delivery]) -> dict[int, datetime]:
        """The moment at which the table takes in each delivery, by number.

        A delivery whose own moment the table cannot use takes that of the next.
        """
        moments, following = {}, self.now
        for delivery in reversed(due):
            is_usable = in_utc(delivery.moment) < in_utc(following) and not delivery.is_backdated
            if is_usable and (isinstance(table, Hub | Link) or self._is_after_latest(table, delivery.moment)):
                following = delivery.moment
            moments[delivery.number] = following
        return moments

    def _is_after_latest(self, table: Table, moment: datetime) -> bool:
        latest = self._latest(table)
        return latest is None or latest < Clock(moment).of(table.target)

    def _by_part(self, plan: TablePlan, source: Source) -> list[_Step]:
        table, contract, latest = plan.table, source.contract, source.inbox.latest
        assert latest is not None
        taken = parts.Taken(table, contract, plan.state)
        if plan.is_empty:
            taken.forget(taken.digests)
        elif not taken.digests and not isinstance(
            table, VaultTable
        ):  # it was loaded from all of them at once
            last = parts.last_of(latest.parts)
            if contract.is_snapshot and not (isinstance(table, Fact) and table.mode == "append"):
                taken.add(latest.parts or {}, self.now)
                return [_Step(self.now, Portion(source, latest, last))]
            return [_Step(self.now, Portion.whole(source, table, latest))]
        if isinstance(table, Hub | Link):  # a contract may have begun to date the parts that it has had
            dated = ((name, part.moment) for name, part in (latest.parts or {}).items() if part.moment)
            taken.forget([name for name, moment in dated if taken.moment(name) not in (None, moment)])
        due, goes_back = parts.in_order(source, table, taken, parts.due_parts(source, table, taken.digests))
        if late := next(
            (one for one in due if one.part.moment and in_utc(one.part.moment) > in_utc(self.now)), None
        ):
            raise LoadError(f"{contract.name}: {late.name} is dated {late.part.moment}, after the load date.")
        moments = self._moments(table, source.due(table))
        steps = self._refill(plan, source, taken.digests) if not parts.is_dated(contract) else []
        moment = datetime.min
        for _, group in groupby(due, lambda one: (one.came and one.came.number, one.delivery.number)):
            together = list(group)
            came = moments[together[0].came.number] if together[0].came else self.now
            if parts.taking(table, contract) == "together":
                moment = max(moment, came, key=in_utc)
                portion = Portion(source, together[0].delivery, {one.name: one.part for one in together})
                steps.append(_Step(moment, portion))
                continue
            for one in together:
                moment = one.part.moment or max(came, moment + _MICROSECOND, key=in_utc)
                steps.append(_Step(moment, Portion(source, one.delivery, {one.name: one.part}), goes_back))
        return sorted(steps, key=lambda step: in_utc(step.moment))

    def _refill(self, plan: TablePlan, source: Source, taken: Mapping[str, str]) -> list[_Step]:
        """A fact that has gained a column gets its values from the files that it has, and are still there."""
        latest = source.inbox.latest
        assert latest is not None
        gains = any(
            column.name.casefold() not in map(str.casefold, plan.state.columns) for column in plan.wanted
        )
        if not (gains and taken and isinstance(plan.table, Fact) and plan.table.mode == "append"):
            return []
        there = {name: part for name, part in (latest.parts or {}).items() if taken.get(name) == part.digest}
        first = min((delivery.moment for delivery in source.due(plan.table)), key=in_utc, default=self.now)
        return [_Step(min(first, self.now, key=in_utc), Portion(source, latest, there, is_news=False))]

    def _standing(self, table: Table, source: Source, moment: datetime | None) -> Portion:
        """What a table reads of a source that has nothing new for it at a moment; by default, at the end."""
        steps = [step for step in self._steps[table.id] if step.portion.source is source]
        taken = source.taken_by(table)
        usable = [kept for kept in source.inbox.deliveries if kept is taken or not kept.is_discarded]
        if not usable:
            return self._nothing(table, source)
        delivery = usable[-1]
        if moment is not None:
            before = [step.portion.delivery for step in steps if in_utc(step.moment) <= in_utc(moment)]
            delivery = before[-1] if before else taken or (steps[0].portion.delivery if steps else delivery)
        whole = Portion.whole(source, table, delivery, is_news=False)
        if delivery.parts is None or not parts.takes_by_part(table, source.contract):
            return whole
        if isinstance(table, Hub | Link):
            retries = isinstance(table, Link) and table.orphans != "pass"
            if retries or self._afresh or not source.contract.is_snapshot:
                return whole
        elif (
            isinstance(table, Dimension | Fact)
            and source.contract.is_snapshot
            and not parts.is_dated(source.contract)
        ):
            return replace(whole, parts=parts.last_of(whole.parts))
        return replace(whole, parts={})

    def _nothing(self, table: Table, source: Source) -> Portion:
        """All deliveries are discarded. A table that mirrors its source is not emptied for that."""
        assert source.inbox.latest is not None
        if not parts.takes_by_part(table, source.contract) and not self._plans[table.id].is_empty:
            raise LoadError(f"{source.contract.name} has no delivery but those that were discarded.")
        return Portion(source, source.inbox.latest, {}, is_news=False)

    # Turns

    def _earlier_moments(self) -> dict[str, set[datetime]]:
        """By id, the moments before the wave's at which a table that is made from others loads too."""
        tables = [plan.table for plan in self._plans.values()]
        reached: dict[str, set[datetime]] = {}
        for table in tables:
            moments = (
                self._plans[table.id].state.caught_up_to,
                *(step.moment for step in self._steps[table.id]),
            )
            own = {moment for moment in moments if moment and in_utc(moment) < in_utc(self.now)}
            above = (reached.get(parent.id, ()) for parent in self.models.upstream(table))
            reached[table.id] = own if isinstance(table, VaultTable) else own.union(*above)
        needed: dict[str, set[datetime]] = {table.id: set() for table in tables}
        for table in reversed(tables):
            if isinstance(table, VaultTable):
                continue
            own = needed[table.id] & reached[table.id]
            if table.keeps_history:
                own = {moment for moment in reached[table.id] if self._is_after_latest(table, moment)}
            needed[table.id] = own
            for parent in self.models.upstream(table):
                if parent.id in needed and not isinstance(parent, VaultTable):
                    needed[parent.id] |= own
        return needed

    def _turns_of(self, table: Table, also: Iterable[datetime]) -> list[Turn]:
        steps, also = self._steps[table.id], {in_utc(moment): moment for moment in also}
        if not (isinstance(table, VaultTable) or table.keeps_history):
            steps = [step for step in steps if step.portion.is_last or in_utc(step.moment) in also]
        nth = Counter[tuple[datetime, str]]()
        together: dict[_Place, list[_Step]] = {(moment, 0): [] for moment in also}
        for step in steps:
            at, name = in_utc(step.moment), step.portion.source.name
            together.setdefault((at, nth[at, name]), []).append(step)
            nth[at, name] += 1
        turns: list[Turn] = []
        for (at, _), own in sorted(together.items()):
            moment = own[0].moment if own else also[at]
            portions = {step.portion.source.contract.key: step.portion for step in own}
            is_dated = any(parts.is_dated(step.portion.source.contract) for step in own)
            turns.append(
                Turn(
                    table, moment, portions, is_last=False, is_earlier=at < in_utc(self.now),
                    follows=bool(turns) or is_dated, goes_back=any(step.goes_back for step in own),
                )
            )  # fmt: skip
        may_be_passed = turns and any(portion.is_withdrawn for portion in turns[-1].portions.values())
        unread = next((source.error for source in self._sources_of(table) if source.error), None)
        if unread:  # it catches up on what came before, and then fails
            turns = [turn for turn in turns if turn.is_earlier]
            return [*map(self._completed, turns), Turn(table, self.now, refusal=unread)]
        if not turns or turns[-1].is_earlier or may_be_passed:
            moment = max(self.now, turns[-1].moment, key=in_utc) if turns else self.now
            turns.append(Turn(table, moment, follows=bool(turns)))
        turns[-1] = replace(turns[-1], is_last=True)
        return list(map(self._completed, turns))

    def _completed(self, turn: Turn) -> Turn:
        """The turn with the table's other sources. A hub or link can take its sources one at a time."""
        if isinstance(turn.table, Hub | Link) and not turn.is_last:
            return turn
        standing = {
            source.contract.key: self._standing(turn.table, source, None if turn.is_last else turn.moment)
            for source in self._sources_of(turn.table)
            if source.contract.key not in turn.portions
        }
        return replace(turn, portions={**standing, **turn.portions})

    def rounds(self) -> list[list[Turn]]:
        """Each in load order, with at most one turn of a table. A table that is refused has one, to say
        so."""
        earlier = self._earlier_moments()
        rounds: dict[_Place, list[Turn]] = {}
        first, last = dict[str, _Place](), dict[str, _Place]()
        for id_, plan in self._plans.items():
            try:
                turns = [] if id_ in self._refusals else self._turns_of(plan.table, earlier[id_])
            except HopcatError as error:
                self._refusals[id_], turns = error, []
            turns = turns or [Turn(plan.table, self.now, refusal=self._refusals[id_])]
            above = [parent.id for parent in self.models.upstream(plan.table) if parent.id in first]
            needs_first = (
                first[parent] for parent in above if self._plans[parent].is_empty or parent in self._refusals
            )
            floor = max(needs_first, default=(datetime.min, 0))
            for turn in turns:
                place = max(
                    (in_utc(turn.moment), 0), floor, *(last[parent] for parent in above if turn.is_last)
                )
                rounds.setdefault(place, []).append(turn)
                first.setdefault(id_, place)
                last[id_], floor = place, (place[0], place[1] + 1)
        return [rounds[place] for place in sorted(rounds)]
