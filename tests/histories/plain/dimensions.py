"""Dimensions. Which number a version gets is open, so the model has keys of its own, and learns theirs."""

from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise

from histories.plain.table import (
    END,
    START,
    Disagreement,
    QueryTable,
    Table,
    grouped,
    picked,
    runs,
    the_one,
    values,
)


@dataclass(frozen=True, eq=False)
class Key:
    """Stands for the surrogate key of one version."""

    member: tuple


class Numbered(QueryTable):
    """A dimension with surrogate keys. The unknown member has the key 0; a junk dimension needs none."""

    def __init__(self, name, wave):
        super().__init__(name, wave)
        self.keys = {}
        """The `Key` of each version."""
        self.numbers = {}
        """The surrogate key that each `Key` turned out to be."""
        self.owners = {}
        """The member of each surrogate key that was ever given."""

    @property
    def surrogate(self):
        return f"{self.name[4:]}_key"

    def natural_key(self):
        return self.settings["key"]

    def version_of(self, row):
        return values(row, self.natural_key()), row.get("valid_from")

    def stored(self):
        return [row for row in super().stored() if row[self.surrogate] != 0]

    def number(self):
        self.keys = {v: self.keys.get(v) or Key(v[0]) for v in map(self.version_of, self.rows)}

    def compare(self):
        """The real table's surrogate keys are unique, and stay with their version and member."""
        super().compare()
        numbers = [row[self.surrogate] for row in super().stored()]
        if len(set(numbers)) < len(numbers) or (self.made and (0 in numbers) != isinstance(self, Dimension)):
            raise Disagreement(f"{self.name} has the surrogate keys {numbers}")
        for row in self.stored():
            key, number = self.keys[self.version_of(row)], row[self.surrogate]
            if self.numbers.get(key, number) != number or self.owners.get(number, key.member) != key.member:
                raise Disagreement(f"{self.name} gives {key.member} the key {number}; before: {self.numbers}")
            self.numbers, self.owners = self.numbers | {key: number}, self.owners | {number: key.member}

    def lookup(self, member, moment=None):
        """The key of that moment's version, by default the current one. Before the first, the first."""
        versions = sorted(
            (start or START, key) for (owner, start), key in self.keys.items() if owner == member
        )
        started = [key for start, key in versions if moment is None or start <= moment]
        return started[-1] if started else versions[0][1] if versions else 0


class Dimension(Numbered):
    """Without `effective`, each load changes a member's current version or adds one."""

    def __init__(self, name, wave):
        super().__init__(name, wave)
        self.orders = {}

    def used(self):
        effective = [self.settings["effective"]] if "effective" in self.settings else []
        return [
            *self.natural_key(),
            *self.settings["attributes"],
            *effective,
            *self.settings.get("order_by", []),
        ]

    def lookup(self, member, moment=None):
        """A fact that catches up gets the version that was current then, as if it had not been held."""
        return super().lookup(member, moment or (None if "effective" in self.settings else self.wave.moment))

    def having(self, *policies):
        return [name for name, policy in self.settings["attributes"].items() if policy in policies]

    def delivered(self):
        """For each member, its row for each start."""
        attributes, members = list(self.settings["attributes"]), {}
        if self._has_had_its_files():
            return members
        for member, rows in grouped(self.query_rows(), self.natural_key()).items():
            if all(part is None for part in member):
                for row in rows:
                    self.wave.quarantine(self, picked(row, self.used()))
                continue
            for (start,), alike in grouped(rows, [self.settings.get("effective")]).items():
                order, last = max(grouped(alike, self.settings.get("order_by", [])).items())
                row = picked(the_one(last, attributes), [*self.natural_key(), *attributes])
                if self._is_latest((member, start), order):
                    members.setdefault(member, {})[start or self.wave.moment] = row
        return members

    def _has_had_its_files(self):
        """A file is taken in once. Only the last of undated snapshots is read again."""
        source = "source" in self.settings and self.wave.sources[self.settings["source"]]
        is_once = source and source.file_by_file and (source.files == "dated" or not source.snapshot)
        return is_once and self.made and not self.wave.is_news

    def _is_latest(self, place, order):
        """Among changes, `order_by` holds across loads."""
        if "order_by" not in self.settings or self.wave.sources[self.settings["source"]].snapshot:
            return True
        self.orders = self.orders | {place: max(order, self.orders.get(place, order))}
        return self.orders[place] == order

    def load(self):
        members = grouped(self.rows, self.natural_key())
        if self.settings["type"] == 2 and "valid_from" not in self.columns:
            self.keys = {(m, rows[0]["start"]): self.keys[m, None] for m, rows in members.items()}
        for member, starts in self.delivered().items():
            members[member] = self._changed(members.get(member, []), starts[self.wave.moment])
        self.store(members.values())

    def _changed(self, versions, row):
        current, type2 = versions[-1] if versions else {}, self.having("type2")
        new = row | {
            f"{name}_prev": current.get(f"{name}_prev" if current.get(name) == row[name] else name)
            for name in self.having("type3")
        }
        if versions and (
            values(current, type2) == values(row, type2) or current["start"] == self.wave.moment
        ):
            unchanged = self.settings["type"] == 2 or values(current, row) == values(row, row)
            return [*versions[:-1], current | new | ({} if unchanged else {"start": self.wave.moment})]
        return [*versions, new | {"start": self.wave.moment}]

    def store(self, members):
        """Each member is a list of versions, each with its `start`."""
        versioned = self.settings["type"] == 2
        validity = ["version", "valid_from", "valid_to", "is_current"] if versioned else []
        previous = [f"{name}_prev" for name in self.having("type3")]
        self.keep_columns(*self.natural_key(), *validity, *self.settings["attributes"], *previous)
        self.rows = []
        for versions in members:
            for number, (version, following) in enumerate(pairwise([*versions, {"start": END}]), 1):
                span = [number, version["start"], following["start"], number == len(versions)]
                latest = picked(versions[-1], self.having("type1"))
                self.rows.append(version | latest | dict(zip(validity, span, strict=False)))
        self.number()


class EffectiveDimension(Dimension):
    """With `effective`, it is what one load of all rows ever delivered gives. It mirrors an SCD2."""

    def __init__(self, name, wave):
        super().__init__(name, wave)
        self.known = {}

    def load(self):
        known = {} if "from" in self.settings else dict(self.known)
        for member, rows in self.delivered().items():
            earlier = known.get(member, {})
            if "source" in self.settings and self.wave.sources[self.settings["source"]].snapshot:
                earlier = {start: row for start, row in earlier.items() if not min(rows) < start < max(rows)}
            known[member] = earlier | rows
        self.known = known
        self.store([self._versions(member, starts) for member, starts in known.items()])

    def _runs(self, member, rows):
        """The rows of each version. Two stored versions that have become equal both stay."""
        for run in runs(rows, self.having("type2")):
            stored = [n for n, row in enumerate(run) if (member, row["start"]) in self.keys]
            yield from (run[first:end] for first, end in pairwise([0, *stored[1:], None]))

    def _versions(self, member, starts):
        rows = [row | {"start": start} for start, row in sorted(starts.items())]
        versions = []
        for run in self._runs(member, rows):
            version = run[-1] | {"start": run[0]["start"]}
            for name in self.having("type3"):
                *_, before, _ = [[{}], *runs(rows[: rows.index(run[-1]) + 1], [name])]
                version[f"{name}_prev"] = before[0].get(name)
            versions.append(version)
        return versions


class Junk(Numbered):
    """Filled from the query of the fact that uses it."""

    def query(self):
        return self.wave.tables["fact"].settings

    def natural_key(self):
        return self.settings["fields"]

    used = natural_key

    def load(self):
        self.keep_columns(*self.natural_key())
        found = grouped([*self.rows, *self.query_rows()], self.natural_key())
        self.rows = [picked(rows[0], self.natural_key()) for rows in found.values()]
        self.number()


class Calendar(Table):
    keeps_history = False

    def load(self):
        first, last = (date.fromisoformat(self.settings["calendar"][end]) for end in ("start", "end"))
        days = [first + timedelta(number) for number in range((last - first).days + 1)]
        self.keep_columns("date_key", "full_date")
        self.rows = [*({"date_key": int(f"{day:%Y%m%d}"), "full_date": day} for day in days), *self.unknown()]

    def unknown(self):
        return [row for row in self.rows if row["date_key"] == 0]

    def lookup(self, member, moment=None):
        """The unknown member is added when a fact first needs it."""
        [value] = member
        found = [row["date_key"] for row in self.rows if value and row.get("full_date") == value.date()]
        if not found and not self.unknown():
            self.rows = [*self.rows, {"date_key": 0}]
        return found[0] if found else 0
