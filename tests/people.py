"""A shop in which every kind of table, and every copy that hopcat keeps, gets a customer's personal values.

All values of the customer 1 have `PLANTED` in them, and those of the customer 2 `SPARED`.
"""

PLANTED, SPARED = "zq7planted", "zq7spared"
VAULT = """
hubs:
  hub_customer: {key: id, sources: [customer, {orders: buyer}, {orders: payer}]}
  hub_order: {key: order_id, sources: orders}
links:
  lnk_order:
    hubs: [hub_order, {buyer: hub_customer}, {payer: hub_customer}]
    sources: {orders: {buyer: buyer, payer: payer}}
    driving_hub: hub_order
transactions:
  tr_call: {hubs: [hub_customer], source: call, hub_keys: {hub_customer: id}, attributes: [note]}
satellites:
  sat_customer:
    {parent: hub_customer, source: customer, attributes: [name, {mail: email}, loud, city],
     track_status: true}
  sat_order: {parent: hub_order, source: orders, attributes: [address, amount]}
  sat_call: {parent: hub_customer, source: call, attributes: [note, call_id],
    untracked: [note], order_by: [call_id]}
"""
BUSINESS = """
scd2: {history: {satellites: [sat_customer], build: full}}
current_views: {customer_now: {hub: hub_customer}}
tables:
  labels: {sql: "SELECT id, coalesce(name, '?') || ' of ' || city AS label, valid_from FROM history"}
  keyless: {sql: "SELECT mail, upper(name) AS shouted FROM sat_customer"}
  pairs:
    sql: >
      SELECT o.order_id, b.id AS buyer, p.id AS payer, b.name AS buyer_name, p.name AS payer_name
      FROM lnk_order l JOIN hub_order o ON o.order_hk = l.order_hk
      JOIN customer_now b ON b.customer_hk = l.buyer_hk JOIN customer_now p ON p.customer_hk = l.payer_hk
"""
MART = """
dimensions:
  dim_customer: {from: history, key: [id], effective: valid_from, attributes: {name: type2, mail: type3}}
  dim_label: {from: labels, key: [id], type: 2, order_by: [valid_from], attributes: [label]}
facts:
  fct_order:
    source: orders
    mode: append
    dimensions: [{buyer: {dimension: dim_customer, key: buyer}}]
    degenerate: [address]
    measures: [amount]
"""
TABLES = (
    "hub_customer", "hub_order", "lnk_order", "tr_call", "sat_customer", "sts_customer", "sat_order",
    "sat_call", "history", "labels", "keyless", "pairs", "dim_customer", "dim_label", "fct_order",
)  # fmt: skip


def customers(edition):
    return [
        (1, f"ann{edition} {PLANTED}", f"ann{edition}@{PLANTED}", "Oslo"),
        (2, f"bob{edition} {SPARED}", f"bob{edition}@{SPARED}", "Oslo"),
    ]


def open_shop(lab, hopcat, **settings):
    """With two loads, between which both customers change their names."""
    snapshot = {"delivery_type": "FULL_SNAPSHOT"}
    lab.table(
        "customer", "id integer primary key, name text, email text, city text", customers(1), **snapshot
    )
    orders = [(10, 1, 2, f"{PLANTED} street", 5), (11, 2, 1, f"{SPARED} street", 7)]
    columns = "order_id integer primary key, buyer integer, payer integer, address text, amount integer"
    lab.table("orders", columns, orders, **snapshot)
    calls = f"call_id,id,note,minutes\n1,1,{PLANTED} rang,1\n2,2,{SPARED} rang,1\n"
    lab.files({"1.csv": calls}, "call", key=["call_id"], reject_rows="5")
    lab.deliver({"2.csv": f'call_id,id,note,minutes\nx,1,"""{PLANTED}"" \\ é",1\n'}, "call")
    for words in (
        ("customer", "--field", "loud", "--expression", "upper(name)"),
        ("customer", "--field", "name", "--field", "email", "--personal"),
        ("orders", "--field", "address", "--personal", "--of", "buyer"),
        ("call", "--field", "note", "--personal"),
    ):
        hopcat(lab.home, "catalog", "set", *words)
    lab.models(VAULT, BUSINESS, MART, **settings)
    lab.load(1)
    lab.fill("customer", customers(2))
    lab.load(2)
