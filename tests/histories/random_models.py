"""Random models over the sources of `sources.py`, and random edits to them.

A model is `{table: settings}`. The settings are those of the YAML files, plus `section`, the YAML key
that the table stands under. Each model has a few tables only, since a load's time goes by their number.
"""

from dataclasses import replace

from histories.queries import Latest, Parties, Sales
from histories.sources import COLUMNS

POLICIES = ["pass", "pass", "pass", "infer", "infer", "sentinel", "quarantine", "quarantine", "fail"]
ATTRIBUTES = ["a", "b", "c"]


def sources_of(tables):
    """The sources that a model names."""
    text = repr(tables)
    reads_orders = "Sales(" in text or "Parties(" in text
    return [name for name in COLUMNS if f"'{name}'" in text or (name == "orders" and reads_orders)]


class RandomModel:
    def __init__(self, rng, sources, person_key):
        self.rng, self.sources, self.key = rng, sources, person_key
        self.joined = len(person_key) > 1 and self.chance(0.2)
        self.tables = {}
        self.vault_settings = self.some(
            hash=(0.15, {"algorithm": rng.choice(["sha256", "sha512"])}),
            columns=(0.3, {"load_end_date": "load_end_date"}),
            ghost_rows=(0.15, ["unknown", "invalid"]),
            primary_keys=(0.2, True),
            empty_is_null=(0.15, True),
        )
        rng.choices([self.history_of_people, self.links, self.star, self.one_dimension], [4, 2.5, 3, 1.5])[
            0
        ]()
        if self.chance(0.12):
            self.reference()

    def chance(self, share):
        return self.rng.random() < share

    def some(self, **settings):
        """Each setting, given as `(chance, value)`, or not."""
        return {name: value for name, (share, value) in settings.items() if self.chance(share)}

    def add(self, section, name, **settings):
        self.tables[name] = {"section": section, **settings}
        return name

    def attributes(self):
        return ["a", *(name for name in "bc" if self.chance(0.4))]

    def role_key(self, role):
        return [role, *self.key[1:]]

    # The Data Vault

    def hub(self, *sources):
        feeds = [{source: self.key} for source in dict.fromkeys(sources) if source != "orders"]
        if "orders" in sources:
            feeds += [{"orders": self.role_key(role)} for role in ("buyer", "payer")]
        self.rng.shuffle(feeds)
        key = ["person"] if self.joined else self.key
        self.add("hubs", "hub_person", key=key, sources=feeds, same_keys=True)

    def satellite(self, name, source, parent="hub_person", **settings):
        rng, attributes = self.rng, self.attributes()
        if len(attributes) > 1 and self.chance(0.25):
            settings["untracked"] = attributes[-1:]
        if source == "phones":
            settings["driving_key"] = ["kind"]
        if source == "events":
            settings["order_by"] = [rng.choice(["seq", "seq", "since"])]
            attributes += settings["order_by"] if self.chance(0.5) else []
        elif self.sources[source].snapshot and self.chance(0.55):
            settings["track_status"] = self.some(allow_empty=(0.4, True), every_load=(0.15, True))
            attributes = [] if self.chance(0.05) else attributes
            settings = settings if attributes else settings | {"untracked": []}
        if parent == "hub_person":
            settings |= {"key": self.key, "orphans": rng.choice(POLICIES)}
        return self.add("satellites", name, parent=parent, source=source, attributes=attributes, **settings)

    def links(self):
        rng = self.rng
        self.hub(*rng.choice([["people"], ["people"], ["orders"], ["people", "orders"]]))
        self.add("hubs", "hub_order", key=["order_id"], sources=[{"orders": ["order_id"]}])
        roles = rng.choice([["buyer"], ["buyer", "payer"]])
        dependent_keys = ["line"] if self.chance(0.7) else []
        self.add(
            "links",
            "lnk_sale",
            hubs={"order": "hub_order"} | dict.fromkeys(roles, "hub_person"),
            sources={"orders": {"order": ["order_id"]} | {role: self.role_key(role) for role in roles}},
            dependent_keys=dependent_keys,
            orphans=rng.choice(POLICIES),
        )
        if self.chance(0.7):
            driving = {} if dependent_keys or self.chance(0.3) else {"driving_key": ["line"]}
            satellite = self.satellite("sat_sale", "orders", "lnk_sale", **driving)
            if self.chance(0.25):
                rng.choice([self.scd2, self.pit])([satellite])
        if self.chance(0.25):
            self.satellite("sat_one", "people")

    def reference(self):
        sources = self.rng.choice([["people"], ["people"], ["people", "staff"]])
        snapshots = all(self.sources[name].snapshot for name in sources)
        mode = "replace" if self.chance(0.6 if snapshots else 0.15) else "merge"
        settings = {"sources": sources, "mode": mode, **self.some(allow_empty=(0.3, True))}
        self.add("references", "ref_people", key=self.key, attributes=self.attributes(), **settings)

    # The Business Vault

    def history_of_people(self):
        rng = self.rng
        sources = rng.choice(
            [
                ["people"],
                ["people"],
                ["events"],
                ["events"],
                ["phones"],
                ["people"] * 2,
                ["people", "staff"],
                ["people", "staff"],
                ["people", "events"],
            ]
        )
        self.hub(*rng.choice([sources, sources, sources, ["people"], ["people", *sources]]))
        satellites = [self.satellite(*pair) for pair in zip(["sat_one", "sat_two"], sources, strict=False)]
        for_a_mart = not self.joined and sources != ["phones"]
        if self.chance(0.55):
            columns = self.scd2(satellites)
            if for_a_mart and columns and self.chance(0.5):
                self.dimension({"from": "history", "effective": "valid_from"}, columns[:3])
        elif for_a_mart and self.tables["sat_one"]["attributes"] and self.chance(0.4):
            materialize = rng.choice(["table", "view"])
            self.add("tables", "latest", sql=Latest("sat_one", tuple(self.key)), materialize=materialize)
            if self.chance(0.5):
                self.dimension({"from": "latest"}, ["a"])
        if self.chance(0.08 if sources == ["phones"] else 0.3):
            self.pit(satellites)
        if "dim_person" in self.tables and self.chance(0.4):
            self.fact()

    def scd2(self, satellites):
        """Returns its columns."""
        taken = {}
        for name in satellites:
            attributes = self.tables[name]["attributes"]
            if chosen := [field for field in attributes if field == "a" or self.chance(0.7)]:
                taken[name] = {f"{field}_{name[4:]}": field for field in chosen}
        if taken:
            tracked = [name for name in taken if "track_status" in self.tables[name] and self.chance(0.7)]
            settings = self.some(open_start=(0.4, "1900-01-01"), build=(0.15, "full"))
            if all("since" in self.tables[name]["attributes"] for name in taken):
                settings |= self.some(time=(0.6, "since"))
            self.add(
                "scd2", "history", satellites=taken, status=[f"sts_{s[4:]}" for s in tracked], **settings
            )
        return [column for columns in taken.values() for column in columns if column[0] != "s"]

    def pit(self, satellites):
        settings = self.some(
            cadence=(0.15, "weekly"),
            anchor=(0.3, "start"),
            start=(0.3, self.rng.choice(["parent", "2023-12-31", "2024-01-03"])),
            horizon_days=(0.3, 0),
        )
        self.add("pits", "pit", satellites=satellites, **settings)

    # The mart

    def dimension(self, rows, columns):
        policies = self.rng.choice(
            [["type1"], ["type2"], ["type1", "type3"], ["type2", "type2", "type1", "type3", "type1_version"]]
        )
        attributes = {name: self.rng.choice(policies) for name in columns}
        type_ = 2 if "type2" in policies else 1
        self.add("dimensions", "dim_person", **rows, key=self.key, attributes=attributes, type=type_)

    def one_dimension(self):
        rows = self.rng.choice(
            [
                {"source": "people"},
                {"source": "people"},
                {"source": "events", "effective": "since"},
                {"source": "events", "effective": "since", "order_by": ["seq"]},
                {"source": "events", "effective": "since", "order_by": ["seq"]},
                {"source": "events", "order_by": ["seq"]},
            ]
        )
        self.dimension(rows, self.attributes())

    def star(self):
        self.one_dimension()
        if self.chance(0.15):
            roles = {
                role: {"dimension": "dim_person", "key": self.role_key(role)} for role in ("buyer", "payer")
            }
            self.sources["orders"] = replace(self.sources["orders"], snapshot=True)
            self.add("bridges", "bridge", sql=Parties(), dimensions=roles)
        else:
            self.fact()

    def fact(self):
        rng = self.rng
        roles = {"buyer": {"dimension": "dim_person", "key": self.role_key("buyer")}}
        if self.chance(0.25):
            roles["payer"] = {"dimension": "dim_person", "key": self.role_key("payer")}
        if self.chance(0.25):
            self.add("dimensions", "dim_date", calendar={"start": "2024-01-01", "end": "2024-01-06"})
            roles["sold"] = {"dimension": "dim_date", "key": ["sold"]}
        if self.chance(0.2):
            self.add("junk_dimensions", "dim_flags", fields=rng.choice([["gift"], ["gift", "c"]]))
            roles["flags"] = {"dimension": "dim_flags"}
        if self.chance(0.2):
            self.add("range_dimensions", "size", bands={"small": {"to": 10}, "large": {"from": 10, "to": 20}})
            roles["size"] = {"dimension": "size", "key": ["amount"]}
        mode = rng.choice(["replace", "merge", "append", "append"])
        rows = rng.choice(
            [{"source": "orders"}, {"sql": Sales()}, {"sql": Sales(least=10)}, {"from": "sales"}]
        )
        if (mode == "replace" or "from" in rows) and self.chance(0.8):  # else it soon fails
            self.sources["orders"] = replace(self.sources["orders"], snapshot=True)
        if "from" in rows:
            self.add("tables", "sales", sql=Sales())
        settings = self.some(as_of=(0.5, "sold"), degenerate=(0.4, ["order_id"]))
        if mode == "merge" or self.chance(0.4):
            settings["grain"] = ["order_id", "line"]
        self.add("facts", "fact", **rows, dimensions=roles, measures=["amount"], mode=mode, **settings)

    # Edits

    def edit(self):
        """Changes a table. Returns its name, or None if the edit that was drawn does not suit it."""
        name = self.rng.choice([name for name, table in self.tables.items() if table["section"] != "hubs"])
        table = self.tables[name]
        changes = getattr(self, f"edit_{table['section']}", lambda name, table: {})(name, table)
        self.tables[name] = table | changes
        return name if changes else None

    def edit_satellites(self, name, table):
        attributes, unused = table["attributes"], [f for f in ATTRIBUTES if f not in table["attributes"]]
        used = [*self.tables.get("history", {}).get("satellites", {}).get(name, {}).values(), "a"]
        spare = [f for f in attributes if f not in [*used, *table.get("untracked", []), "seq", "since"]]
        can_track = self.sources[table["source"]].snapshot and "order_by" not in table
        if can_track and "track_status" not in table and self.chance(0.5):
            return {"track_status": {}}
        if spare and self.chance(0.5):
            return {"attributes": [field for field in attributes if field != spare[0]]}
        if "orphans" in table and self.chance(0.3):
            return {"orphans": self.rng.choice(POLICIES)}
        return {"attributes": [*attributes, unused[0]]} if unused else {}

    def edit_links(self, name, table):
        return {"orphans": self.rng.choice(POLICIES)}

    def edit_references(self, name, table):
        return {"attributes": ATTRIBUTES}

    def edit_scd2(self, name, table):
        satellite, taken = self.rng.choice(list(table["satellites"].items()))
        used = self.tables.get("dim_person", {}).get("attributes", {})
        if spare := [column for column in list(taken)[1:] if column not in used]:
            columns = {column: field for column, field in taken.items() if column != spare[0]}
        else:
            columns = taken | {f"{f}_{satellite[4:]}": f for f in self.tables[satellite]["attributes"]}
        return {"satellites": table["satellites"] | {satellite: columns}} if columns != taken else {}

    def edit_pits(self, name, table):
        return {"anchor": "end" if table.get("anchor") == "start" else "start"}

    def edit_dimensions(self, name, table):
        if "source" not in table:
            return {}
        attributes = table["attributes"]
        if unused := [field for field in ATTRIBUTES if field not in attributes]:
            return {
                "attributes": attributes | {unused[0]: self.rng.choice(["type1", f"type{table['type']}"])}
            }
        if "effective" in table:
            return {}
        if table["type"] == 1:
            return {"type": 2, "attributes": attributes | {"a": "type2"}}
        return {
            "attributes": self.rng.choice([attributes | {"a": "type1"}, dict(list(attributes.items())[:2])])
        }

    def edit_facts(self, name, table):
        if "sql" in table and self.chance(0.6):
            return {"sql": replace(table["sql"], factor=101 - table["sql"].factor)}
        degenerate = table.get("degenerate", [])
        return {} if "a" in degenerate else {"degenerate": [*degenerate, "a"]}
