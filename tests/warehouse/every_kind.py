"""A project with a table of every kind, and three days of its sources."""

from lab import day

DV = """
    columns: {load_end_date: until}
    load_cycle: cycle
    hubs:
      hub_c: {key: id, sources: c}
      hub_o: {key: oid, sources: o}
    links:
      lnk: {hubs: [hub_o, hub_c], sources: o, orphans: infer}
    satellites:
      sat_c: {parent: hub_c, source: c, attributes: [name, city], track_status: true}
      sat_o: {parent: hub_o, source: o, attributes: [amount], order_by: sold}
    references:
      ref_c: {key: id, attributes: name, sources: c}
"""
BV = """
    scd2: {h: {satellites: sat_c, status: sts_c}}
    pits: {pit: {satellites: sat_c}}
    tables:
      cities: {sql: "SELECT city, count(*) AS n FROM {{ ref('h') }} GROUP BY city"}
      names: {materialize: view, sql: "SELECT * FROM {{ ref('ref_c') }}"}
"""
DM = """
    dimensions:
      dim_c: {from: h, key: id, effective: valid_from, attributes: {city: type2, name: type1}}
      dim_late: {source: o, key: oid, type: 2, effective: sold, attributes: amount}
      dim_date: {calendar: {start: 2024-01-01, end: 2024-01-03}}
    junk_dimensions: {dim_j: {fields: [flag]}}
    facts:
      appended:
        source: o
        dimensions: [dim_c, dim_j, {sold: dim_date}]
        as_of: sold
        measures: amount
        mode: append
      merged: {source: o, dimensions: dim_c, grain: [oid, sold], measures: amount, mode: merge}
      replaced: {from: cities, degenerate: city, measures: n}
"""
CUSTOMERS = {
    1: [(1, "Ann", "Oslo"), (2, "Bo", "Rome"), (None, "lost", "")],
    2: [(1, "Anne", "Bern"), (3, "Cy", "Oslo")],
    3: [(1, "Anne", "Bern"), (2, "Bo", "Oslo"), (7, "Gil", "Oslo")],
}
ORDERS = {
    1: [(10, 1, day(1), "a", 5), (11, 7, day(1), "a", 6), (10, 1, day(3), "a", 5)],
    2: [(10, 1, day(2), "b", 8), (12, None, day(9), "a", 7)],
    3: [(11, 7, day(1), "a", 9), (13, 2, day(3), None, 1)],
}


def set_up(lab, **settings):
    lab.table("c", "id integer, name varchar(10), city varchar(10)", delivery_type="FULL_SNAPSHOT")
    lab.table("o", "oid integer, id integer, sold timestamp, flag text, amount integer")
    lab.models(DV, BV, DM, **settings)


def deliver(lab, number):
    lab.fill("c", CUSTOMERS[number])
    lab.fill("o", ORDERS[number])


def content(lab):
    """The rows of each table that has any, other than hopcat's state and journal."""
    bookkeeping = ("hopcat_state", "hopcat_journal", "hopcat_undo", "hopcat_source")
    names = [name for name in lab.names() if not name.startswith(bookkeeping)]
    return {
        name: rows
        for name, rows in zip(names, lab.bags(f'SELECT * FROM "{n}"' for n in names), strict=True)
        if rows
    }
