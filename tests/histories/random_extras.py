"""Further tables and settings for a history that has been drawn. They leave its steps as they are."""

from dataclasses import replace
from random import Random

from histories.random_models import POLICIES, sources_of
from histories.steps import Edit


def with_extras(history, seed):
    extras = _Extras(Random(f"extras {seed}"), history)

    def extended(name, settings):
        return settings | extras.settings.get(name, {})

    tables = {name: extended(name, settings) for name, settings in history.tables.items()} | extras.tables
    steps = [
        replace(step, settings=extended(step.table, step.settings)) if isinstance(step, Edit) else step
        for step in history.steps
    ]
    return replace(history, tables=tables, steps=steps)


class _Extras:
    def __init__(self, rng, history):
        self.rng, self.drawn = rng, history.tables
        self.key = list(history.sources["people"].identity)
        self.settings, self.tables = {}, {}
        """Further settings of the tables that were drawn, and further tables."""
        self.satellites = {
            name: table for name, table in self.drawn.items() if table.get("parent") == "hub_person"
        }
        for share, draw in (
            (0.4, self.key_prefixes),
            (0.6, self.driving_order),
            (0.6, self.transactions),
            (0.5, self.belongings),
            (0.7, self.ends),
            (0.4, self.current_view),
            (0.3, self.fittings),
        ):
            if "hub_person" in self.drawn and rng.random() < share:
                draw()

    def key_prefixes(self):
        """A fact or dimension that reads a source itself would lack them."""
        if "fact" not in self.drawn:
            own = self.rng.choice(["p", "p", ""])
            prefixes = dict.fromkeys(sources_of(self.drawn), own)
            prefixes |= {source: "s" for source in ("staff", "events") if source in prefixes}
            self.settings["hub_person"] = {"same_keys": False, "key_prefixes": prefixes}

    def driving_order(self):
        if self.drawn.get("lnk_sale", {}).get("dependent_keys"):
            allowed = self.rng.random() < 0.4
            self.settings["lnk_sale"] = {"driving_hub": "order", "effectivity": {"allow_empty": allowed}}

    def transactions(self):
        if link := self.drawn.get("lnk_sale"):
            hubs = {role: hub for role, hub in link["hubs"].items() if role != "order"}
            self.tables["lnk_line"] = {
                "section": "transactions",
                "source": "orders",
                "hubs": hubs,
                "hub_keys": {role: link["sources"]["orders"][role] for role in hubs},
                "key": ["order_id", "line"],
                "attributes": ["amount", "gift"],
                "orphans": self.rng.choice(POLICIES),
                "corrections": self.rng.choice(["quarantine", "quarantine", "fail"]),
            }

    def belongings(self):
        """Each person has one thing at a time, which the field `a` names."""
        sources = [table["source"] for table in self.satellites.values() if table["source"] != "phones"]
        if not sources:
            return
        source = self.rng.choice(sources)
        options = {"order_by": ["seq"]} if source == "events" else {}
        self.tables["hub_thing"] = {"section": "hubs", "key": ["a"], "sources": [{source: ["a"]}]}
        self.tables["lnk_has"] = {
            "section": "links",
            "hubs": {"person": "hub_person", "thing": "hub_thing"},
            "sources": {source: {"person": self.key, "thing": ["a"]}},
            "dependent_keys": [],
            "orphans": self.rng.choice(["pass", "pass", "infer", "sentinel"]),
            "driving_hub": "person",
            "effectivity": options | {"allow_empty": self.rng.random() < 0.4},
        }

    def ends(self):
        if self.drawn.get("history", {}).get("status"):
            self.settings["history"] = {"ends": "all"}

    def current_view(self):
        chosen = {
            name: {f"a_{name[4:]}": "a"}
            for name, table in self.satellites.items()
            if "a" in table["attributes"] and "driving_key" not in table
        }
        if chosen:
            self.tables["person_now"] = {
                "section": "current_views",
                "hub": "hub_person",
                "satellites": chosen,
            }

    def fittings(self):
        """The plain model does not know of them, since they must make no difference."""
        for name, table in self.satellites.items():
            if "a" in table["attributes"]:
                self.settings[name] = {
                    "indexes": ["a"],
                    "descriptions": {"a": "It's a"},
                    "grants": ["public"],
                }
