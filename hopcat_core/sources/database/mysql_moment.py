"""Which MySQL tables a snapshot still covers.

A snapshot covers rows, not names. After `RENAME TABLE`, a name shows what another table held at the
snapshot, often nothing. A table's creation time tells of that. `EXCHANGE PARTITION` leaves no trace at all.
What may have been swapped is therefore read at a moment of its own, which is always a complete look.
"""

import re
import time
from collections.abc import Collection

from hopcat_core.base.errors import require
from hopcat_core.sources.database.session import Database, Name

_TABLES = """
SELECT table_schema, table_name, create_time, table_type = 'VIEW' OR NULL, create_options
FROM information_schema.tables WHERE {}
"""
_VIEW = "SELECT view_definition FROM information_schema.views WHERE table_schema = %s AND table_name = %s"
_COLUMNS = """
SELECT table_schema, table_name, sum(crc32(column_name)) FROM information_schema.columns
WHERE table_schema = %s GROUP BY table_schema, table_name
"""
_UNEXPLAINED = (1142, 1143, 1345, 1356)
_IDENTIFIER = re.compile(r"`((?:[^`]|``)+)`|([\w$]+)")


class Moment:
    """The tables of some schemas, just before a snapshot is taken."""

    def __init__(self, database: Database, schemas: Collection[str]) -> None:
        self._database, self._schemas = database, schemas
        self._created: dict[Name, str] = {}
        self._second, fraction = self._list()
        if self._second in self._created.values():  # a swap within this second would not show
            time.sleep(1.02 - fraction)
            self._second, _ = self._list()
        self._twins = set() if "MariaDB" in database.db.get_server_info() else self._find_twins()

    def _find_twins(self) -> set[Name]:
        """The tables that share their columns and their second of creation with another.

        A renamed MySQL table takes its creation time along, so two such tables can swap names unseen.
        """
        alike: dict[tuple[str | None, str], list[Name]] = {}
        for name in self._schemas:
            for schema, table, columns in self._database.query(_COLUMNS, name):
                alike.setdefault((self._created.get((schema, table)), columns), []).append((schema, table))
        return {name for names in alike.values() if len(names) > 1 for name in names}

    def _list(self) -> tuple[str, float]:
        """Note the creation times. Returns the server's second, and how much of it has passed."""
        query = self._database.query
        second, _, fraction = query("SELECT now(6)")[0][0].partition(".")
        rows = (row for name in self._schemas for row in query(_TABLES.format("table_schema = %s"), name))
        self._created = {(schema, table): created for schema, table, created, *_ in rows}
        return second, float(f"0.{fraction}")

    def covers(self, sql: str, default_schema: str) -> bool:
        """Whether each table that a query may name, directly or through views, is the snapshot's."""
        query, waiting, seen = self._database.query, [sql], set()
        where = "lower(table_schema) IN %s AND lower(table_name) IN %s"
        while waiting:
            found = _IDENTIFIER.findall(waiting.pop().lower())
            words = sorted(
                {quoted.replace("``", "`") or bare for quoted, bare in found if not bare.isdigit()}
            )
            for schema, table, created, is_view, options in query(
                _TABLES.format(where), [default_schema.lower(), *words], words
            ):
                if is_view and (schema, table) not in seen:
                    seen.add((schema, table))
                    if not (definition := self._definition(schema, table)):
                        return False
                    waiting.append(definition)
                elif not is_view and (
                    "partitioned" in (options or "") or self._is_new(schema, table, created)
                ):
                    return False
        return True

    def _definition(self, schema: str, view: str) -> str:
        """A view's SQL. Empty unless this login may see it and the tables beneath it, as EXPLAIN demands."""
        try:
            self._database.query(f"EXPLAIN SELECT 1 FROM {self._database.quote(schema, view)} LIMIT 0")
        except require("pymysql", "mysql").Error as error:
            if error.args[0] not in _UNEXPLAINED:
                raise
            return ""
        return "".join(text or "" for (text,) in self._database.query(_VIEW, schema, view))

    def _is_new(self, schema: str, table: str, created: str | None) -> bool:
        if created is None:  # not a stored table
            return False
        if schema in self._schemas and self._created.get((schema, table)) != created:
            return True
        return created >= self._second or (schema, table) in self._twins
