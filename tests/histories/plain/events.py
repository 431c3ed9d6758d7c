"""Satellites with `order_by`."""

from collections import Counter
from itertools import groupby, pairwise

from histories.plain.satellites import Satellite
from histories.plain.table import Disagreement, Refused, grouped, picked, same


class OrderedSatellite(Satellite):
    """With `order_by`, a key's rows are those that one load of all its events would give.

    The rules leave open which microsecond a late row gets, so that is taken from the real table.
    """

    def __init__(self, name, wave):
        super().__init__(name, wave)
        self.events = {}
        """By grain, in their order. A correction follows the event that it corrects."""
        self.unchecked = {}
        """For each key that got a late event in this wave: its rows from before that."""

    def latest(self, groups):
        [field] = self.settings["order_by"]
        return {key: max(rows, key=lambda row: row[field]) for key, rows in groups.items()}

    def take(self, key, rows):
        known = self.events.get(key, [])
        new = self._new_events(key, rows, known)
        self.events = self.events | {key: sorted([*known, *new], key=lambda event: event["place"])}
        if key in self.unchecked or (known and any(event["place"] < known[-1]["place"] for event in new)):
            self._take_late(key)
            return
        latest = self.histories().get(key, [])[-1:]
        changes = [next(run) for _, run in groupby([*latest, *new], self.compared)]
        for position, event in enumerate(changes[len(latest) :]):
            self.append(key, picked(event, self.settings["attributes"]), position)

    def _new_events(self, key, rows, known):
        """An event has an `order` in the source, and a `place` in the history. Mostly they are the same."""
        [field] = self.settings["order_by"]
        standing = [old for n, old in enumerate(known) if all(old["order"] <= o["order"] for o in known[n:])]
        is_snapshot, new = self.wave.sources[self.source].snapshot, []
        for (order,), alike in sorted(grouped(rows, [field]).items()):
            event = self.chosen(key, alike) | {"order": order, "place": order, "came": self.wave.moment}
            if corrected := next((old for old in reversed(standing) if old["order"] == order), None):
                # An attribute that the model gained corrects only the latest event.
                had = event if corrected is known[-1] else picked(event, corrected)
                if self.compared(corrected) == self.compared(had):
                    continue
                unsure = (
                    corrected is not known[-1] and field == "seq" and self.source not in self.wave.confirmed
                )
                if unsure and self.wave.may("refuse a correction of the past"):
                    raise Refused("the numbers may have started anew")
                event["place"] = corrected["place"]
            elif known and (
                order > known[-1]["order"] or (is_snapshot and order == max(r[field] for r in rows))
            ):
                event["place"] = max(order, known[-1]["place"])  # if it is earlier, its date was corrected
            new.append(event)
        return new

    def _take_late(self, key):
        """Take over the real rows up to this moment. They are checked when the wave has ended."""
        old = self.histories().get(key, [])
        self.unchecked = {key: old} | self.unchecked
        self.rows = [*(row for row in self.rows if row not in old), *self._stored_of(key)]
        self.rows = self.rows_by_now()

    def _stored_of(self, key):
        return sorted(grouped(self.stored(), self.grain()).get(key, []), key=lambda row: row["load_date"])

    def compare(self):
        for key, old in self.unchecked.items():
            self._check_late(key, old)
        self.unchecked = {}
        super().compare()

    def _check_late(self, key, old):
        stored = self._stored_of(key)
        retired = set(self.columns) - {
            *self.grain(),
            *self.settings["attributes"],
            "load_date",
            "load_end_date",
        }
        versions = stored[:1] + [  # less those that only an attribute which has since left set apart
            row
            for before, row in pairwise(stored)
            if self.compared(before) != self.compared(row) or picked(before, retired) == picked(row, retired)
        ]
        same(
            self.name,
            ["place", *self.tracked()],
            [(place, *row) for place, (row, _) in enumerate(groupby(self.events[key], self.compared))],
            [(place, *self.compared(row)) for place, row in enumerate(versions)],
        )

        def to_the_second(rows):
            return Counter((row["load_date"].replace(microsecond=0), self.compared(row)) for row in rows)

        if to_the_second(old) - to_the_second(stored) or len(grouped(stored, ["load_date"])) < len(stored):
            raise Disagreement(
                f"{self.name} lost or moved a row, or has two of one date\n  {old}\n  {stored}"
            )

    def forget(self, moment):
        """A day that brought late events cannot be deleted by its date, so that is not tried."""
        for events in self.events.values():
            if any(one["came"] >= moment > other["came"] for one, other in pairwise(events)):
                return False
        if not super().forget(moment):
            return False
        self.events = {key: [e for e in events if e["came"] < moment] for key, events in self.events.items()}
        return True
