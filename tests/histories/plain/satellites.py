"""Satellites and status tables."""

from contextlib import suppress
from datetime import timedelta
from itertools import pairwise

from histories.plain.table import ONE_LOAD, START, Refused, Table, grouped, picked, values
from histories.plain.vault import Link, Orphan

MICROSECOND = timedelta(microseconds=1)


class Dated(Table):
    """Each value of its grain has a history, in the order of the load dates."""

    @property
    def parent(self):
        return self.wave.tables[self.settings["parent"]]

    @property
    def source(self):
        return self.settings["source"]

    def inputs(self):
        return [self.settings["parent"]]

    def grain(self):
        return [self.parent.hash_key, *self.settings.get("driving_key", [])]

    def key_fields(self):
        parent_key = self.parent.key_fields() if isinstance(self.parent, Link) else self.settings["key"]
        return [*parent_key, *self.settings.get("driving_key", [])]

    def histories(self, time="load_date"):
        return grouped(sorted(self.rows, key=lambda row: (row[time], row["load_date"])), self.grain())

    def at(self, key, moment, time="load_date"):
        """The row that holds at a moment, if any."""
        earlier = [row for row in self.histories(time).get(key, []) if row[time] <= moment]
        return earlier[-1] if earlier else None

    def delivered(self, aside=Orphan):
        """The delivered rows by grain, and those that are set aside."""
        placed, orphans = [], []
        for row in self.wave.delivered[self.source]:
            try:
                placed.append(row | {self.parent.hash_key: self._parent_hash(row)})
            except aside:
                orphans.append(row)
        unknown = [row for row in placed if row[self.parent.hash_key] == self.parent.ghost()]
        if len(unknown) > 1:  # the unknown row has one history
            placed, orphans = [row for row in placed if row not in unknown], [*orphans, *unknown]
        return grouped(placed, self.grain()), orphans

    def _parent_hash(self, row, policy=None):
        link = isinstance(self.parent, Link)
        policy = policy or (self.parent if link else self).settings["orphans"]
        parts = values(row, self.parent.hub_fields() if link else self.settings["key"])
        if all(part is None for part in parts) and (policy == "pass" or (link and policy != "fail")):
            raise Orphan
        return (
            self.parent.resolve(row, policy)[self.parent.hash_key]
            if link
            else self.parent.resolve(parts, policy, self.source)
        )

    def append(self, key, row, position=0):
        if not isinstance(self.parent, Link):
            self.parent.point_at(key[0])
        moment = self.wave.moment + position * MICROSECOND
        self.rows = [*self.rows, row | dict(zip(self.grain(), key, strict=True)) | {"load_date": moment}]

    def forget(self, moment):
        """Take away the rows from a moment on. Returns whether there were any."""
        before, self.rows = self.rows, [row for row in self.rows if row["load_date"] < moment]
        if len(before) == len(self.rows):
            return False
        self.loaded_at, self.changed_at = None, max((row["load_date"] for row in self.rows), default=START)
        return True

    def refuse_dated_back(self, before):
        too_late = self.wave.moment + (ONE_LOAD if self.wave.follows else timedelta())
        if self.rows != before and any(row["load_date"] >= too_late for row in before):
            raise Refused("changed data at or before the latest load date")

    def moment_that_follows(self):
        """A second delivery of one moment begins a microsecond after the first one's rows. Where those were
        taken over from the real table, it is open which of them are the first one's."""
        moment = self.wave.moment
        crowd = {row["load_date"] for row in self.rows if moment <= row["load_date"] < moment + ONE_LOAD}
        *earlier, last = sorted(crowd) or [moment - MICROSECOND]
        is_open = getattr(self, "unchecked", None)
        return next((m for m in earlier if is_open and self.wave.may("follow this row")), last) + MICROSECOND


class Satellite(Dated):
    takes_unknown = True

    @property
    def is_end_dated(self):
        return "columns" in self.wave.vault_settings

    def fields(self):
        return {
            self.source: [
                *self.key_fields(),
                *self.settings["attributes"],
                *self.settings.get("order_by", []),
            ]
        }

    def tracked(self):
        return [
            name for name in self.settings["attributes"] if name not in self.settings.get("untracked", [])
        ]

    def compared(self, row):
        """The values whose change makes a row."""
        empty_is_null = self.wave.vault_settings.get("empty_is_null")
        return tuple(
            None if value == "" and empty_is_null else value for value in values(row, self.tracked())
        )

    def chosen(self, key, rows):
        """The attributes of rows that must compare equal. Which of them is stored is open."""
        if len(set(map(self.compared, rows))) > 1:
            raise Refused(f"different rows for one key: {rows}")
        names = self.settings["attributes"]
        stored = grouped(self.stored(), self.grain()).get(key, [])
        fresh = [
            values(row, names)
            for row in stored
            if timedelta(0) <= row["load_date"] - self.wave.moment < ONE_LOAD
        ]
        return picked(next((row for row in rows if values(row, names) in fresh), rows[0]), names)

    def doubts(self):
        histories, latest = self.histories(), self.latest(self.delivered((Orphan, Refused))[0])
        pairs = [(histories[key][-1], row) for key, row in latest.items() if key in histories]
        return [self.source] if self.empties_too_many(self.source, pairs, self.settings["attributes"]) else []

    def latest(self, groups):
        """Each key's last delivered row. Of several that differ, any may count."""
        return {
            key: next(
                (row for row in rows[1:] if row != rows[0] and self.wave.may("judge this row")), rows[0]
            )
            for key, rows in groups.items()
        }

    def load(self):
        self.keep_columns(*self.grain(), *self.settings["attributes"], "load_date")
        before, (groups, orphans) = self.rows, self.delivered()
        for row in orphans:
            self.wave.quarantine(self, picked(row, self.fields()[self.source]))
        for key, rows in groups.items():
            if self.wave.enforces_keys and None in key:
                raise Refused("NULL in the primary key")
            previous = picked(self.histories().get(key, [{}])[-1], self.wave.unknown)
            self.take(key, [row | previous for row in rows])
        self.refuse_dated_back(before)
        if self.is_end_dated:
            self.keep_columns("load_end_date")
            self.end_date()

    def take(self, key, rows):
        row, history = self.chosen(key, rows), self.histories().get(key)
        if not history or self.compared(history[-1]) != self.compared(row):
            self.append(key, row)

    def end_date(self):
        self.rows = [
            row | {"load_end_date": following.get("load_date")}
            for history in self.histories().values()
            for row, following in pairwise([*history, {}])
        ]

    def forget(self, moment):
        has_forgotten = super().forget(moment)
        self.end_date()
        return has_forgotten


class Status(Dated):
    """Its settings are those of its satellite."""

    @property
    def satellite(self):
        return self.wave.tables[f"sat_{self.name[4:]}"]

    @property
    def follows_the_date(self):
        return self.settings["track_status"].get("every_load")

    def fields(self):
        return {self.source: self.key_fields()}

    def covers(self, satellite):
        return (satellite.source, satellite.grain()) == (self.source, self.grain())

    def in_snapshot(self):
        """The keys that the source still has, whatever the orphan policy makes of their rows. Where a new
        policy loads a row under another hash key, its earlier one may count as gone."""
        placed, aside = self.delivered((Orphan, Refused))
        keys, stored = set(placed), self.histories()
        for row in (*self.wave.delivered[self.source], *self.wave.rejected):
            with suppress(Orphan):
                key = (self._parent_hash(row, "pass"), *values(row, self.grain()[1:]))
                has_moved = key in stored and key not in keys and row not in (*aside, *self.wave.rejected)
                if not (has_moved and self.wave.may("delete a key whose row has another now")):
                    keys.add(key)
        return keys

    def doubts(self):
        live = {key for key, rows in self.histories().items() if rows[-1]["record_status"] == "ACTIVE"}
        is_meant = self.settings["track_status"].get("allow_empty") and not self.wave.delivered[self.source]
        lost = [] if is_meant else live - self.in_snapshot()
        return [self.source] if self.deletes_too_many(self.source, len(lost), len(live)) else []

    def load(self):
        options, before = self.settings["track_status"], self.rows
        self.keep_columns(*self.grain(), "record_status", "load_date")
        histories, (present, _) = self.histories(), self.delivered()
        if self.rows or self.satellite.rows:
            self.refuse_empty_snapshot(self.source, present, options.get("allow_empty"))
        had = self.satellite.histories().items()
        earlier = {key for key, rows in had if rows[0]["load_date"] < self.wave.moment}
        gone = (histories.keys() | earlier) - self.in_snapshot()
        for key in present.keys() | gone:
            if self.wave.enforces_keys and None in key:
                raise Refused("NULL in the primary key")
            status, last = "ACTIVE" if key in present else "DELETED", histories.get(key, [{}])[-1]
            again = options.get("every_load") and key in present and last.get("load_date") != self.wave.moment
            if again or last.get("record_status") != status:
                self.append(key, {"record_status": status})
        self.refuse_dated_back(before)
