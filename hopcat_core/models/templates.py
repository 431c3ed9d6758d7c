"""Renders a model's SQL: `${VAR}`, then Jinja with `ref()`, `source()` and macros, in a sandbox."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.sql import quote
from hopcat_core.models.table import Query, Table
from hopcat_core.project.variables import Variables

if TYPE_CHECKING:
    import jinja2

MAX_OUTPUT = 2_000_000
MAX_RANGE = 500
MAX_STEPS = 200_000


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
        for value in (self.variables.get(name), self.defaults.get(name), *default[:1]):
            if value is not None:
                return value
        return default[0] if default else _refuse(f"var('{name}') has no value")

    def _render(self, sql: str, this: str, names: dict[str, Any]) -> str:
        names |= {
            "var": self._var,
            "this": this,
            "config": lambda *_, **__: "",
            "is_incremental": lambda: False,
            "execute": True,
            "adapter": SimpleNamespace(quote=quote),
            "exceptions": SimpleNamespace(raise_compiler_error=_refuse),
            "range": _range,
        }
        try:
            output, size = [], 0
            for part in _sandbox()().from_string(self.macros + sql).generate(names):
                output.append(part)
                _check_size(size := size + len(part))
        except ProjectError:
            raise
        except RecursionError:
            raise ProjectError(f"The SQL of {this} calls its macros without end.") from None
        except Exception as error:  # a template can raise whatever Python can
            raise ProjectError(f"The SQL of {this} does not render: {error}.") from None
        return "".join(output)


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)


def _check_size(size: int) -> None:
    if size > MAX_OUTPUT:
        _refuse(f"it grows past the limit of {MAX_OUTPUT:,} characters")


def _range(*bounds: int) -> range:
    numbers = range(*bounds)
    return numbers if len(numbers) <= MAX_RANGE else _refuse(f"range() is limited to {MAX_RANGE} numbers")


@cache
def _sandbox() -> "Callable[[], jinja2.Environment]":
    """Jinja's sandbox, with a bound on work and size."""
    from jinja2 import StrictUndefined, nodes
    from jinja2.sandbox import SandboxedEnvironment
    from jinja2.visitor import NodeTransformer

    class Metered(NodeTransformer):
        """Sends every loop turn and joined text through the `meter` filter."""

        @staticmethod
        def metered(node: nodes.Node) -> nodes.Expr:
            return nodes.Filter(node, "meter", [], [], None, None, lineno=node.lineno)

        def visit_For(self, node: nodes.For) -> nodes.Node:
            self.generic_visit(node)
            node.iter = self.metered(node.iter)
            return node

        def visit_Concat(self, node: nodes.Expr) -> nodes.Node:
            self.generic_visit(node)
            return self.metered(node)

        visit_Add = visit_Call = visit_Filter = visit_Concat

    class Sandbox(SandboxedEnvironment):
        intercepted_binops = frozenset(("*", "**"))

        def __init__(self) -> None:
            super().__init__(undefined=StrictUndefined, optimized=False)
            self.steps = 0
            self.filters["meter"] = self.meter
            del self.globals["lipsum"]

        def meter(self, value: object) -> object:
            size = len(value) if isinstance(value, str | list | tuple | dict | range) else 0
            _check_size(size)
            self.steps += 1 + (size // 100 if isinstance(value, str) else size)
            return value if self.steps <= MAX_STEPS else _refuse(f"it takes more than {MAX_STEPS:,} steps")

        def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
            a, b = (abs(each) if isinstance(each, int | float) else len(each) for each in (left, right))
            if operator == "**":
                _check_size(int(a).bit_length() * int(b) * 100)
            elif not isinstance(left, int | float) or not isinstance(right, int | float):
                _check_size(int(a * b))
            return super().call_binop(context, operator, left, right)

        def from_string(self, source: Any, *args: Any, **kwargs: Any) -> "jinja2.Template":
            tree = Metered().visit(self.parse(source)).set_environment(self)
            return super().from_string(tree, *args, **kwargs)

    return Sandbox
