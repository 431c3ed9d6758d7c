"""What the status of `TwoGroups` should be, written from the manual with sets and no hopcat code."""

from dataclasses import dataclass, field

READS = {
    "sales": {
        "hub_customer": ("customer", set()),
        "hub_order": ("orders", set()),
        "sat_customer": ("customer", {"email"}),
        "sat_order": ("orders", {"amount"}),
        "name_history": ("customer", {"email"}),  # it is made from sat_customer
    },
    "care": {"hub_caller": ("customer", set()), "sat_caller": ("customer", set())},
}
"""For each table, its source and the columns without which it cannot load, of those that may drift."""
SOURCES = {"sales": ["customer", "orders"], "care": ["customer"]}


def columns():
    return {"customer": {"email", "fax"}, "orders": {"amount"}}


@dataclass
class Model:
    live: dict = field(default_factory=columns)
    contract: dict = field(default_factory=columns)
    seen: dict = field(default_factory=dict)
    acknowledged: set = field(default_factory=set)
    """Source, column and one of `added`, `unread` and `read`."""
    name_missing: bool = False
    measured_missing: bool | None = None
    last: dict = field(default_factory=dict)
    """Whether each table loaded, the last time that it was part of a load."""

    def look(self, group):
        self.seen |= {source: set(self.live[source]) for source in SOURCES[group]}

    def findings(self, group):
        """Those that are not acknowledged."""
        found = set()
        for source in (source for source in SOURCES[group] if source in self.seen):
            read = {name for of, names in READS[group].values() if of == source for name in names}
            found |= {(source, name, "added") for name in self.seen[source] - self.contract[source]}
            for name in self.contract[source] - self.seen[source]:
                if (source, name, "read") not in self.acknowledged:
                    found.add((source, name, "read" if name in read else "unread"))
        return found - self.acknowledged

    def failing(self, group):
        return {finding for finding in self.findings(group) if group == "care" or finding[2] != "added"}

    def held_by_drift(self, group):
        lost = {(source, name) for source, name, _ in self.failing(group)}
        if group == "care":
            return set(READS[group]) if lost else set()
        return {table for table, (of, names) in READS[group].items() if {(of, n) for n in names} & lost}

    def held(self, group):
        bad = {"hub_customer", "sat_customer", "name_history"} if self.measured_missing else set()
        return self.held_by_drift(group) | (bad & set(READS[group]))

    def unmapped(self, group):
        """The tables whose model names a field that contract or source has lost, and those made from them."""
        there = {source: names & self.seen.get(source, names) for source, names in self.contract.items()}
        return {table for table, (of, names) in READS[group].items() if names - there[of]}

    def load(self, group):
        """Returns whether all tables loaded."""
        self.look(group)
        if group == "sales":
            self.measured_missing = self.name_missing
        stopped = self.held(group) | self.unmapped(group)
        self.last |= {table: table not in stopped for table in READS[group]}
        return not stopped

    def table(self, group, table):
        if table in self.held(group):
            return "HELD"
        if table in self.unmapped(group):
            return "SKIPPED" if table == "name_history" else "BROKEN"
        return {None: "NEVER RUN", True: "OK", False: "READY"}[self.last.get(table)]

    def schema(self, source):
        if source not in self.seen:
            return "NEVER RUN"
        for state, of_group in (("BLOCKING", self.failing), ("WARNING", self.findings)):
            if any(finding[0] == source for group in READS for finding in of_group(group)):
                return state
        return "OK"

    def quality(self):
        return {None: "NOT MEASURED", True: "BLOCKING", False: "OK"}[self.measured_missing]
