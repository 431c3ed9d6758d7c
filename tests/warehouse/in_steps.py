"""The small models and queries of tests that load in steps."""

from itertools import permutations

SNAPSHOT = {"delivery_type": "FULL_SNAPSHOT"}


def vault(settings="", header=""):
    hubs = "hubs: {hub_s: {key: id, sources: s}}"
    return f"{header}\n{hubs}\nsatellites: {{sat_s: {{parent: hub_s, source: s, {settings}}}}}"


def dimension(settings):
    return f"dimensions: {{dim_c: {{source: c, key: id, {settings}}}}}\n"


def history(lab, columns="v", id_=1):
    query = f"SELECT t.load_date, {columns} FROM sat_s t JOIN hub_s USING (s_hk) WHERE id = {id_}"
    return [row[1] if len(row) == 2 else row[1:] for row in lab.rows(query)]


def in_every_order(events):
    """Batches in which key n gets the events in their nth order."""
    orders = list(permutations(events))
    return [[(n, *order[i]) for n, order in enumerate(orders)] for i in range(len(events))], range(
        len(orders)
    )
