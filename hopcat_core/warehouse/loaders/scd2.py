"""Turns the rows of a parent's satellites into versions with half-open validity intervals."""

from hopcat_core.base import types
from hopcat_core.base.errors import LoadError
from hopcat_core.base.sql import literal
from hopcat_core.models.business import Scd2
from hopcat_core.models.layout import grain
from hopcat_core.models.vault import Satellite, Status
from hopcat_core.warehouse.load import Load, aliased, numbered, one_per
from hopcat_core.warehouse.loaders.marks import Marks


def load(load: Load[Scd2]) -> None:
    table, engine = load.table, load.engine
    hash_key = table.parent.hash_key
    inputs: list[Satellite | Status] = [
        *(each.satellite for each in table.inputs),
        *filter(None, [table.status]),
    ]
    marks = Marks(load, [*inputs, *filter(None, [table.hub])])
    scope = where = ""
    if marks.valid and table.incremental:
        if not marks.grown:
            return
        keys = (
            f"SELECT {load.read_column(each, hash_key).sql} AS k0 FROM {rows}"
            for each, rows in marks.grown.items()
        )
        scope, _ = engine.scratch("SELECT DISTINCT k0 FROM (" + "\nUNION ALL\n".join(keys) + ") AS k")
        where = f"{load.column(hash_key, 't')} IN (SELECT k0 FROM {scope})"
    load.sync(_versions(load, inputs, scope), where)
    marks.save()


def _events(load: Load[Scd2], of: Satellite | Status, time: str, values: dict[str, str], scope: str) -> str:
    """One row for each grain and moment: the one loaded last."""
    table, engine = load.table, load.engine
    satellite = of.satellite if isinstance(of, Status) else of
    pairs = zip(grain(table.inputs[0].satellite), grain(satellite), strict=True)
    key = numbered("g", (load.put(name, load.read_column(of, own)) for name, own in pairs))
    values = key | values | {"t": load.put(table.valid_from, load.read_column(of, time))}
    name = load.read(of)[0]
    rows = f"{name}{scope and f' WHERE {key[next(iter(key))]} IN (SELECT k0 FROM {scope})'}"
    load.check(f"(SELECT * FROM {rows}) AS s")
    if time != of.rules.load_date and engine.first(
        f"SELECT 1 FROM (SELECT {values['t']} AS t FROM {rows}) AS e WHERE t IS NULL"
    ):
        raise LoadError(f"{of.name}.{time} orders the history, but is NULL in some rows.")
    values["loaded"] = load.read_column(of, of.rules.load_date).sql
    events = f"(SELECT {aliased(values)} FROM {rows}) AS e"
    return engine.scratch(f"SELECT * FROM {one_per([*key, 't'], ['loaded DESC', *values], events)} AS e")[0]


def _versions(load: Load[Scd2], inputs: list[Satellite | Status], scope: str) -> str:
    table, engine = load.table, load.engine
    first = table.inputs[0].satellite
    key = numbered("g", grain(first))
    attributes: dict[str, str] = {}
    state: dict[str, str] = {}
    events = []
    for i, each in enumerate(table.inputs):
        satellite = each.satellite
        values = numbered(
            f"a{i}_", (load.put(c.name, load.read_column(satellite, c.source)) for c in each.columns)
        )
        attributes |= dict(zip(values, (c.name for c in each.columns), strict=True))
        state |= {alias: f"e{i}.{alias}" for alias in values}
        if not each.label and satellite.store_record_source:
            values["rs"] = load.read_column(satellite, satellite.rules.record_source).sql
        else:
            values["rs"] = literal(each.label or satellite.name)
        events.append(_events(load, satellite, each.time, values, scope))
        state[f"rs{i}"] = f"CASE WHEN e{i}.t = m.t THEN e{i}.rs END"
    state["gone"] = "FALSE"
    if status := table.status:
        gone = f"{load.read_column(status, status.column).sql} = {literal(status.deleted)}"
        events.append(_events(load, status, status.rules.load_date, {"gone": gone}, scope))
        state["gone"] = f"coalesce(e{len(events) - 1}.gone, FALSE)"

    # Every moment at which any input changed, with the latest row of each input as of then.
    g = ", ".join(key)
    timeline = f"PARTITION BY {g} ORDER BY t"
    moments = "\nUNION ALL\n".join(
        f"SELECT {g}, t, {i} AS input FROM {name}" for i, name in enumerate(events)
    )
    as_of = "".join(
        f", max(max(CASE WHEN input = {i} THEN t END)) OVER ({timeline}) AS t{i}" for i in range(len(events))
    )
    joins = "".join(
        f"\nLEFT JOIN {name} AS e{i} ON e{i}.g0 = m.g0 AND e{i}.t = m.t{i}"
        + "".join(f" AND e{i}.{each} IS NOT DISTINCT FROM m.{each}" for each in list(key)[1:])
        for i, name in enumerate(events)
    )
    known = " OR ".join(f"m.t{i} IS NOT NULL" for i in range(len(table.inputs)))
    states = f"""SELECT {", ".join(f"m.{each}" for each in key)}, m.t, {aliased(state)}
        FROM (SELECT {g}, t{as_of} FROM ({moments}) AS m GROUP BY {g}, t) AS m{joins} WHERE {known}"""

    # Moments that change nothing fold into the version before.
    compared = [(alias, load.stored(name).type) for alias, name in attributes.items()] + [
        ("gone", types.BOOLEAN)
    ]
    same = load.same((alias, f"lag({alias}) OVER ({timeline})", type_) for alias, type_ in compared)
    folded, _ = engine.scratch(
        f"SELECT *, sum(starts) OVER ({timeline}) AS version\n"
        f"FROM (SELECT *, CASE WHEN {same} THEN 0 ELSE 1 END AS starts FROM ({states}) AS s) AS s"
    )
    if all(each.label for each in table.inputs):
        order = sorted(range(len(table.inputs)), key=lambda i: table.inputs[i].label)
        sources = f"concat_ws(', ', {', '.join(f'max(rs{i})' for i in order)})"
    else:
        sources = engine.joined("rs0")
    changed = " OR ".join(f"rs{i} IS NOT NULL" for i in range(len(table.inputs)))
    versions = f"""SELECT v.*, x.rs, coalesce(x.last, v.t) AS last, lead(v.t) OVER (PARTITION BY {", ".join(f"v.{each}" for each in key)} ORDER BY v.t) AS until
        FROM {folded} AS v
        JOIN (SELECT {g}, version, {sources} AS rs, max(CASE WHEN {changed} THEN t END) AS last FROM {folded} GROUP BY {g}, version) AS x
          ON x.g0 = v.g0 AND x.version = v.version{"".join(f" AND x.{each} IS NOT DISTINCT FROM v.{each}" for each in list(key)[1:])}
        WHERE v.starts = 1"""

    row = {name: f"v.{alias}" for alias, name in (key | attributes).items()}
    row |= {
        first.rules.record_source: "v.rs",
        table.time: "v.last",
        table.valid_from: f"CASE WHEN v.version = 1 THEN least(v.t, {literal(table.open_start)}) ELSE v.t END",
        table.valid_to: f"coalesce(v.until, {literal(table.open_end)})",
    }
    hub_join = ""
    if hub := table.hub:
        row |= {each.name: f"h.{load.read_column(hub, each.name).sql}" for each in hub.key}
        hub_join = f"LEFT JOIN {load.read(hub)[0]} AS h ON h.{load.read_column(hub, hub.hash_key).sql} = v.g0"
    return load.select(row, f"FROM ({versions}) AS v {hub_join} WHERE NOT v.gone")
