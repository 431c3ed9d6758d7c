"""A project that 0.1.0 loaded wrongly in several ways. Its sources are in the warehouse's database."""

from support import write

FILES = {
    "hopcat.yaml": """
        name: bad_days
        connections:
          crm: ${WAREHOUSE_URL}
          erp: ${ERP_URL}
          warehouse: ${WAREHOUSE_URL}
        groups:
          crm: {data_vault: [vault.yaml], business_vault: [business.yaml], dimensional: [mart.yaml]}
          erp: {data_vault: [erp.yaml]}
    """,
    "vault.yaml": """
        hubs:
          hub_order: {key: order_id, sources: [orders]}
          hub_rep: {key: rep_id, sources: [orders]}
          hub_basket: {key: order_id, sources: [basket]}
          hub_customer: {key: customer_id, sources: [customer]}
          hub_device: {key: device_id, sources: [device]}
          hub_typo: {key: id, sources: [typo]}
        links:
          lnk_order_rep: {hubs: [hub_order, hub_rep], sources: [orders]}
        satellites:
          sat_order_rep: {parent: lnk_order_rep, source: orders, attributes: [amount]}
          sat_event:
            {parent: hub_order, source: event, key: order_id, order_by: seq, attributes: [seq, state]}
          sat_customer: {parent: hub_customer, source: customer, attributes: [city], track_status: true}
    """,
    "business.yaml": "scd2: {customer_history: {satellites: [sat_customer]}}",
    "mart.yaml": """
        dimensions:
          dim_tier: {source: tier, key: customer_id, effective: since, attributes: {tier: type2}}
          dim_product: {source: product, key: sku, attributes: [name]}
          dim_date: {calendar: {start: 2024-01-01, end: 2024-01-10}}
        facts:
          fct_orders: {source: orders, dimensions: [{placed: {dimension: dim_date, key: placed}}]}
          fct_sales:
            {source: sale, mode: append, grain: [sale_id], dimensions: [dim_product], measures: [amount]}
    """,
    "erp.yaml": """
        hubs:
          hub_account: {key: code, sources: [account, invoice]}
        satellites:
          sat_account: {parent: hub_account, source: account}
    """,
}
DEVICE = "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"
TABLES = f"""
    CREATE SCHEMA src;
    CREATE TABLE src.orders (order_id int PRIMARY KEY, rep_id int, amount int, placed date);
    INSERT INTO src.orders
      VALUES (1, 7, 10, '2024-01-01'), (2, NULL, 20, NULL), (3, NULL, 30, '2025-01-01');
    CREATE TABLE src.line (order_id int); INSERT INTO src.line VALUES (1), (1);
    CREATE VIEW src.basket AS SELECT o.order_id FROM src.orders o JOIN src.line USING (order_id);
    CREATE TABLE src.customer (customer_id int PRIMARY KEY, city text);
    INSERT INTO src.customer VALUES (1, 'Oslo'), (2, 'Rome');
    CREATE TABLE src.device (device_id text); INSERT INTO src.device VALUES ('{DEVICE}');
    CREATE TABLE src.typo (id int);
    CREATE TABLE src.event (order_id int, seq int, state text);
    INSERT INTO src.event VALUES (1, 1, 'new'), (1, 2, 'paid'), (1, 4, 'shipped');
    CREATE TABLE src.tier (customer_id int, since timestamp, tier text);
    INSERT INTO src.tier VALUES (1, '2024-01-01', 'A');
    CREATE TABLE src.product (sku text, name text);
    CREATE TABLE src.sale (sale_id int, sku text, amount int);
    INSERT INTO src.sale VALUES (1, 'pen', 5), (2, NULL, 100)
"""
ERP = """
    CREATE TABLE account (code varchar(9) PRIMARY KEY, name text); INSERT INTO account VALUES ('abc', 'Ann');
    CREATE TABLE invoice (id int PRIMARY KEY, code varchar(9), FOREIGN KEY (code) REFERENCES account (code));
    INSERT INTO invoice VALUES (1, 'ABC'), (2, 'abc ')
"""
SECOND_DAY = """
    UPDATE src.customer SET city = 'Gnet' WHERE customer_id = 1;
    UPDATE src.device SET device_id = lower(device_id);
    DELETE FROM src.event WHERE seq = 4;
    UPDATE src.tier SET since = '2024-01-05';
    INSERT INTO src.product VALUES ('pen', 'Pen');
    INSERT INTO src.sale VALUES (2, NULL, 120)
"""
SECOND_DAY_AGAIN = """
    DELETE FROM sat_customer WHERE load_date = '2024-01-02';
    UPDATE src.customer SET city = 'Gent' WHERE customer_id = 1
"""
THIRD_DAY = """
    DELETE FROM src.customer WHERE customer_id = 2;
    UPDATE src.tier SET since = '2024-01-03', tier = 'B'
"""
AFTERWARDS = """
    INSERT INTO src.customer VALUES (2, 'Rome');
    INSERT INTO src.tier VALUES (1, '2024-01-01', 'A'), (1, '2024-01-05', 'A');
    INSERT INTO src.typo VALUES (1)
"""


def play(home, hopcat, warehouse):
    """What 0.1.0 was made to do. Every load exits 0."""
    write(home, FILES)
    warehouse.sql(TABLES)
    hopcat("catalog", "discover", "--connection=crm", "--schema=src", "--delivery-type=FULL_SNAPSHOT")
    hopcat("catalog", "discover", "--connection=erp")
    hopcat("update", "erp", "--load-date=2024-01-01")
    hopcat("update", "crm", "--load-date=2024-01-01")
    warehouse.sql(SECOND_DAY)
    hopcat("update", "crm", "--load-date=2024-01-02")
    warehouse.sql(SECOND_DAY_AGAIN)
    hopcat("update", "crm", "--load-date=2024-01-02", "--table=sat_customer", "--table=customer_history")
    warehouse.sql(THIRD_DAY)
    hopcat("update", "crm", "--load-date=2024-01-03")
    warehouse.sql(AFTERWARDS)
    hopcat("update", "crm", "--load-date=2072-01-02", "--table=hub_typo")
