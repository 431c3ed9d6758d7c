"""Hubs, links, their orphan policies, and reference tables."""

import hashlib
import re

from histories.plain.table import Refused, Table, grouped, picked, the_one, values


class Orphan(Exception):
    """The row goes to quarantine, for this reason."""


def _joined(parts):
    texts = [None if part is None else str(part) for part in parts]
    if len(texts) > 1:
        texts = [text and re.sub(r"([\\|^])", r"\\\1", text) for text in texts]
    return "||".join("^^" if text is None else text for text in texts)


class Keyed(Table):
    """A hub or link."""

    @property
    def hash_key(self):
        return f"{self.name[4:]}_hk"

    def digest(self, parts):
        algorithm = self.wave.vault_settings.get("hash", {}).get("algorithm", "md5")
        return hashlib.new(algorithm, _joined(parts).encode()).hexdigest()

    def ghost(self, digit="0"):
        return (digit * 32).ljust(len(self.digest([1])), "0")

    def has(self, hash_):
        return any(row[self.hash_key] == hash_ for row in self.rows)

    def add(self, hash_, source, row):
        if not self.has(hash_):
            added = row | {self.hash_key: hash_, "record_source": source, "load_date": self.wave.moment}
            self.rows = [*self.rows, added]
        elif source in self.fields() and self.wave.sources[source].files == "dated":
            self.rows = [self._dated_back(row) if row[self.hash_key] == hash_ else row for row in self.rows]

    def _dated_back(self, row):
        """A file that comes late shows that a key was there earlier."""
        return row | {"load_date": min(row["load_date"], self.wave.moment)}

    def add_ghosts(self, hash_columns=()):
        for kind in self.wave.vault_settings.get("ghost_rows", []):
            hash_ = self.ghost("0" if kind == "unknown" else "f")
            self.add(hash_, kind.upper(), dict.fromkeys(hash_columns, hash_))


class Hub(Keyed):
    def feeds(self):
        return [feed for entry in self.settings["sources"] for feed in entry.items()]

    def fields(self):
        return {
            source: [f for s, fields in self.feeds() if s == source for f in fields]
            for source, _ in self.feeds()
        }

    def load(self):
        self.keep_columns(self.hash_key, *self.settings["key"], "record_source", "load_date")
        self.add_ghosts()
        for source, fields in self.feeds():
            for row in self.wave.delivered[source]:
                if any(row[field] is not None for field in fields):
                    self.add_key(values(row, fields), source, source)

    def prefixed(self, parts, source):
        """Where any source has a prefix, the first part is text."""
        prefixes, (first, *others) = self.settings.get("key_prefixes", {}), parts
        if prefix := prefixes.get(source):
            return f"{prefix}:{'^^' if first is None else first}", *others
        return (str(first), *others) if any(prefixes.values()) and first is not None else parts

    def hash_of(self, parts, source):
        return self.digest(self.prefixed(parts, source))

    def add_key(self, parts, source, record_source):
        parts = self.prefixed(parts, source)
        stored = [_joined(parts)] if len(self.settings["key"]) < len(parts) else parts
        self.add(self.digest(parts), record_source, dict(zip(self.settings["key"], stored, strict=True)))

    def point_at(self, hash_):
        """The unknown row is added when it is first needed."""
        if hash_ == self.ghost():
            self.add(hash_, "UNKNOWN", {})

    def verdict(self, parts, policy, source):
        """`NULL_KEY`, `MISSING_PARENT`, or None for a key that loads as it is."""
        nulls = [part is None for part in parts]
        if all(nulls) if policy == "pass" else any(nulls):
            return "NULL_KEY"
        is_known = any(row[self.hash_key] == self.hash_of(parts, source) for row in self.rows)
        return None if policy == "pass" or is_known else "MISSING_PARENT"

    def resolve(self, parts, policy, source):
        """The hash key that a reference to this hub gets under an orphan policy."""
        verdict = self.verdict(parts, policy, source)
        if verdict and policy == "fail":
            raise Refused(f"{verdict} {parts}")
        if verdict and policy == "quarantine":
            raise Orphan(verdict)
        if verdict == "NULL_KEY" or (verdict and policy == "sentinel"):
            return self.ghost()
        if verdict:
            self.add_key(parts, source, "INFERRED")
        return self.hash_of(parts, source)


class Link(Keyed):
    def inputs(self):
        return list(self.settings["hubs"].values())

    @property
    def source(self):
        [source] = self.settings["sources"]
        return source

    def role_fields(self):
        return self.settings["sources"][self.source]

    def dependent_keys(self):
        return self.settings["dependent_keys"]

    def hub_fields(self):
        return [field for fields in self.role_fields().values() for field in fields]

    def key_fields(self):
        return [*self.hub_fields(), *self.dependent_keys()]

    def fields(self):
        return {self.source: self.key_fields()}

    def resolve(self, row, policy):
        """The link's row for a source row."""
        ends = {
            f"{role}_hk": self.wave.tables[hub].resolve(
                values(row, self.role_fields()[role]), policy, self.source
            )
            for role, hub in self.settings["hubs"].items()
        }
        parts = ends | picked(row, self.dependent_keys())
        return parts | {self.hash_key: self.digest(parts.values())}

    def rows_to_retry(self):
        """Under a policy other than `pass`, the rows of all the files that it has taken in."""
        retries = self.settings["orphans"] != "pass"
        return [row for one in self.files_taken() for row in one.rows] if retries else []

    def load(self):
        ends = [f"{role}_hk" for role in self.settings["hubs"]]
        self.keep_columns(
            self.hash_key, *ends, *self.settings["dependent_keys"], "record_source", "load_date"
        )
        self.add_ghosts(ends)
        for row in self.wave.delivered[self.source]:
            try:
                link = self.resolve(row, self.settings["orphans"])
                self.add(link[self.hash_key], self.source, link)
                for role, hub in self.settings["hubs"].items():
                    self.wave.tables[hub].point_at(link[f"{role}_hk"])
            except Orphan:
                self.wave.quarantine(self, picked(row, self.key_fields()))


class Reference(Table):
    """Of several sources with one key, the first counts."""

    keeps_history = True

    @property
    def mirrors(self):
        return self.settings["mode"] == "replace"

    def names(self):
        return [*self.settings["key"], *self.settings["attributes"]]

    def fields(self):
        return dict.fromkeys(self.settings["sources"], self.names())

    def delivered(self, source):
        groups = grouped(self.wave.delivered[source], self.settings["key"])
        return {key: rows for key, rows in groups.items() if any(part is not None for part in key)}

    def doubts(self):
        source, *others = self.settings["sources"]
        if others:
            return super().doubts()
        stored, delivered = grouped(self.rows, self.settings["key"]), self.delivered(source)
        is_meant = self.settings.get("allow_empty") and not delivered
        deletes = self.mirrors and not is_meant and self.wave.sources[source].snapshot
        lost = len(stored.keys() - delivered.keys()) if deletes else 0
        pairs = [(stored[key][0], rows[0]) for key, rows in delivered.items() if key in stored]
        emptied = self.empties_too_many(source, pairs, self.settings["attributes"])
        return [source] if emptied or self.deletes_too_many(source, lost, len(stored)) else []

    def load(self):
        names, sources = self.names(), self.settings["sources"]
        self.keep_columns(*names, "record_source")
        stored = {values(row, self.settings["key"]): row for row in self.rows}
        rows = {}
        for source in sources:
            snapshot = self.wave.sources[source].snapshot
            if self.mirrors and snapshot and self.rows:
                self.refuse_empty_snapshot(source, self.delivered(source), self.settings.get("allow_empty"))
            for row in self.wave.delivered[source]:
                if values(row, self.settings["key"]) not in self.delivered(source):
                    self.wave.quarantine(self, picked(row, names))
            for key, alike in self.delivered(source).items():
                rows.setdefault(key, picked(the_one(alike, names), names) | {"record_source": source})
            if not self.mirrors and not snapshot:
                rows = {key: row for key, row in stored.items() if row["record_source"] == source} | rows
        if self.wave.enforces_keys and any(None in key for key in rows):
            raise Refused("a primary key has no NULL part")
        if self.mirrors:
            self.refuse_loss(stored.keys(), rows.keys())
        self.rows = list((rows if self.mirrors else stored | rows).values())
