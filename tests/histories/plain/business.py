"""SCD2, PIT and SQL tables. Each is worked out anew from its inputs in every load."""

from datetime import datetime, time, timedelta
from itertools import pairwise

from histories.plain.table import END, QueryTable, Table, grouped, picked
from histories.plain.vault import Hub


class Scd2(Table):
    keeps_history = False

    def __init__(self, name, wave):
        super().__init__(name, wave)
        self.taken = {}
        """Each column that it ever had, with its satellite and attribute."""
        self.left = {}
        """For each column that left the model, the last load date that filled it."""

    @property
    def time(self):
        return self.settings.get("time", "load_date")

    def inputs(self):
        parent = self.wave.tables[next(iter(self.settings["satellites"]))].parent
        return [
            *self.settings["satellites"],
            *self.settings["status"],
            *[parent.name][: isinstance(parent, Hub)],
        ]

    def load(self):
        now = {
            column: (satellite, attribute)
            for satellite, columns in self.settings["satellites"].items()
            for column, attribute in columns.items()
        }
        self.left = {
            column: self.left.get(column, self.loaded_at) for column in self.taken if column not in now
        }
        self.taken = self.taken | now
        satellites = [self.wave.tables[name] for name in self.settings["satellites"]]
        parent, grain = satellites[0].parent, satellites[0].grain()
        business_key = parent.settings["key"] if isinstance(parent, Hub) else []
        self.keep_columns(*grain, *business_key, "valid_from", "valid_to", *self.taken)
        parents = grouped(parent.rows, [parent.hash_key])
        self.rows = [
            version | dict(zip(grain, key, strict=True)) | picked(parents.get(key[:1], [{}])[0], business_key)
            for key in {key for satellite in satellites for key in satellite.histories()}
            for version in self._versions(key)
        ]

    def is_behind(self):
        """Whether a satellite has been loaded without it, and so has other values at some version's start."""
        grain = self.wave.tables[next(iter(self.settings["satellites"]))].grain()
        return any(
            (state := self._state(key, row["valid_from"])) and picked(row, state) != state
            for key, rows in grouped(self.rows, grain).items()
            for row in rows
        )

    def _versions(self, key):
        tables = [self.wave.tables[name] for name in (*self.settings["satellites"], *self.settings["status"])]
        changes = []
        for moment in sorted({row[self.time] for table in tables for row in table.histories().get(key, [])}):
            state, last = self._state(key, moment), changes[-1][1] if changes else None
            if (state and last and picked(last, state) == state) or state is last is None:
                continue
            changes.append((moment, state))
        if changes and "open_start" in self.settings:
            changes[0] = (datetime.fromisoformat(self.settings["open_start"]), changes[0][1])
        return [
            state | {"valid_from": start, "valid_to": end}
            for (start, state), (end, _) in pairwise([*changes, (END, None)])
            if state
        ]

    def _ends_with_all(self, statuses):
        parent = statuses[0].parent.settings if statuses else {}
        prefixes = {parent.get("key_prefixes", {}).get(status.source) for status in statuses}
        return self.settings.get("ends") == "all" or len(prefixes) > 1

    def _state(self, key, moment):
        """The columns' values at a moment; None while the key is unknown or deleted."""
        rows = {
            name: self.wave.tables[name].at(key, moment, self.time) for name in self.settings["satellites"]
        }
        if not any(rows.values()):
            return None
        statuses = [self.wave.tables[name] for name in self.settings["status"]]
        said = {status: (status.at(key, moment) or {}).get("record_status") for status in statuses}
        if self._ends_with_all(statuses):
            own = {
                status: [name for name in rows if status.covers(self.wave.tables[name])] for status in said
            }
            has_it = [
                word == "ACTIVE" or (word is None and any(map(rows.get, own[status])))
                for status, word in said.items()
            ]
            if "DELETED" in said.values() and not any(has_it):
                return None
        else:
            own = {status: [status.satellite.name] for status in said}
            if statuses and said[statuses[0]] == "DELETED":
                return None
        rows |= {name: None for status, word in said.items() if word == "DELETED" for name in own[status]}
        return {
            column: (rows[name] or {}).get(attribute)
            for column, (name, attribute) in self.taken.items()
            if not rows[name] or rows[name]["load_date"].replace(microsecond=0) <= self.left.get(column, END)
        }


class Pit(Table):
    keeps_history = False
    follows_the_date = True

    def satellites(self):
        return [self.wave.tables[name] for name in self.settings["satellites"]]

    def inputs(self):
        return [*self.settings["satellites"], self.satellites()[0].parent.name]

    def problem(self):
        multi_active = any("driving_key" in satellite.settings for satellite in self.satellites())
        return "one pointer cannot reach several rows" if multi_active else None

    def is_behind(self):
        """Whether a satellite has been loaded without it, and so has another row as of some snapshot."""
        return any(
            row[name] != pointer
            for row in self.rows
            for name, pointer in self._pointers(row[self._hash_key()], row["snapshot_date"]).items()
        )

    def _hash_key(self):
        return self.satellites()[0].parent.hash_key

    def _pointers(self, hash_, moment):
        return {f"{t.name}_ldts": (t.at((hash_,), moment) or {}).get("load_date") for t in self.satellites()}

    def load(self):
        satellites = self.satellites()
        parent = satellites[0].parent
        self.keep_columns(parent.hash_key, "snapshot_date", *(f"{table.name}_ldts" for table in satellites))
        self.rows = [
            {parent.hash_key: hash_, "snapshot_date": moment} | self._pointers(hash_, moment)
            for moment in self._snapshots()
            for (hash_,) in grouped(parent.rows, [parent.hash_key])
        ]

    def _snapshots(self):
        start = self.settings.get("start", "satellites")
        tables = {"satellites": self.satellites(), "parent": [self.satellites()[0].parent]}.get(start)
        dates = (
            [row["load_date"] for t in tables for row in t.rows]
            if tables
            else [datetime.fromisoformat(start)]
        )
        first = min(dates, default=END).date()
        last = self.wave.moment.date() - timedelta(self.settings.get("horizon_days", 1))
        at_start = self.settings.get("anchor") == "start"
        days = [first + timedelta(number) for number in range((last - first).days + 1)]
        if self.settings.get("cadence") == "weekly":
            days = [day for day in days if day.isoweekday() == (1 if at_start else 7)]
        return [datetime.combine(day, time() if at_start else time(23, 59, 59)) for day in days]


class CurrentView(Table):
    """It follows its inputs, whether or not it is loaded. `statuses` are those that it was defined with."""

    mirrors = True
    statuses = ()

    def inputs(self):
        return [self.settings["hub"], *self.settings["satellites"], *self._statuses()]

    def _statuses(self):
        return [
            name
            for name, table in self.wave.tables.items()
            if name.startswith("sts_") and table.grain() == ["person_hk"]
        ]

    def load(self):
        self.statuses = self._statuses()
        self.rows = list(self._rows())

    def _rows(self):
        tables, hub = self.wave.tables, self.wave.tables[self.settings["hub"]]
        key_columns = [hub.hash_key, *hub.settings["key"]]
        self.keep_columns(*key_columns, *(c for own in self.settings["satellites"].values() for c in own))
        for row in (row for row in hub.rows if row[hub.hash_key] not in (hub.ghost(), hub.ghost("f"))):
            key, shown = (row[hub.hash_key],), picked(row, key_columns)
            said = {
                tables[name]: (tables[name].at(key, END) or {}).get("record_status") for name in self.statuses
            }
            if "DELETED" in said.values() and "ACTIVE" not in said.values():
                continue
            for name, columns in self.settings["satellites"].items():
                is_gone = any(word == "DELETED" and s.covers(tables[name]) for s, word in said.items())
                latest = {} if is_gone else tables[name].at(key, END) or {}
                shown |= {column: latest.get(attribute) for column, attribute in columns.items()}
            yield shown

    def compare(self):
        if self.made:
            self.rows = list(self._rows())
        super().compare()


class SqlTable(QueryTable):
    mirrors = True

    def load(self):
        before, self.rows = self.rows, self.query_rows()
        self.refuse_loss(*([tuple(row.values()) for row in rows] for rows in (before, self.rows)))
        self.keep_columns(*(name for row in [*self.rows, *self.stored()][:1] for name in row))

    def compare(self):
        if self.settings.get("materialize") == "view" and self.made:
            self.load()  # a view follows its inputs, whether or not it is loaded
        super().compare()
