"""The plain model of a wave: which tables are held, skipped, refused or loaded, and what they then hold.

The plain model follows the manual and imports nothing of hopcat.
"""

import json
from contextlib import contextmanager, suppress

from histories.plain.business import Pit, Scd2, SqlTable
from histories.plain.dimensions import Calendar, Dimension, EffectiveDimension, Junk
from histories.plain.events import OrderedSatellite
from histories.plain.facts import Fact
from histories.plain.satellites import Dated, Satellite, Status
from histories.plain.table import Disagreement, Refused, picked
from histories.plain.vault import Hub, Link, Reference

KINDS = {
    "hubs": Hub, "links": Link, "satellites": Satellite, "references": Reference,
    "scd2": Scd2, "pits": Pit, "tables": SqlTable,
    "dimensions": Dimension, "junk_dimensions": Junk, "bridges": Fact, "facts": Fact,
}  # fmt: skip
"""In load order. A range dimension has no table."""
VARIANTS = {"calendar": Calendar, "effective": EffectiveDimension}


class Wave:
    def __init__(self, history):
        self.sources, self.vault_settings, self.hold = history.sources, history.vault_settings, history.hold
        self.delivered = {name: [] for name in history.sources}
        self.enforces_keys = history.warehouse == "postgresql" and "primary_keys" in history.vault_settings
        self.broken = set()
        """The (source, field) pairs whose column is not where the contract says."""
        self.doubted = []
        """The sources that the content gate held in the last load."""
        self.foreseeable = set()
        """The tables that the last load stopped for a reason that needs no source rows."""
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

    def load(self, load, results, stored):
        """Follow a load that gave these results and left these rows, and raise if they are wrong."""
        self.moment, self.confirmed, self.results, self.stored = load.moment, load.confirm, results, stored
        chosen = [table for name, table in self.tables.items() if not load.only or name in load.only]
        outcomes = self._stopped(chosen)
        for table in chosen:
            if table.name not in outcomes and table.refusal():
                outcomes[table.name] = "FAILED", table.refusal()
                self.foreseeable.add(table.name)
            elif table.name not in outcomes:
                failed = [name for name in table.inputs() if outcomes.get(name, ("LOADED",))[0] != "LOADED"]
                outcomes[table.name] = (
                    ("SKIPPED", f"it is made from {failed}") if failed else self._load(table)
                )
            (status, reason), result = outcomes[table.name], results[table.name]
            if result.status != status:
                raise Disagreement(
                    f"{table.name} is {result.status}, not {status}\n  {reason}\n  {result.message}"
                )
        self.up_to_date = not load.only and all(status == "LOADED" for status, _ in outcomes.values())
        self.damaged = self.damaged and not self.up_to_date
        for table in self.tables.values():
            table.compare()
        self._compare_quarantine()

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
        """The status and reason of each table that a gate or the model check stops."""
        stopped, everything = {}, list(self.tables.values())

        def stop(tables, status, reason):
            names = {table.name for table in tables}
            for table in everything:
                if table.name in names or names.intersection(table.inputs()):
                    names.add(table.name)
                    stopped.setdefault(table.name, (status, reason))

        for source, field in self.broken:
            if source in self.read_sources():
                readers = [table for table in everything if field in table.fields().get(source, [])]
                stop(everything if self.hold == "wave" else readers, "HELD", f"{source}.{field} is gone")
        for table in chosen:
            if table.name not in stopped and table.problem():
                stop(everything if self.hold == "wave" else [table], "SKIPPED", table.problem())
        self.foreseeable = {table.name for table in chosen if table.name in stopped}
        free = [table for table in chosen if table.name not in stopped]
        statuses = [table for table in everything if isinstance(table, Status) and table.satellite in free]
        doubted = {source for table in [*free, *statuses] if table.rows for source in self._doubts(table)}
        self.doubted = sorted(doubted - set(self.confirmed))
        for source in self.doubted:
            readers = [table for table in free if source in table.fields()]
            stop(free if self.hold == "wave" else readers, "HELD", f"{source} loses too much")
        return stopped

    def _doubts(self, table):
        with self._trial() as undo, suppress(Refused):
            undo.append(True)
            return table.doubts()
        return []

    def _load(self, table):
        before = dict(vars(table))
        with self._trial() as undo:
            try:
                table.load()
            except Refused as refusal:
                undo.append(True)
                return "FAILED", str(refusal)
            date_is_used = table.loaded_at == self.moment and table.fields() and vars(table) != before
            if date_is_used and self.results[table.name].status == "FAILED":
                undo.append(True)
                return "FAILED", "changed data at a load date that was used before may be refused"
        table.loaded_at, table.made = self.moment, True
        news = {
            source: [picked(row, fields) for row in self.delivered[source]]
            for source, fields in table.fields().items()
            if self.delivered[source] or self.sources[source].snapshot
        }
        table.took = table.took | news
        return "LOADED", "it breaks no rule"

    @contextmanager
    def _trial(self):
        """Whatever happens inside is taken back if the yielded list gets an entry."""
        state, undo = self.state(), []
        yield undo
        if undo:
            self.restore(state)

    def state(self):
        return (
            self.quarantined,
            self.damaged,
            {name: dict(vars(table)) for name, table in self.tables.items()},
        )

    def restore(self, state):
        """The tables go back to an earlier `state()`. Their models stay as they are now."""
        self.quarantined, self.damaged, tables = state
        for name, table in self.tables.items():
            earlier = tables.get(name) or vars(type(table)(name, self))
            table.__dict__ = earlier | {"settings": table.settings}


def _quarantined(table, row):
    texts = {name: str(value).lower().removesuffix(" 00:00:00") for name, value in row.items()}
    return frozenset([("table", table), *texts.items()])
