"""A small shop on a real database, for the tests of harvest, gate, history and apply."""

import json
from dataclasses import dataclass
from pathlib import Path

from support import write

from hopcat_core import load_group, open_project
from hopcat_core.definitions import discover_tables
from hopcat_core.harvest import HarvestOptions, harvest, without_models

TABLES = (
    "CREATE TABLE customer (customer_id integer PRIMARY KEY, name varchar(50), email varchar(80), fax text)",
    "CREATE TABLE product (product_id integer PRIMARY KEY, label varchar(30), price decimal(10,2))",
    "CREATE TABLE orders (order_id integer PRIMARY KEY, customer_id integer, amount decimal(10,2), "
    "CONSTRAINT fk_buyer FOREIGN KEY (customer_id) REFERENCES customer (customer_id))",
)
MODELS = {
    "vault.yaml": """
        hubs:
          hub_customer: {key: [customer_id], sources: [customer]}
          hub_product: {key: [product_id], sources: [product]}
          hub_order: {key: [order_id], sources: [orders]}
        satellites:
          sat_customer: {parent: hub_customer, source: customer, attributes: [name, email]}
          sat_product: {parent: hub_product, source: product, attributes: [label, price]}
        """,
    "business.yaml": "scd2: {customer_history: {satellites: {sat_customer: {full_name: name, mail: email}}}}",
}


@dataclass
class Shop:
    home: Path
    db: object
    hopcat: object = None

    def __call__(self, *args, exits=0):
        return self.hopcat(self.home, *args, exits=exits)

    def configure(self, more="", **group):
        group = {"data_vault": ["vault.yaml"], "business_vault": ["business.yaml"], **group}
        config = (
            f"name: shop\ngroups: {json.dumps({'sales': group})}\nconnections:\n  crm: {self.db.url}\n{more}"
        )
        write(self.home, {"hopcat.yaml": config, **MODELS})

    @property
    def models(self):
        return load_group(open_project(self.home))

    def retype(self, table, old, new):
        """Change a SQLite table's definition, which ALTER TABLE cannot."""
        [(sql,)] = self.db.sql(f"SELECT sql FROM sqlite_master WHERE name = '{table}'")
        assert old in sql
        self.db.sql(f"DROP TABLE {table}", sql.replace(old, new))

    def contracts(self):
        return {path.name: path.read_bytes() for path in (self.home / "catalog").rglob("*.json")}


def open_shop(home, db, hopcat=None):
    db.sql(*TABLES)
    shop = Shop(home, db, hopcat)
    shop.configure()
    discover_tables(open_project(home), "crm")
    return shop


def harvest_all(project, **options):
    return harvest(without_models(project), HarvestOptions(all_sources=True, **options))


def kinds(run):
    return [(change.change_kind, change.field_name) for change in run.changes]


def found(report):
    """The findings of `hopcat gate --json`."""
    return {(each["severity"], each["kind"], each["field"] or each["table"]) for each in report["findings"]}
