"""A healthy project with every table kind. 0.1.0 loaded its first three days; the tests go on from there."""

import sqlite3
from contextlib import closing

from support import write

FILES = {
    "hopcat.yaml": """
        name: shop
        connections:
          crm: sqlite:///crm.sqlite
          warehouse: ${WAREHOUSE_URL}
        groups:
          sales:
            data_vault: [vault.yaml]
            business_vault: [business.yaml]
            dimensional: [mart.yaml]
            quality:
              sources: {customer: {not_null: [name]}}
              targets: {fct_orders: {min_rows: 1}}
    """,
    "vault.yaml": """
        hubs:
          hub_customer: {key: customer_id, sources: [customer]}
          hub_order: {key: order_id, sources: [orders]}
          hub_product: {key: sku, sources: [prices]}
        links:
          lnk_order:
            {hash_key: lnk_order_hk, hubs: [hub_order, hub_customer],
             sources: {orders: {hub_customer: customer_id}}}
        satellites:
          sat_customer: {parent: hub_customer, source: customer, attributes: [name, city], track_status: true}
          sat_phone: {parent: hub_customer, source: phone, key: customer_id, driving_key: kind}
          sat_order: {parent: lnk_order, source: orders, attributes: [placed, amount, gift]}
          sat_event:
            {parent: hub_order, source: event, key: order_id, order_by: seq, attributes: [seq, state]}
          sat_state:
            {parent: hub_order, source: event, key: order_id, order_by: seq, attributes: [state]}
          sat_price: {parent: hub_product, source: prices, attributes: [price], track_status: true}
        references:
          ref_country: {key: code, sources: [country]}
    """,
    "business.yaml": """
        scd2:
          customer_history: {satellites: [sat_customer], status: sts_customer}
        pits:
          pit_customer: {satellites: [sat_customer]}
        tables:
          order_facts:
            sql: |
              SELECT o.order_id, c.customer_id, s.placed, s.amount, s.gift
              FROM sat_order s JOIN lnk_order l ON l.lnk_order_hk = s.lnk_order_hk
              JOIN hub_order o ON o.order_hk = l.order_hk
              JOIN hub_customer c ON c.customer_hk = l.customer_hk
          cities:
            materialize: view
            sql: SELECT DISTINCT city FROM customer_history
    """,
    "mart.yaml": """
        dimensions:
          dim_customer:
            from: customer_history
            key: customer_id
            effective: valid_from
            attributes: {city: type2, name: type1}
          dim_tier: {source: tier, key: customer_id, effective: since, attributes: {tier: type2}}
          dim_city: {source: customer, key: customer_id, attributes: {city: type3}}
          dim_date: {calendar: {start: 2024-01-01, end: 2024-01-10}}
        junk_dimensions:
          dim_flags: {fields: [gift]}
        range_dimensions:
          size: {bands: {small: {to: 100}, large: {from: 100}}}
        facts:
          fct_orders:
            from: order_facts
            dimensions:
              [dim_customer, {placed: {dimension: dim_date, key: placed}}, dim_flags, {size: {key: amount}}]
            as_of: placed
            grain: [order_id]
            measures: [amount]
          fct_payments:
            {source: payment, mode: append, grain: payment_id, dimensions: [dim_customer], measures: amount}
          fct_visits: {source: visit, mode: append, dimensions: [dim_city], degenerate: [page]}
          fct_stock: {source: stock, mode: merge, grain: [sku], measures: [quantity]}
    """,
}
SNAPSHOTS = {
    "customer": "customer_id integer PRIMARY KEY, name text, city text",
    "orders": "order_id integer PRIMARY KEY, customer_id integer, placed date, "
    "amount decimal(8,2), gift boolean",
    "phone": "customer_id integer, kind text, number text",
    "country": "code text PRIMARY KEY, name text",
}
CHANGES = {
    "event": "order_id integer, seq integer, state text",
    "tier": "customer_id integer, since timestamp, tier text",
    "payment": "payment_id integer PRIMARY KEY, customer_id integer, amount decimal(8,2)",
    "visit": "customer_id integer, page text",
    "stock": "sku text PRIMARY KEY, quantity integer",
}
_ORDERS = [
    (10, 1, "2024-01-01", 40, False),
    (11, None, "2024-01-01", 150, True),
    (12, 1, "2024-01-03", 60, False),
    (13, 4, "2024-01-05", 200, True),
]
DAYS = {  # a source that a day leaves out stays as it was
    1: {
        "customer": [(1, "Ann", "Oslo"), (2, "Bob", "Rome"), (3, "Cy", "Bern")],
        "orders": _ORDERS[:2],
        "phone": [(1, "home", "111"), (1, "work", "222")],
        "country": [("NO", "Norway"), ("IT", "Italy")],
        "event": [(10, 1, "new"), (10, 2, "paid")],
        "tier": [(1, "2023-01-01 00:00:00", "bronze")],
        "payment": [(100, 1, 40)],
        "visit": [(1, "home"), (1, "home"), (2, "cart")],
        "stock": [("pen", 5), ("ink", 7)],
        "prices": [("pen", 2), ("ink", 9)],
    },
    2: {
        "customer": [(1, "Ann", "Gent"), (2, "Bob", "Rome"), (3, "Cy", "Bern")],
        "phone": [(1, "home", "333"), (1, "work", "222")],
        "tier": [(1, "2023-09-01 00:00:00", "gold")],
        "payment": [(101, 2, 15)],
        "visit": [(3, "help")],
        "stock": [("pen", 4)],
        "prices": [("pen", 3), ("ink", 9)],
    },
    3: {
        "customer": [(1, "Ann", "Gent"), (2, "Bob", "Rome")],
        "orders": _ORDERS[:3],
        "event": [(10, 4, "shipped"), (12, 1, "new")],
        "payment": [(102, 1, 60), (103, 4, 5)],
        "prices": [("pen", 3)],
    },
    5: {
        "customer": [(1, "Anna", "Gent"), (2, "Bob", "Pisa"), (3, "Cy", "Bern"), (4, "Di", "Lyon")],
        "orders": _ORDERS,
        "phone": [(1, "home", "333"), (1, "work", "444")],
        "country": [("NO", "Norge"), ("IT", "Italy"), ("FR", "France")],
        "event": [(10, 4, "shipped"), (10, 5, "delivered"), (12, 2, "paid")],
        "tier": [(1, "2023-05-01 00:00:00", "silver")],
        "payment": [(103, 4, 5), (104, 2, 30)],
        "visit": [(3, "help"), (4, "home")],
        "stock": [("ink", 6), ("cap", 1)],
        "prices": [("pen", 3), ("ink", 8)],
    },
}


def deliver(home, day):
    """Put that day's rows in the sources."""
    rows = dict(DAYS[day])
    prices = "".join(f"{sku},{price}\n" for sku, price in rows.pop("prices"))
    write(home, {f"prices/2024-01-{day:02}.csv": f"sku,price\n{prices}"})
    with closing(sqlite3.connect(home / "crm.sqlite")) as crm, crm:
        for name, values in rows.items():
            crm.execute(f"CREATE TABLE IF NOT EXISTS {name} ({(SNAPSHOTS | CHANGES)[name]})")
            crm.execute(f"DELETE FROM {name}")
            crm.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(values[0]))})", values)


def start(home, hopcat):
    """The project, with the first day's sources and their contracts."""
    write(home, FILES)
    deliver(home, 1)
    for names, kind in ((SNAPSHOTS, "FULL_SNAPSHOT"), (CHANGES, "CHANGES_ONLY")):
        tables = (f"--table={name}" for name in names)
        hopcat("catalog", "discover", "--connection=crm", f"--delivery-type={kind}", *tables)
    hopcat("catalog", "discover", "--csv=prices", "--files=each", "--delivery-type=FULL_SNAPSHOT")


def play(home, hopcat, warehouse):
    """What 0.1.0 was made to do."""
    start(home, hopcat)
    hopcat("catalog", "tag", "v1")
    for day in (1, 2, 3):
        deliver(home, day)
        if day == 3:
            with closing(sqlite3.connect(home / "crm.sqlite")) as crm:
                crm.execute("ALTER TABLE phone ADD COLUMN checked date")
                hopcat("harvest")
                crm.execute("ALTER TABLE phone DROP COLUMN checked")
        hopcat("harvest")
        hopcat("update", f"--load-date=2024-01-0{day}")
        hopcat("quality")
    hopcat("dataset", "write", "history", "--table=customer_history")
