"""Effectivity satellites and transactions."""

from histories.plain.events import OrderedSatellite
from histories.plain.satellites import Satellite
from histories.plain.table import Refused, Table, grouped, picked, the_one, values
from histories.plain.vault import Link, Orphan


def effectivity_of(name, link):
    """The settings of a link's effectivity satellite, as those of a satellite of its driving hub."""
    [(source, fields)] = link["sources"].items()
    driver = link["driving_hub"]
    return link["effectivity"] | {
        "link": name,
        "parent": link["hubs"][driver],
        "source": source,
        "key": fields[driver],
        "driving_key": link["dependent_keys"],
        "attributes": [f"{name[4:]}_hk", *(f"{role}_hk" for role in link["hubs"] if role != driver)],
    }


class Effectivity(Satellite):
    """A key's state is its row of the link, or nothing."""

    takes_unknown = False
    is_end_dated = True

    @property
    def link(self):
        return self.wave.tables[self.settings["link"]]

    def inputs(self):
        return [self.settings["parent"], self.link.name]

    def fields(self):
        return {self.source: [*self.link.key_fields(), *self.settings.get("order_by", [])]}

    def _with_hashes(self, row):
        """None for a row without a driving key. The hubs are not asked whether they have a key."""
        link, ends = self.link, {}
        for role, name in link.settings["hubs"].items():
            hub, parts = self.wave.tables[name], values(row, link.role_fields()[role])
            is_null = hub.verdict(parts, link.settings["orphans"], self.source) == "NULL_KEY"
            ends[f"{role}_hk"] = None if is_null else hub.hash_of(parts, self.source)
        driver, (link_hash, *partners) = self.parent.hash_key, self.settings["attributes"]
        if ends[driver] is None:
            return None
        if not any(ends[name] for name in partners):
            return row | ends | {link_hash: None}
        ends = {name: hash_ or link.ghost() for name, hash_ in ends.items()}
        return row | ends | {link_hash: link.digest([*ends.values(), *values(row, link.dependent_keys())])}

    def _placed(self, rows):
        return grouped(filter(None, map(self._with_hashes, rows)), self.grain())

    def delivered(self, aside=Orphan):
        return self._placed(self.wave.delivered[self.source]), []

    def holding(self):
        return {key for key, rows in self.histories().items() if rows[-1][self.link.hash_key]}

    def gone(self):
        """The keys with a partner that a snapshot lacks."""
        if not self.wave.sources[self.source].snapshot:
            return set()
        return self.holding() - self._placed([*self.wave.delivered[self.source], *self.wave.rejected]).keys()

    def doubts(self):
        """A delivery that is known by its changes is judged by its source's keys, with a partner or not."""
        lost, live = len(self.gone()), len(self.holding())
        before = self._placed(self.took.get(self.source, [])).keys()
        by_source = len(before - self.delivered()[0].keys()), len(before)
        deletes = self.deletes_too_many(self.source, lost, live)
        is_snapshot = self.wave.sources[self.source].snapshot
        if is_snapshot and deletes != self.deletes_too_many(self.source, *by_source):
            deletes = self.wave.may("hold a delivery that the two counts disagree on")
        is_meant = self.settings["allow_empty"] and not self.wave.delivered[self.source]
        return [self.source] if deletes and not is_meant else Table.doubts(self)

    def load(self):
        if self.wave.sources[self.source].snapshot and self.holding():
            self.refuse_empty_snapshot(self.source, self.delivered()[0], self.settings["allow_empty"])
        before = self.rows
        for key in self.gone():
            self.append(key, dict.fromkeys(self.settings["attributes"]))
        self.refuse_dated_back(before)
        ended, self.rows = self.rows[len(before) :], before
        super().load()
        self.rows = [*self.rows, *ended]
        self.end_date()

    def take(self, key, rows):
        """Of a snapshot's rows for one key, the last counts."""
        in_order = sorted(grouped(rows, self.settings.get("order_by", [])).items())
        *_, last = (self.chosen(key, alike) for _, alike in in_order)
        super().take(key, [last])


class EffectivityOfEvents(Effectivity, OrderedSatellite):
    take = OrderedSatellite.take


class Transaction(Link):
    @property
    def source(self):
        return self.settings["source"]

    def role_fields(self):
        return self.settings["hub_keys"]

    def dependent_keys(self):
        return self.settings["key"]

    def fields(self):
        return {self.source: [*self.key_fields(), *self.settings["attributes"]]}

    def load(self):
        key, attributes = self.settings["key"], self.settings["attributes"]
        ends = [f"{role}_hk" for role in self.settings["hubs"]]
        self.keep_columns(self.hash_key, *ends, *key, *attributes, "record_source", "load_date")
        self.add_ghosts(ends)
        stored, arriving = grouped(self.rows, key), []
        for row in self.wave.delivered[self.source]:
            try:
                new = self.resolve(row, self.settings["orphans"]) | picked(row, attributes)
                for role, hub in self.settings["hubs"].items():
                    self.wave.tables[hub].point_at(new[f"{role}_hk"])
                if None in values(row, key):
                    raise Orphan
                [old] = stored.get(values(row, key), [new])
                self._refuse_correction(old, new, ends)
                arriving += [new] if old[self.hash_key] == new[self.hash_key] else []
            except Orphan:
                self.wave.quarantine(self, picked(row, self.fields()[self.source]))
        for rows in grouped(arriving, key).values():
            new = the_one(rows, [*ends, *attributes])
            self.add(new[self.hash_key], self.source, new)

    def _refuse_correction(self, old, new, ends):
        """Under `sentinel`, the unknown row may stand for a key that its hub has got since."""
        if self.settings["orphans"] == "sentinel":
            ends = [end for end in ends if old[end] != self.ghost()]
        if values(old, [*ends, *self.settings["attributes"]]) != values(
            new, [*ends, *self.settings["attributes"]]
        ):
            if self.settings["corrections"] == "fail":
                raise Refused("a transaction never changes")
            raise Orphan
