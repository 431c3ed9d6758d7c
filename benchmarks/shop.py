"""The data and vault of the load benchmarks: customers with 8 attributes, 5 times as many orders with 6."""

ATTRIBUTES = {
    "customer": ["name", "email", "phone", "street", "city", "segment", "born", "credit"],
    "orders": ["ordered_at", "status", "channel", "quantity", "amount", "note"],
}
KEYS = {"customer": "customer_id", "orders": "order_id"}
VAULT = f"""
hubs:
  hub_customer: {{key: customer_id, sources: [customer, orders]}}
  hub_order: {{key: order_id, sources: [orders]}}
links:
  lnk_order_customer: {{hubs: [hub_order, hub_customer], sources: [orders]}}
satellites:
  sat_customer: {{parent: hub_customer, source: customer, attributes: {ATTRIBUTES["customer"]}}}
  sat_order: {{parent: hub_order, source: orders, attributes: {ATTRIBUTES["orders"]}}}
"""


def snapshots(orders, day, changed=20):
    """A query for each table on a day. Every day, one row in `changed` differs and 1% are new."""

    def rows(count, **columns):
        version = f"(({day} + i % {changed}) - ({day} + i % {changed}) % {changed})"
        listed = ", ".join(
            f"CAST({value.format(v=version)} AS {type_}) AS {name}"
            for name, (type_, value) in columns.items()
        )
        return (
            f"SELECT {listed} FROM generate_series(CAST(1 AS bigint), {count + count // 100 * day}) AS g (i)"
        )

    customers = orders // 5
    return {
        "customer": rows(
            customers,
            customer_id=("integer", "i"),
            name=("varchar(40)", "'Customer ' || i"),
            email=("varchar(60)", "'customer' || i || '@example.com'"),
            phone=("varchar(20)", "'555-' || i * 7919 % 1000000"),
            street=("varchar(60)", "'Long Street ' || (i % 300 + {v})"),
            city=("varchar(30)", "'City ' || i % 500"),
            segment=("varchar(10)", "'S' || i % 7"),
            born=("date", "DATE '1950-01-01' + CAST(i % 20000 AS integer)"),
            credit=("decimal(10,2)", "i % 10000 * 0.25"),
        ),
        "orders": rows(
            orders,
            order_id=("bigint", "i"),
            customer_id=("integer", f"1 + i * 7919 % {customers}"),
            ordered_at=("timestamp", "TIMESTAMP '2023-01-01' + i * INTERVAL '1 second'"),
            status=("varchar(12)", "'step ' || {v}"),
            channel=("varchar(10)", "'C' || i % 4"),
            quantity=("integer", "1 + i % 9"),
            amount=("decimal(10,2)", "i % 50000 * 0.05"),
            note=("varchar(60)", "CASE WHEN i % 3 = 0 THEN 'Leave at door ' || i % 1000 END"),
        ),
    }


def content(schema):
    """A query for totals that are equal for two vaults with the same keys, links and versions."""

    def total(columns, tables):
        text = f"concat_ws('|', {', '.join(columns)})"
        return f"SELECT count(*), sum(ascii(md5({text})) * ascii(reverse(md5({text})))) FROM {tables}"

    customer, order = (f"JOIN {schema}.hub_{each} USING ({each}_hk)" for each in ("customer", "order"))
    return " UNION ALL ".join(
        (
            total(["customer_id"], f"{schema}.hub_customer"),
            total(["order_id"], f"{schema}.hub_order"),
            total(["order_id", "customer_id"], f"{schema}.lnk_order_customer {customer} {order}"),
            total(["customer_id", *ATTRIBUTES["customer"]], f"{schema}.sat_customer {customer}"),
            total(["order_id", *ATTRIBUTES["orders"]], f"{schema}.sat_order {order}"),
        )
    )
