"""Two groups that share the contract `customer`, for tests of the status. Only `sales` reads its email."""

import shlex
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from support import write

from hopcat_core import load_group, open_project
from hopcat_core.definitions import discover_tables
from hopcat_core.status import project_status

CONFIG = """
name: shop
connections:
  crm: sqlite:///crm.sqlite
groups:
  sales:
    data_vault: [sales.yaml]
    business_vault: [history.yaml]
    gate: {hold: affected}
    quality: {sources: {customer: {not_null: [name]}}}
  care:
    data_vault: [care.yaml]
    gate: {hold: wave, fail_on: warnings}
"""
MODELS = {
    "sales.yaml": """
        hubs:
          hub_customer: {key: [customer_id], sources: [customer]}
          hub_order: {key: [order_id], sources: [orders]}
        satellites:
          sat_customer: {parent: hub_customer, source: customer, attributes: [name, email]}
          sat_order: {parent: hub_order, source: orders, attributes: [amount]}
        """,
    "history.yaml": "scd2: {name_history: {satellites: {sat_customer: {full_name: name}}}}",
    "care.yaml": """
        hubs: {hub_caller: {key: [customer_id], sources: [customer]}}
        satellites: {sat_caller: {parent: hub_caller, source: customer, attributes: [name]}}
        """,
}


@dataclass
class TwoGroups:
    home: Path
    hopcat: object

    def __post_init__(self):
        write(self.home, {"hopcat.yaml": CONFIG, **MODELS})
        self.sql(
            "CREATE TABLE customer (customer_id integer PRIMARY KEY, name text, email text, fax date)",
            "CREATE TABLE orders (order_id integer PRIMARY KEY, amount integer)",
            "INSERT INTO customer VALUES (1, 'Ann', 'ann@example.org', NULL)",
            "INSERT INTO orders VALUES (1, 10)",
        )
        discover_tables(self.project, "crm")

    def __call__(self, *args, exits=0):
        return self.hopcat(self.home, *args, exits=exits)

    @property
    def project(self):
        return open_project(self.home)

    def models(self, group):
        return load_group(self.project, group)

    def sql(self, *statements):
        with closing(sqlite3.connect(self.home / "crm.sqlite")) as db:
            db.executescript(";".join(statements))

    def edit(self, name, old, new):
        text = (self.home / name).read_text()
        assert old in text
        (self.home / name).write_text(text.replace(old, new))

    def follow(self, command, exits=0):
        """Run a suggested shell command."""
        for step in command.split(" && "):
            self(*shlex.split(step)[1:], exits=exits)

    def status(self):
        return project_status(self.project)

    def contract(self, name):
        return next(found for found in self.status().contracts.values() if found.name == name)

    def states(self, group):
        return {table.name: table.state for table in self.status().groups[group].tables.values()}
