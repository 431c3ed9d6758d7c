"""Renders a model's SQL: `${VAR}`, then Jinja with `ref()`, `source()` and macros, in a sandbox."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.sql import quote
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
        """`this` is the SQL name of the table that the query fills."""
        refs: dict[str, Table] = {}
        sources: dict[str, str] = {}

        def ref(*names: str) -> str:
            table = self.ref(*names)
            refs[table.id] = table
            return quote(table.target.schema, table.physical)

        def source(name: str, table: str | None = None) -> str:
            if table is not None:
                return self.physical_source(name, table)
            return sources.setdefault(name, f"hopcat_source_{len(sources)}")

        sql = self.variables.expand(text, f"the SQL of {this}")
        if any(mark in sql for mark in ("{{", "{%", "{#")):
            sql = self._render(sql, this, {"ref": ref, "source": source})
        return Query(
            sql=sql.strip().rstrip("; \t\r\n"),
            dialect=dialect,
            connection=connection,
            refs=tuple(refs.values()),
            sources=tuple((alias, name) for name, alias in sources.items()),
        )

    def _var(self, name: str, *default: object) -> object:
        for value in (self.variables.get(name), self.defaults.get(name)):
            if value is not None:
                return value
        if not default:
            raise ValueError(f"var('{name}') has no value")
        return default[0]

    def _render(self, sql: str, this: str, names: dict[str, Any]) -> str:
        from hopcat_core.models import sandbox

        names |= {
            "var": self._var,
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
