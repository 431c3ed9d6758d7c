"""The floor: the shop's vault in hand-written SQL. It trusts the sources' keys and checks nothing.

Usage: by_hand.py first|later POSTGRES_URL, or by_hand.py first|later DUCKDB_FILE PARQUET_FOLDER
"""

import sys
from concurrent.futures import ThreadPoolExecutor

from shop import ATTRIBUTES, KEYS

STAMP = "CAST(now() AS timestamp) AS load_date"


def key(*columns):
    return f"md5({' || chr(124) || '.join(f'CAST({column} AS text)' for column in columns)})"


def queries(customer, orders):
    """Each table's rows, from these source rows."""
    customer_hk, order_hk = f"{key('customer_id')} AS customer_hk", f"{key('order_id')} AS order_hk"
    of_customer, of_orders = (f"CAST('{name}' AS text) AS record_source, {STAMP}" for name in KEYS)
    link_hk = f"{key('order_id', 'customer_id')} AS order_customer_hk"
    described = ", ".join(ATTRIBUTES["customer"])
    others = f"SELECT DISTINCT customer_id FROM {orders} EXCEPT SELECT customer_id FROM {customer}"
    return {
        "lnk_order_customer": f"SELECT {link_hk}, {order_hk}, {customer_hk}, {of_orders} FROM {orders}",
        "sat_order": f"SELECT {order_hk}, {', '.join(ATTRIBUTES['orders'])}, {of_orders} FROM {orders}",
        "hub_order": f"SELECT {order_hk}, order_id, {of_orders} FROM {orders}",
        "sat_customer": f"SELECT {customer_hk}, {described}, {of_customer} FROM {customer}",
        "hub_customer": f"""SELECT {customer_hk}, customer_id, {of_customer} FROM {customer}
            UNION ALL SELECT {customer_hk}, customer_id, {of_orders} FROM ({others}) AS o""",
    }


def changed(table, source, before):
    same = " AND ".join(f"s.{each} IS NOT DISTINCT FROM b.{each}" for each in ATTRIBUTES[table])
    id_ = KEYS[table]
    return f"""SELECT s.* FROM {source} s
        LEFT JOIN {before} b ON s.{id_} = b.{id_} AND {same} WHERE b.{id_} IS NULL"""


def inserts():
    for table, query in queries("hand.new_customer", "hand.new_orders").items():
        hk = f"{table[4:]}_hk"
        known = f"SELECT {hk} FROM hand.{table} WHERE {hk} IN (SELECT {hk} FROM ({query}) AS q)"
        unknown = "" if table.startswith("sat") else f" WHERE {hk} NOT IN ({known})"
        yield f"INSERT INTO hand.{table} SELECT * FROM ({query}) AS q{unknown}"


def postgres(first, url):
    """Two connections, and a stored copy of the last snapshot."""
    import psycopg

    def run(statement):
        with psycopg.connect(url, options="-cwork_mem=256MB -cjit=off") as session:
            return session.execute(statement).rowcount

    with ThreadPoolExecutor(2) as pool:
        if first:
            tables = (
                f"CREATE TABLE hand.{t} AS {q}" for t, q in queries("src.customer", "src.orders").items()
            )
            copies = (f"CREATE UNLOGGED TABLE hand.last_{t} AS SELECT * FROM src.{t}" for t in KEYS)
            return list(pool.map(run, (*tables, *copies)))
        finds = (
            f"CREATE UNLOGGED TABLE hand.new_{t} AS {changed(t, f'src.{t}', f'hand.last_{t}')}" for t in KEYS
        )
        if sum(pool.map(run, finds)):
            run("ANALYZE hand.new_customer, hand.new_orders")
            copies = (
                f"DELETE FROM hand.last_{t} WHERE {id_} IN (SELECT {id_} FROM hand.new_{t}); "
                f"INSERT INTO hand.last_{t} SELECT * FROM hand.new_{t}"
                for t, id_ in KEYS.items()
            )
            list(pool.map(run, (*inserts(), *copies)))
        return run("DROP TABLE hand.new_customer, hand.new_orders")


def duck(first, path, folder):
    """Finds the changes by business key, against each satellite's latest rows."""
    import duckdb

    files = {table: f"'{folder}/{table}.parquet'" for table in KEYS}
    with duckdb.connect(path, config={"preserve_insertion_order": False}) as warehouse:
        if first:
            tables = (f"CREATE TABLE hand.{t} AS {q}" for t, q in queries(*files.values()).items())
            return warehouse.execute(";".join(("CREATE SCHEMA hand", *tables)))
        for table, file in files.items():
            name = table.removesuffix("s")
            latest = f"""(FROM hand.sat_{name} s JOIN hand.hub_{name} USING ({name}_hk)
                QUALIFY row_number() OVER (PARTITION BY {KEYS[table]} ORDER BY s.load_date DESC) = 1)"""
            warehouse.execute(f"CREATE TABLE hand.new_{table} AS {changed(table, file, latest)}")
        return warehouse.execute(
            ";".join((*inserts(), "DROP TABLE hand.new_customer", "DROP TABLE hand.new_orders"))
        )


if __name__ == "__main__":
    (postgres if len(sys.argv) == 3 else duck)(sys.argv[1] == "first", *sys.argv[2:])
