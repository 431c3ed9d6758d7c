"""A small project through all three layers, for tests of lineage, quality and exports."""

import sqlite3
from contextlib import closing

from support import project_with

from hopcat_core import load_group
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.sql import quote
from hopcat_core.base.types import parse_type
from hopcat_core.catalog import Contract, InDatabase, open_catalog

CONFIG = """
name: books
connections:
  crm: sqlite:///crm.sqlite
groups:
  sales:
    data_vault: [vault.yaml]
    business_vault: [business.yaml]
    dimensional: [marts.yaml]
"""
VAULT = """
hubs:
  hub_customer: {key: [customer_id], sources: [customer, orders]}
  hub_order: {key: [order_id], sources: [orders]}
links:
  lnk_order: {hubs: [hub_order, hub_customer], sources: [orders]}
satellites:
  sat_customer: {parent: hub_customer, source: customer, attributes: [name, email, city]}
  sat_order: {parent: hub_order, source: orders, attributes: [amount, status, placed]}
"""
BUSINESS = """
scd2:
  customer_history: {satellites: {sat_customer: {full_name: name, email: email, city: city}}}
tables:
  paid_orders:
    sql: select * from {{ ref('sat_order') }} where status = 'paid'
"""
MARTS = """
dimensions:
  d_customer:
    {from: customer_history, key: [customer_id], attributes: [full_name, city], order_by: valid_from}
  d_date: {calendar: {start: 2024-01-01, end: 2024-01-31}}
facts:
  f_sales:
    process: [Retail, Sell]
    sql: |
      select c.customer_id, o.placed, o.placed as shipped, o.amount * 2 as gross
      from paid_orders o join lnk_order using (order_hk) join hub_customer c using (customer_hk)
    dimensions: [d_customer, {placed: d_date}, {shipped: d_date}]
    measures: [gross]
"""
SOURCES = {
    "customer": {
        "customer_id": "bigint",
        "name": "varchar(50)",
        "email": "text",
        "city": "text",
        "fax": "text",
    },
    "orders": {
        "order_id": "bigint",
        "customer_id": "bigint",
        "amount": "decimal(10,2)",
        "status": "text",
        "placed": "date",
    },
}


def contract(project, name, columns, connection="crm"):
    return Contract(
        namespace=project.namespace("sources"),
        name=name,
        location=InDatabase(connection, table=name),
        layout=Layout(tuple(Column(n, parse_type(t)) for n, t in columns.items())),
    )


def bookshop(home, files=(), sources=SOURCES):
    """The group's models. `files` replace or add to the usual ones."""
    usual = {"hopcat.yaml": CONFIG, "vault.yaml": VAULT, "business.yaml": BUSINESS, "marts.yaml": MARTS}
    project = project_with(home, usual | dict(files))
    open_catalog(project).put(contract(project, name, columns) for name, columns in sources.items())
    return load_group(project)


def crm(home, *statements):
    with closing(sqlite3.connect(home / "crm.sqlite")) as db:
        db.executescript(";".join(statements))


def create_sources(home, sources=SOURCES):
    """The source tables, empty."""
    for name, columns in sources.items():
        crm(home, f"CREATE TABLE {name} ({', '.join(f'{quote(n)} {t}' for n, t in columns.items())})")
