"""PostgreSQL 15 or later."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress

from hopcat_core.base import types
from hopcat_core.base.errors import HopcatError, LoadError, Transient
from hopcat_core.base.files import lock_timeout, this_process
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.sql import POSTGRESQL_SYSTEM_COLUMNS, literal, quote
from hopcat_core.base.text import one_line
from hopcat_core.base.types import DataType, parse_type
from hopcat_core.models.vault import Algorithm
from hopcat_core.project import Connection
from hopcat_core.project.sessions import Result
from hopcat_core.project.sessions.postgresql import Session
from hopcat_core.sources import Rows
from hopcat_core.sources.database import pg_reads, pg_versions
from hopcat_core.sources.database.session import Batches
from hopcat_core.warehouse.engines import pg_catalog, pg_copy, pg_fittings, pg_views
from hopcat_core.warehouse.engines.dialect import Abilities
from hopcat_core.warehouse.engines.engine import Engine, Stored
from hopcat_core.warehouse.engines.fittings import Fitted, Index

_WAVE_LOCK = 0x686F7063
_WORKER_LOCK = _WAVE_LOCK + 1
_SHARED_TABLE_LOCK = _WAVE_LOCK + 2
_WRONG_STATE = "55000"
_BLANKS = "E'" + "".join(f"\\x{code:02x}" for code in range(1, 33)) + "'"


class PostgreSQL(Engine):
    can = Abilities(
        workers=4,
        constraints=True,
        indexes=True,
        grants=True,
        converts_on_request=True,
        max_digits=None,
        reserved_columns=POSTGRESQL_SYSTEM_COLUMNS,
    )
    session: Session
    _in_snapshot = _writes = _publishes = False

    def _set_up(self, write: bool) -> None:
        self._writes = write
        with self._errors():
            self.session.require_own("a warehouse")
        self._look(
            "SET temp_buffers = '128MB'; SET client_min_messages = error; "
            "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; "  # notices a host that is gone
            f"SET lock_timeout = {max(1, round(lock_timeout() * 1000))}; "
            "SELECT set_config(name, '256MB', false) FROM unnest(ARRAY['work_mem', 'maintenance_work_mem']) "
            "AS name WHERE pg_size_bytes(current_setting(name)) < 2^28; "
            f"SET application_name = {literal(this_process())}"
        )
        with suppress(LoadError):  # it frees a dead wave's locks sooner, and a server on Windows refuses it
            self._look("SET client_connection_check_interval = '1s'")

    @contextmanager
    def open(self, *, write: bool) -> Iterator[None]:
        with closing(Session.open(self.connection, write=write)) as self.session:
            self._set_up(write)
            if write:
                if self.locks:
                    self._lock()
                self.ensure_schema(self.connection.schema)
                self._drop_staged()
                self._publishes = bool(self._ask(pg_catalog.PUBLISHES))
                self._identify_rows(lambda _, name, is_here: is_here and name.startswith("hopcat_"))
            try:
                yield
            finally:
                if write:
                    with suppress(LoadError):  # the next wave drops them otherwise
                        self._drop_staged()

    def _lock(self) -> None:
        """Take the wave's lock. Also waits for a dead wave's workers, which may still be committing."""
        try:
            self._look(f"SELECT pg_advisory_lock({_WAVE_LOCK}), pg_advisory_xact_lock({_WORKER_LOCK})")
        except LoadError:
            holders = self._ask(pg_catalog.LOCK_HOLDER.format(lock=_WAVE_LOCK))
            raise HopcatError(
                f"The warehouse '{self.connection.name}' is still being loaded by "
                f"{holders[0][0] if holders else 'another wave'} after {lock_timeout():g} s. "
                "Try again when it ends, or raise HOPCAT_LOCK_TIMEOUT."
            ) from None

    def _drop_staged(self) -> None:
        if left := [name for (name,) in self._ask(pg_catalog.STAGED)]:
            self._look(f"DROP TABLE {', '.join(left)}")

    @contextmanager
    def worker(self) -> Iterator[Engine]:
        other = PostgreSQL(self.connection)
        with self._errors():
            other.session = self.session.another()
        with closing(other.session):
            other._set_up(write=True)
            other._publishes = self._publishes
            other._look(f"SELECT pg_advisory_lock_shared({_WORKER_LOCK})")
            yield other

    @contextmanager
    def transaction(self, *, snapshot: bool = False) -> Iterator[None]:
        self._in_snapshot = snapshot
        try:
            with super().transaction(snapshot=snapshot):
                yield
                if snapshot:
                    pg_reads.refuse_replaced(self._ask, self.connection.name)
        finally:
            self._in_snapshot = False

    def _begin(self, snapshot: bool) -> None:
        """A row policy that appears after the gate is then an error, and never a filter."""
        level = "REPEATABLE READ; SET LOCAL row_security = off" if snapshot else "READ COMMITTED"
        self._run(f"BEGIN ISOLATION LEVEL {level}")

    def exclusive(self) -> None:
        self._run(f"SELECT pg_advisory_xact_lock({_SHARED_TABLE_LOCK})")

    def _send(self, sql: str) -> Result:
        with self._alone():
            return super()._send(sql)

    def _run(self, sql: str) -> Result:
        """A published table gets a replica identity when a statement first fails for want of one."""
        if not self._publishes:
            return super()._run(sql)
        try:
            with self._errors(), self.session.recoverable():
                return super()._run(sql)
        except LoadError as error:
            message = str(error)

            def is_at_fault(schema: str, name: str, is_here: bool) -> bool:
                return name in message and quote("" if is_here else schema, name) in sql

            lacks_identity = getattr(error.__context__, "sqlstate", "") == _WRONG_STATE
            if not (lacks_identity and self._identify_rows(is_at_fault)):
                raise
        return super()._run(sql)

    def _identify_rows(self, chosen: Callable[[str, str, bool], bool]) -> bool:
        """Let subscribers find the chosen tables' rows by all their columns. False if there are none."""
        lacking = self._ask(pg_catalog.UNIDENTIFIED) if self._publishes else []
        tables = [quote(schema, name) for schema, name, is_here in lacking if chosen(schema, name, is_here)]
        for table in tables:
            self._look(f"ALTER TABLE {table} REPLICA IDENTITY FULL")
        return bool(tables)

    def _alone(self) -> AbstractContextManager[object]:
        """Within a snapshot, one source's failure leaves the others readable."""
        return self.session.recoverable() if self._in_snapshot else nullcontext()

    def _sample(self, name: str) -> None:
        self._run(f"SET default_statistics_target = 5; ANALYZE {name}; RESET default_statistics_target")

    def scratch(self, query: str) -> tuple[str, int]:
        name, count = super().scratch(query)
        self._sample(name)
        return name, count

    @property
    def _staged(self) -> str:
        """A wave's workers share its staged tables. A session that only reads leaves nothing behind."""
        return "UNLOGGED" if self._writes else "TEMPORARY"

    def stage(self, query: str) -> tuple[str, int]:
        name = self._name("stage")
        count = self.execute(f"CREATE {self._staged} TABLE {name} AS\n{query}")
        self._sample(name)
        return name, count

    def ingest(
        self, rows: Rows, columns: Sequence[tuple[str, DataType]], origin: str = ""
    ) -> tuple[str, int]:
        name = self._name("stage")
        definitions = ", ".join(f"{column} {self.sql_type(type_)}" for column, type_ in columns)
        self.execute(f"CREATE {self._staged} TABLE {name} ({definitions})")
        with self._errors(), self._alone():
            count = pg_copy.copy_in(self.session.driver, name, rows, origin)
        self._sample(name)
        return name, count

    def _batches(self, query: str, columns: Sequence[Column]) -> Batches:
        return pg_copy.copy_out(self.session.driver, query, columns)

    def stored(self, schema: str, name: str) -> Stored | None:
        found = self._ask(pg_catalog.COLUMNS.format(table=literal(self.table(schema, name))))
        columns = tuple(
            Column(column, parse_type(type_), key_position=at or 0, native=type_)
            for column, type_, at, _ in found
        )
        return Stored(Layout(columns), view=found[0][3]) if found else None

    def describe(self, query: str) -> Layout:
        with self._sending(f"SELECT * FROM (\n{query}\n) AS q LIMIT 0") as sql:
            result = self.session.driver.execute(sql).pgresult
        places = range(result.nfields)
        [names] = self._ask(
            f"SELECT {', '.join(f'format_type({result.ftype(i)}, {result.fmod(i)})' for i in places)}"
        )
        return Layout(tuple(Column(result.fname(i).decode(), parse_type(names[i])) for i in places))

    def altering(self, table: str) -> AbstractContextManager[None]:
        return self._without(pg_views.views_above(self._ask, table))

    @contextmanager
    def _without(self, views: Sequence[pg_views.View], *also: str) -> Iterator[None]:
        """Drop these views, and `also` those, and afterwards create the first again."""
        if names := ", ".join((*also, *(view.name for view in views))):
            self.execute(f"DROP VIEW {names}")
        yield
        for view in views:  # a definition may hold anyone's secret, so it is not logged
            self.log.append(f"-- {one_line(view.name)} is created again")
            try:
                self._run(f"CREATE VIEW {view.name}{view.options} AS {view.query}")
            except Transient:
                raise
            except LoadError as error:
                raise LoadError(
                    f"The view {view.name} stands on it, and would break: {error}. "
                    "Drop that view, run again, and create it anew."
                ) from error
        for view in views:
            self._run(pg_views.refit(self._ask, view))

    def blocker(self, table: str, columns: Sequence[str]) -> str:
        if not (views := pg_views.materialized_above(self._ask, table, columns) if columns else []):
            return ""
        return (
            f"A column must change its type, and the materialized view {', '.join(views)} stands on it. "
            "Drop that materialized view, run again, and create it anew."
        )

    def view_query(self, schema: str, name: str) -> str | None:
        view = pg_views.view_named(self._ask, self.table(schema, name))
        return view.query.strip().removesuffix(";") if view else None

    def define_view(self, view: str, query: str) -> None:
        self.define_views({view: query})

    def define_views(self, queries: Mapping[str, str]) -> None:
        (view, query), *readers = queries.items()
        before = pg_views.view_named(self._ask, view)
        with_options = view + (before.options if before else "")  # replacing a view resets them
        try:
            with self._errors(), self.session.recoverable():
                super().define_view(with_options, query)
        except LoadError:  # PostgreSQL replaces a view only if its columns stay
            if before is None:
                raise
            with self._without(pg_views.views_above(self._ask, view, dict(readers)), view):
                super().define_view(with_options, query)
            self._run(pg_views.refit(self._ask, before))

    def source_table(self, connection: Connection, schema: str, name: str) -> tuple[str, Layout] | None:
        found = super().source_table(connection, schema, name)
        return None if found is None or pg_reads.needs_own_session(self._ask, found[0]) else found

    def changes(self, relation: str, position: str | None) -> pg_versions.Changes:
        return pg_versions.changes(self._ask, relation, position)

    def analyze(self, table: str) -> None:
        self._run(f"ANALYZE {table}")

    def purge(self, tables: Sequence[str]) -> None:
        """The planner's statistics hold sample values too."""
        if tables:
            self._run(f"VACUUM (ANALYZE) {', '.join(tables)}")

    def watch(self, table: str) -> None:
        if self.token(table) is None and self._ask(pg_catalog.OWNS.format(table=literal(table))):
            self._run(pg_catalog.WATCH.format(table=table, name=literal(table)))

    def token(self, table: str) -> str | None:
        found = self._ask(pg_catalog.TOKEN.format(table=literal(table)))
        return found[0][0] if found else None

    def keep(self, staged: str, name: str, columns: Sequence[str]) -> str:
        """The staged table itself, which is unlogged."""
        self.drop(table := self.table("", name))
        self.execute(f"ALTER TABLE {staged} RENAME TO {quote(name)}")
        return table

    def make_durable(self, table: str) -> None:
        if self._ask(pg_catalog.UNLOGGED.format(table=literal(table))):
            self._run(f"ALTER TABLE {table} SET LOGGED")

    def fitted(self, schema: str) -> dict[str, Fitted]:
        return pg_fittings.in_schema(self._ask, schema or self.connection.schema)

    def index_on(self, columns: Sequence[Column], *, is_for_keys: bool) -> Index:
        return pg_fittings.index_on(columns, is_for_keys=is_for_keys)

    def index(self, table: str, index: Index) -> None:
        self.execute(f"CREATE INDEX {index.stem}_{os.urandom(4).hex()} ON {table} {index.definition}")

    def drop_indexes(self, table: str, stems: Sequence[str]) -> None:
        for name, qualified in self._ask(pg_catalog.INDEXES.format(table=literal(table))):
            if Index.stem_of(name) in stems:
                self.execute(f"DROP INDEX {qualified}")

    def has_role(self, role: str) -> bool:
        return role == "public" or bool(self._ask(f"SELECT 1 FROM pg_roles WHERE rolname = {literal(role)}"))

    def admit(self, schema: str, role: str) -> None:
        own = schema or self.connection.schema
        name = literal(own) if own else "current_schema()"
        for (closed,) in self._ask(
            f"SELECT {name} WHERE NOT has_schema_privilege({literal(role)}, {name}, 'USAGE')"
        ):
            self.execute(f"GRANT USAGE ON SCHEMA {quote(closed)} TO {quote(role)}")

    def sql_type(self, type_: DataType) -> str:
        special = {"binary": "BYTEA", "json": "JSONB"}
        return "TEXT" if type_ == types.TEXT else special.get(type_.kind) or super().sql_type(type_)

    def match(self, a: str, b: str, type_: DataType) -> str:
        return f"ARRAY[{self.cast(a, type_)}] = ARRAY[{self.cast(b, type_)}]"

    def bytewise(self, text: str) -> str:
        return f'({text}) COLLATE "C"'

    def let(self, value: str, body: Callable[[str], str]) -> str:
        name = self._name("v")
        return f"(SELECT {body(name)} FROM (SELECT {value} AS {name} OFFSET 0) AS {name}_row)"

    def digest(self, algorithm: Algorithm, value: str, *, binary: bool = False) -> str:
        if algorithm == "md5" and (binary or self._is_utf8()):
            return f"md5({value})"
        data = value if binary else _utf8(value)
        if algorithm == "sha1":
            if self._writes:
                self._run("CREATE EXTENSION IF NOT EXISTS pgcrypto")
            return f"encode(digest({data}, 'sha1'), 'hex')"
        return f"md5({data})" if algorithm == "md5" else f"encode({algorithm}({data}), 'hex')"

    def _is_utf8(self) -> bool:
        return bool(self.session.driver.info.parameter_status("server_encoding") == "UTF8")

    def row_hash(self, columns: Sequence[tuple[str, DataType]]) -> str:
        """A hash of the row's text. That of a record is linear, and that of a numeric ignores its sign."""
        return f"hashtextextended(CAST(ROW({', '.join(sql for sql, _ in columns)}) AS TEXT), 0)"

    def case(self, text: str, upper: bool) -> str:
        name = "upper" if upper else "lower"
        ascii_, other = (
            f'{name}(({text}) COLLATE {quote(rules)}) COLLATE "default"' for rules in ("C", "und-x-icu")
        )
        size = f"octet_length({text if self._is_utf8() else _utf8(text)})"
        if not self._is_utf8():  # ICU gives U+001A for a letter that the encoding lacks; the cast then fails
            why = f"The warehouse is not in UTF8, and cannot spell this key in {name} case: "
            refusal = f"CAST(CAST({literal(why)} || {text} AS integer) AS text)"
            other = f"CASE WHEN strpos({other}, chr(26)) > 0 THEN {refusal} ELSE {other} END"
        return f"CASE WHEN {size} = length({text}) THEN {ascii_} ELSE {other} END"

    def trim(self, text: str) -> str:
        return f"btrim({text}, {_BLANKS})"

    def hex(self, value: str, *, binary: bool) -> str:
        return f"encode({value if binary else _utf8(value)}, 'hex')"

    def unhex(self, text: str) -> str:
        return f"decode({text}, 'hex')"

    def hex_byte(self, pair: str) -> str:
        return f"get_byte(decode({pair}, 'hex'), 0)"

    def timestamp_text(self, moment: str) -> str:
        return f"coalesce(to_char({moment}, 'YYYY-MM-DD HH24:MI:SS.US'), CAST({moment} AS TEXT))"

    def json_member(self, text: str, name: str) -> str:
        return f"(CAST({text} AS json) ->> {literal(name)})"

    def json_object(self, pairs: Sequence[tuple[str, str]]) -> str:
        named = ", ".join(f"{value} AS {quote(name)}" for name, value in pairs)
        return f"(SELECT CAST(row_to_json(hopcat_row) AS TEXT) FROM (SELECT {named}) AS hopcat_row)"


def _utf8(text: str) -> str:
    return f"convert_to({text}, 'UTF8')"
