"""Renders a model's SQL: `${VAR}`, then Jinja with `ref()`, `source()` and macros, in a sandbox."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace
from typing import Any

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.sql import quote
from hopcat_core.models.secret_sql import with_real_sql
from hopcat_core.models.table import Query, Table
from hopcat_core.project.variables import Variables


@dataclass
class Templates:
    """What the SQL of one model may use."""

    variables: Variables
    ref: Callable[..., Table]
    """Finds the table of `ref('table')` or `ref('model', 'table')`."""
    physical_source: Callable[[str, str], str] = lambda schema, table: quote(schema, table)
    """The SQL name for `source('a', 'b')`. With one argument, `source()` is a contract's rows."""
    macros: str = ""
    defaults: Mapping[str, str] = field(default_factory=dict)
    """Values of `var()` that no variable gives."""

    def query(self, text: str, this: str, *, dialect: str = "", connection: str = "") -> Query:
        """`this` is the SQL name of the table that the query fills.

        A template that uses a secret is rendered twice: with its name, to be shown, and with its value.
        """
        refs: dict[str, Table] = {}
        sources: dict[str, str] = {}
        where, variables = f"the SQL of {this}", self.variables
        real, shown = variables.expand(text, where), variables.shown(text, where)
        has_secret = real != shown

        def ref(*names: str) -> str:
            table = self.ref(*names)
            refs[table.id] = table
            return quote(table.target.schema, table.physical)

        def source(name: str, table: str | None = None) -> str:
            if table is not None:
                return self.physical_source(name, table)
            return sources.setdefault(name, f"hopcat_source_{len(sources)}")

        def get(name: str) -> str | None:
            nonlocal has_secret
            has_secret |= variables.get(name) != variables.get_shown(name)
            return variables.get(name)

        def render(sql: str, get: Callable[[str], str | None]) -> str:
            if any(mark in sql for mark in ("{{", "{%", "{#")):
                sql = self._render(sql, this, {"ref": ref, "source": source, "var": partial(self._var, get)})
            return sql.strip().rstrip("; \t\r\n")

        try:
            real = render(real, get)
        except ProjectError:
            if not has_secret:
                raise
            render(shown, variables.get_shown)  # a fault that the names show too is safe to tell
            raise ProjectError(
                f"The SQL of {this} does not render with the value of its secret. The cause is not "
                "shown, since it may quote that value."
            ) from None
        with suppress(ProjectError):  # it computes with the value, so the template itself is shown
            shown = render(shown, variables.get_shown) if has_secret else real
        named = tuple((alias, name) for name, alias in sources.items())
        query = Query(
            sql=shown, dialect=dialect, connection=connection, refs=tuple(refs.values()), sources=named
        )
        return with_real_sql(query, real)

    def _var(self, get: Callable[[str], str | None], name: str, *default: object) -> object:
        for value in (get(name), self.defaults.get(name)):
            if value is not None:
                return value
        if not default:
            raise ValueError(f"var('{name}') has no value")
        return default[0]

    def _render(self, sql: str, this: str, names: dict[str, Any]) -> str:
        from hopcat_core.models import sandbox

        names |= {
            "this": this,
            "config": lambda *_, **__: "",
            "is_incremental": lambda: False,
            "execute": True,
            "adapter": SimpleNamespace(quote=quote),
            "exceptions": SimpleNamespace(raise_compiler_error=sandbox.refuse),
        }
        try:
            return sandbox.render(self.macros + sql, names)
        except ProjectError:
            raise
        except RecursionError:
            raise ProjectError(f"The SQL of {this} calls its macros without end.") from None
        except Exception as error:  # a template can raise whatever Python can
            raise ProjectError(f"The SQL of {this} does not render: {error}.") from None
