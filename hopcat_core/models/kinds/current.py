"""A current view shows a hub's keys that are not deleted, each with its satellites' latest attributes.

It is a SQL view whose query hopcat writes, and is planned, undone and traced as any other.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.layout import by_name
from hopcat_core.base.sql import literal, quote
from hopcat_core.models.kinds.effectivity import Effectivity
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.kinds.satellite import Satellite
from hopcat_core.models.kinds.sql import SqlTable
from hopcat_core.models.kinds.status import Status
from hopcat_core.models.spec import Renames, TableSpec, entries, fields, stem
from hopcat_core.models.table import Field, Query, Table, repeated

if TYPE_CHECKING:
    from hopcat_core.models.yaml.business import BusinessReader

Chosen = list[tuple[Satellite, Sequence[Field]]]


class CurrentSpec(TableSpec, kw_only=True):
    hub: str
    satellites: list[str | dict[str, Renames]] | dict[str, Renames] | None = None
    """Each with the columns to take if not all; by default all that have one latest row for a key."""


def read_current(reader: "BusinessReader", name: str, spec: CurrentSpec) -> SqlTable:
    hub = reader.find(spec.hub, Hub)
    vault = reader.scope.vault_tables()
    statuses = [table for table in vault if isinstance(table, Status) and _describes(table.satellite, hub)]
    if spec.satellites is None:
        satellites = (table for table in vault if isinstance(table, Satellite) and _describes(table, hub))
        asked = [(satellite, None) for satellite in satellites if not isinstance(satellite, Effectivity)]
        chosen = _columns(hub, asked)
    else:
        chosen = _columns(hub, [(_satellite(reader, hub, one), own) for one, own in entries(spec.satellites)])
    refs = (hub, *(satellite for satellite, _ in chosen), *statuses)
    query = Query(sql=_sql(hub, chosen, statuses), refs=refs)
    return SqlTable(**reader.common(name, spec), query=query, view=True)


def _describes(satellite: Satellite, hub: Hub) -> bool:
    return satellite.parent.id == hub.id and not satellite.driving_key


def _satellite(reader: "BusinessReader", hub: Hub, name: str) -> Satellite:
    satellite = reader.find(name, Satellite)
    if satellite.parent.id != hub.id:
        raise ProjectError(f"{name} is a satellite of {satellite.parent.name}, not of {hub.name}.")
    if satellite.driving_key:
        raise ProjectError(f"{name} has a driving key, and so several current rows for a key. Leave it out.")
    return satellite


def _columns(hub: Hub, asked: Sequence[tuple[Satellite, Renames | None]]) -> Chosen:
    """A name that two would share gets its satellite's before it, unless the model gave it."""
    chosen: Chosen = []
    for satellite, columns in asked:
        names = [(attribute.name, attribute.name) for attribute in satellite.attributes]
        own = []
        for field in fields(dict(names) if columns is None else columns, {}):
            if (source := by_name(field.source, names)) is None:
                raise ProjectError(f"{satellite.name} has an {unknown('column', field.source, dict(names))}")
            own.append(Field(field.name, source))
        chosen += [(satellite, own)] if own else []
    keys = [hub.hash_key, *(field.name for field in hub.key)]
    shared = repeated([*keys, *(field.name for _, own in chosen for field in own)])
    whole = [satellite for satellite, columns in asked if columns is None]

    def apart(satellite: Satellite, field: Field) -> Field:
        if satellite in whole and field.name.casefold() in shared:
            return Field(f"{stem(satellite.name, 'sat_')}_{field.name}", field.source)
        return field

    return [(satellite, [apart(satellite, field) for field in own]) for satellite, own in chosen]


def _sql(hub: Hub, chosen: Chosen, statuses: Sequence[Status]) -> str:
    """A key is gone when every status table that knows it says so."""
    hash_key = quote("h", hub.hash_key)
    columns = [hash_key, *(quote("h", field.name) for field in hub.key)]
    joins, conditions = [], [_is_real(hub)]
    for i, status in enumerate(statuses):
        latest = _latest(status, status.satellite, [status.column])
        joins.append(f"LEFT JOIN {latest} AS d{i} ON {quote(f'd{i}', hub.hash_key)} = {hash_key}")
    labels = {status: quote(f"d{i}", status.column) for i, status in enumerate(statuses)}
    if statuses:
        is_unknown = " AND ".join(f"{label} IS NULL" for label in labels.values())
        is_live = " OR ".join(f"{label} <> {literal(status.deleted)}" for status, label in labels.items())
        conditions.append(f"({is_live} OR ({is_unknown}))")
    for i, (satellite, own) in enumerate(chosen):
        latest = _latest(satellite, satellite, [field.source for field in own])
        on = [f"{quote(f's{i}', hub.hash_key)} = {hash_key}"]
        for status in (status for status in statuses if status.covers(satellite) and len(statuses) > 1):
            on.append(f"{labels[status]} IS DISTINCT FROM {literal(status.deleted)}")
        joins.append(f"LEFT JOIN {latest} AS s{i} ON {' AND '.join(on)}")
        columns += (f"{quote(f's{i}', field.source)} AS {quote(field.name)}" for field in own)
    lines = (f"SELECT {', '.join(columns)}", f"FROM {_name(hub)} AS h", *joins)
    return "\n".join((*lines, f"WHERE {' AND '.join(conditions)}"))


def _latest(table: Satellite | Status, satellite: Satellite, columns: Sequence[str]) -> str:
    """Each key's latest row. Unlike a window, this lets PostgreSQL find one key's through an index."""
    hash_key, dated = quote(satellite.parent.hash_key), quote(table.rules.load_date)
    later = f"SELECT 1 FROM {_name(table)} AS n WHERE n.{hash_key} = t.{hash_key} AND n.{dated} > t.{dated}"
    listed = ", ".join(quote("t", name) for name in dict.fromkeys((satellite.parent.hash_key, *columns)))
    return f"(SELECT {listed} FROM {_name(table)} AS t\n  WHERE NOT EXISTS ({later}))"


def _is_real(hub: Hub) -> str:
    """The condition that a row is neither the unknown nor the invalid one."""
    key, source = quote("h", hub.key[0].name), quote("h", hub.rules.record_source)
    conditions = []
    for ghost in (hub.rules.unknown, hub.rules.invalid):
        has_key = f"{key} IS NOT NULL"
        if ghost.key:
            has_key = f"CAST({key} AS VARCHAR) <> {literal(ghost.key)}"
        conditions.append(f"({has_key} OR {source} IS DISTINCT FROM {literal(ghost.record_source)})")
    return " AND ".join(conditions)


def _name(table: Table) -> str:
    return quote(table.target.schema, table.physical)
