"""The plain model of a wave: which tables are held, skipped, refused or loaded, and what they then hold.

The plain model follows the manual and imports nothing of hopcat.
"""

import json

from histories.plain.business import CurrentView, Pit, Scd2, SqlTable
from histories.plain.deliveries import Sources
from histories.plain.dimensions import Calendar, Dimension, EffectiveDimension, Junk
from histories.plain.events import OrderedSatellite
from histories.plain.facts import Fact
from histories.plain.relationships import Effectivity, EffectivityOfEvents, Transaction, effectivity_of
from histories.plain.satellites import Dated, Satellite, Status
from histories.plain.table import Disagreement
from histories.plain.turns import Turns
from histories.plain.vault import Hub, Link, Reference

KINDS = {
    "hubs": Hub, "links": Link, "transactions": Transaction, "satellites": Satellite,
    "references": Reference, "scd2": Scd2, "pits": Pit, "current_views": CurrentView, "tables": SqlTable,
    "dimensions": Dimension, "junk_dimensions": Junk, "bridges": Fact, "facts": Fact,
}  # fmt: skip
"""In load order. A range dimension has no table."""
VARIANTS = {"calendar": Calendar, "effective": EffectiveDimension}
MAX_WAYS = 64
"""How many ways through the choices that the rules leave open are tried for one load."""


class Wave:
    def __init__(self, history):
        self.sources, self.vault_settings = Sources(history.sources), history.vault_settings
        self.hold = history.hold
        self.enforces_keys = history.warehouse == "postgresql" and "primary_keys" in history.vault_settings
        self.received = dict.fromkeys(history.sources, ())
        """Each source's deliveries so far."""
        self.discarded = frozenset()
        self.moment, self.delivered, self.rejected, self.unknown, self.confirmed = None, {}, [], set(), []
        """For the table that is loading: the load date, each source's rows, the rejected rows, the fields
        that the rows lack, and the sources that are confirmed."""
        self.is_news = self.follows = False
        """Whether its turn brings a delivery, and whether it follows another such turn of this wave."""
        self.doubted = []
        """The sources that the content gate held in the last load."""
        self.foreseeable = set()
        """The tables that the last load stopped for a reason that needs no source rows."""
        self.begun = set()
        """The tables that took in a delivery in the last load, even if the next one stopped them."""
        self.damaged = False
        """Rows were deleted by hand, and no load of every table has followed."""
        self.quarantined = frozenset()
        self.tables = {}
        self.define(history.tables)

    def define(self, definitions):
        self.up_to_date = False
        self.definitions, before, self.tables = definitions, self.tables, {}
        for section, kind in KINDS.items():
            for name, settings in definitions.items():
                if settings["section"] != section:
                    continue
                variant = next((variant for key, variant in VARIANTS.items() if key in settings), kind)
                kinds = {name: OrderedSatellite if kind is Satellite and "order_by" in settings else variant}
                kinds |= {f"sts_{name[4:]}": Status} if "track_status" in settings else {}
                for table, made in kinds.items():
                    self.tables[table] = before.get(table) or made(table, self)
                    self.tables[table].settings = settings
            if section == "satellites":
                self._define_effectivities(before)

    def _define_effectivities(self, before):
        for link, settings in self.definitions.items():
            if "driving_hub" in settings:
                name, own = f"eff_{link[4:]}", effectivity_of(link, settings)
                of_events = "order_by" in own and not self.sources[own["source"]].snapshot
                kind = EffectivityOfEvents if of_events else Effectivity
                self.tables[name] = before.get(name) or kind(name, self)
                self.tables[name].settings = own

    def all_made(self):
        return all(table.made for table in self.tables.values())

    def read_sources(self):
        return {source for table in self.tables.values() for source in table.fields()}

    def satellites_of(self, source):
        return [
            table for table in self.tables.values() if isinstance(table, Satellite) and table.source == source
        ]

    def has_orphans(self, name):
        """Whether a table has a key that its parent lacks, as the policy `pass` allows."""
        table = self.tables[name]
        if isinstance(table, Link):
            parents = {f"{role}_hk": self.tables[hub] for role, hub in table.settings["hubs"].items()}
        else:
            parents = {table.parent.hash_key: table.parent} if isinstance(table, Dated) else {}
        return any(not parent.has(row[column]) for row in table.rows for column, parent in parents.items())

    def quarantine(self, table, row):
        self.quarantined |= {_quarantined(table.name, row)}

    def waiting(self, source):
        """The deliveries that some table has yet to take in, oldest first."""
        tables = self.tables.values()
        waiting = (one for one in self.received[source] if any(one in table.waiting for table in tables))
        return sorted(waiting, key=lambda one: one.file)

    def downstream(self, tables):
        """The names of these tables, and of those that are made from them."""
        names = {table.name for table in tables}
        for table in self.tables.values():
            if names.intersection(table.inputs()):
                names.add(table.name)
        return names

    def may(self, choice):
        """Whether hopcat does what the rules allow and do not demand. `load` tries both answers."""
        self._asked.append(choice)
        return len(self._asked) - 1 in self._yes

    def load(self, load, results, stored):
        """Follow a load that gave these results and left these rows, and raise if they are wrong."""
        self.stored = stored
        before, ways, errors = self.state(), [()], []
        while ways and len(errors) < MAX_WAYS:
            self._yes, self._asked = ways.pop(0), []
            try:
                return self._follow(load, results)
            except Disagreement as error:
                errors.append(error)
                self.restore(before)
            ways += [(*self._yes, n) for n in range(max(self._yes, default=-1) + 1, len(self._asked))]
        raise errors[0]

    def _follow(self, load, results):
        chosen = [table for name, table in self.tables.items() if not load.only or name in load.only]
        for source in load.discard:
            self._discard(source)
        self._look(chosen, load.moment)
        stopped = self._stopped(chosen)
        turns = Turns(self, load, [table for table in chosen if table.name not in stopped])
        self.foreseeable = {table.name for table in chosen if table.name in stopped or table.refusal()}
        turns.run()
        self.begun = turns.begun
        self.doubted, outcomes = sorted(turns.doubted), turns.stopped | stopped
        for table in chosen:
            status, reason = outcomes.get(table.name, ("LOADED", "it breaks no rule"))
            if (result := results[table.name]).status != status:
                raise Disagreement(
                    f"{table.name} is {result.status}, not {status}\n  {reason}\n  {result.message}"
                )
        self.up_to_date = not load.only and not outcomes and not self._has_discarded_the_latest()
        self.damaged = self.damaged and not self.up_to_date
        for table in self.tables.values():
            table.compare()
        self._compare_quarantine()

    def _has_discarded_the_latest(self):
        counting = (one for own in self.received.values() for one in own if one.file or one is own[-1])
        return not self.discarded.isdisjoint(counting)

    def _look(self, chosen, moment):
        """A delivery waits for every table that reads its source, whether or not that is selected."""
        for source in {source for table in chosen for source in table.fields()}:
            readers = [table for table in self.tables.values() if source in table.fields()]
            fields = {field for table in readers for field in table.kept_fields(source)}
            adrift = {field for name, field in self.sources.broken if name == source}
            if self.hold == "wave" or any(adrift.intersection(table.fields()[source]) for table in readers):
                fields |= adrift  # a held delivery keeps the columns that are new
            new = self.sources.look(source, fields, self.received[source], self.discarded, moment, self.may)
            self.received = self.received | {source: (*self.received[source], *new)}
            for table in readers:
                is_new = not (table.made or table.waiting) and self.sources[source].file_by_file
                table.expect(
                    [one for one in self.received[source] if one not in self.discarded] if is_new else new
                )

    def _discard(self, source):
        oldest = self.waiting(source)[:1]
        self.discarded |= set(oldest)
        for table in self.tables.values():
            table.waiting = tuple(delivery for delivery in table.waiting if delivery not in oldest)

    def _compare_quarantine(self):
        """Each row is there once. It may have more fields than its table reads."""
        rows = self.stored.get("dv_orphan_quarantine", [])
        kept = [_quarantined(row["child_table"], json.loads(row["row_data"])) for row in rows]
        wrong = {
            "lacks": [row for row in self.quarantined if not any(row <= other for other in kept)],
            "should not have": [row for row in kept if not any(other <= row for other in self.quarantined)],
            "repeats": [row for row in kept if kept.count(row) > 1],
        }
        if lines := [f"  {verb} {sorted(row)}" for verb, found in wrong.items() for row in found]:
            raise Disagreement("\n".join(["The quarantine has wrong rows", *lines]))

    def _stopped(self, chosen):
        """The status and reason of each table that drift or the model check stops."""
        stopped, everything = {}, list(self.tables.values())

        def stop(tables, status, reason):
            for name in self.downstream(everything if self.hold == "wave" else tables):
                stopped.setdefault(name, (status, reason))

        for source, field in self.sources.broken:
            if source in self.read_sources():
                readers = [table for table in everything if field in table.fields().get(source, [])]
                stop(readers, "HELD", f"{source}.{field} is gone")
        for table in chosen:
            if table.name not in stopped and table.problem():
                stop([table], "SKIPPED", table.problem())
        return stopped

    def state(self):
        tables = {name: dict(vars(table)) for name, table in self.tables.items()}
        return self.received, self.discarded, self.quarantined, self.damaged, tables

    def restore(self, state):
        """Tables and deliveries go back to an earlier `state()`. The models stay as they are now."""
        self.received, self.discarded, self.quarantined, self.damaged, tables = state
        for name, table in self.tables.items():
            earlier = tables.get(name) or vars(type(table)(name, self))
            table.__dict__ = earlier | {"settings": table.settings}


def _quarantined(table, row):
    spelled = {
        name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in row.items()
    }
    texts = {name: text.removesuffix(" 00:00:00") for name, text in spelled.items()}
    return frozenset([("table", table), *texts.items()])
