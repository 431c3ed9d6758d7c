"""Turns the rows of a fact's query into the table's: each role's fields become its dimension's key."""

from collections.abc import Mapping

from hopcat_core.base.errors import LoadError
from hopcat_core.models.kinds.fact import Fact, Role
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.kinds.roles import RoleKey, add_unknown_day, is_versioned, role_key
from hopcat_core.warehouse.sql.clauses import numbered
from hopcat_core.warehouse.sql.values import Value


def origins_of(table: Fact) -> dict[str, str]:
    """The query's columns that keys are found by, under working names."""
    fields = [name for role in table.roles if role.how != "copy" for name in role.fields]
    if any(map(is_versioned, table.roles)):
        fields.append(table.as_of)
    return numbered("hopcat_origin_", dict.fromkeys(filter(None, fields)))


class FactRows:
    def __init__(self, load: Load[Fact]) -> None:
        self.load, self.table, self.engine = load, load.table, load.engine
        table = load.table
        self._relation, self._source = load.query(table.query, table.query_fields)
        self.origins = origins_of(table)

    def origin_values(self, alias: str) -> dict[str, Value]:
        """The values of the query's columns, by name, in a relation that has `origins`."""
        return {name: self._source[name]._replace(sql=f"{alias}.{own}") for own, name in self.origins.items()}

    def keys(self, source: Mapping[str, Value]) -> dict[Role, RoleKey]:
        """The key of each role that is looked up or worked out, from these values of the query's columns."""
        roles = (role for role in self.table.roles if role.how != "copy")
        return {role: role_key(self.load, role, f"d{i}", source) for i, role in enumerate(roles)}

    def arriving(self, *, with_origins: bool) -> tuple[str, int]:
        """What the query gives, in the table's columns, and how many rows that is."""
        load, source = self.load, self._source
        self._refuse_undated()
        keys, row = self.keys(source), {}
        for column in self.table.columns:
            if isinstance(column, Role):
                value = keys[column].value if column in keys else source[column.fields[0]]
                row[column.column] = load.put(column.column, value)
            else:
                row[column] = load.put(column, source[column])
        relation = "\n".join((self._relation, *(key.join for key in keys.values() if key.join)))
        load.check(relation)
        missed = {role: key.missed for role, key in keys.items() if key.missed}
        flags = numbered("hopcat_missed_", missed.values())
        origins = {own: source[name].sql for own, name in self.origins.items()} if with_origins else {}
        rows, count = self.engine.scratch(load.select(row, f"FROM {relation}", also=flags | origins))
        for role, flag in zip(missed, flags, strict=True):
            if misses := self.engine.count(f"{rows} WHERE {flag}"):
                load.notes.append(
                    f"Rows whose member {role.dimension.name} lacks, for {role.column}: {misses}."
                )
        for role in keys:
            add_unknown_day(load, role, rows)
        return rows, count

    def _refuse_undated(self) -> None:
        as_of, source = self.table.as_of, self._source
        for role in filter(is_versioned, self.table.roles if as_of else ()):
            named = " OR ".join(f"{source[name].sql} IS NOT NULL" for name in role.fields)
            if self.engine.first(
                f"SELECT 1 FROM {self._relation} WHERE {source[as_of].sql} IS NULL AND ({named})"
            ):
                raise LoadError(
                    f"{as_of} chooses the version of {role.dimension.name}, but is NULL in some rows. "
                    "Give it a value in the query."
                )
