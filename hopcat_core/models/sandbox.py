"""Jinja's sandbox, with a bound on the work and the size of a template.

Jinja's own sandbox stops unsafe access and a long `range()`, but not nested loops, doubling strings or
`"x" * 10**10`. A mistake like those in one model would hang every command that reads the project, or
exhaust its memory. The meter here turns it into an error that names the limit.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sized
from functools import wraps
from typing import Any, NoReturn

from jinja2 import StrictUndefined, nodes
from jinja2.sandbox import SandboxedEnvironment
from jinja2.visitor import NodeTransformer

MAX_OUTPUT = 2_000_000
MAX_RANGE = 500
MAX_STEPS = 200_000
_MAX_PRODUCT = 50 * MAX_OUTPUT
_HUGE_WIDTH = re.compile(r"[%:][^\s%{}]?[-+ #0]*\.?\d{7}")


def refuse(message: str) -> NoReturn:
    raise ValueError(message)


def render(template: str, names: Mapping[str, object]) -> str:
    """Render a template. Raises ValueError past a limit, and whatever the template itself raises."""
    sandbox = _Sandbox()
    tree = _Metered().visit(sandbox.parse(template)).set_environment(sandbox)
    output, size = [], 0
    for part in sandbox.from_string(tree).generate(names):
        output.append(part)
        _check_size(size := size + len(part))
    return "".join(output)


def _check_size(size: float, limit: int = MAX_OUTPUT) -> None:
    if size > limit:
        refuse(f"it grows past the limit of {MAX_OUTPUT:,} characters")


def _check_arguments(arguments: Iterable[object]) -> None:
    """Refuse a call whose result could be huge, before it runs.

    No filter or string method makes more than the product of its two largest arguments, or than the width
    in a format.
    """
    sizes = [1.0]
    for argument in arguments:
        if isinstance(argument, str) and _HUGE_WIDTH.search(argument):
            _check_size(math.inf)
        if isinstance(argument, int | str | list | tuple):
            sizes.append(len(argument) if isinstance(argument, Sized) else abs(argument))
    if len(sizes) > 2:
        _check_size(math.prod(sorted(sizes)[-2:]), _MAX_PRODUCT)


def _range(*bounds: int) -> range:
    numbers = range(*bounds)
    return numbers if len(numbers) <= MAX_RANGE else refuse(f"range() is limited to {MAX_RANGE} numbers")


def _checked(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        _check_arguments((*args, *kwargs.values()))
        return function(*args, **kwargs)

    return checked


class _Metered(NodeTransformer):
    """Sends what each loop runs over, and the result of each call and join, through the `meter` filter."""

    @staticmethod
    def metered(node: nodes.Node) -> nodes.Expr:
        return nodes.Filter(node, "meter", [], [], None, None, lineno=node.lineno)

    def visit_For(self, node: nodes.For) -> nodes.Node:
        self.generic_visit(node)
        node.iter = self.metered(node.iter)
        return node

    def visit_CallBlock(self, node: nodes.CallBlock) -> nodes.Node:
        node.body = [self.visit(statement) for statement in node.body]  # its own call must stay a bare call
        return node

    def visit_Concat(self, node: nodes.Expr) -> nodes.Node:
        self.generic_visit(node)
        return self.metered(node)

    visit_Add = visit_Call = visit_Filter = visit_Concat


class _Sandbox(SandboxedEnvironment):
    intercepted_binops = frozenset(("*", "**", "%"))

    def __init__(self) -> None:
        super().__init__(undefined=StrictUndefined, optimized=False)
        self.steps = 0
        self.filters = {name: _checked(function) for name, function in self.filters.items()} | {
            "meter": self.meter
        }
        self.globals["range"] = _range
        del self.globals["lipsum"]

    def meter(self, value: object) -> object:
        size = len(value) if isinstance(value, str | list | tuple | dict | range) else 0
        _check_size(size)
        self.steps += 1 + (size // 100 if isinstance(value, str) else size)
        return value if self.steps <= MAX_STEPS else refuse(f"it takes more than {MAX_STEPS:,} steps")

    def call(self, context: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        owner = getattr(getattr(function, "__wrapped__", function), "__self__", None)
        if isinstance(owner, str):
            _check_arguments((owner, *args, *kwargs.values()))
        return super().call(context, function, *args, **kwargs)

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        if isinstance(left, int) and isinstance(right, int):
            bits = left.bit_length() * right if operator == "**" else left.bit_length() + right.bit_length()
            _check_size(bits, 10_000)
        else:
            _check_arguments((left,) if operator == "%" else (left, right))
        return self.meter(super().call_binop(context, operator, left, right))
