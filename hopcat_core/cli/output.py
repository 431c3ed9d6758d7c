"""What all commands share: the project, `--json`, tables and errors."""

import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, NoReturn

import click
import msgspec

from hopcat_core.base.files import as_json
from hopcat_core.base.progress import listening
from hopcat_core.base.report import COLOURS, Section
from hopcat_core.base.secrets import redact
from hopcat_core.base.text import padded
from hopcat_core.cli.environment import environment_option
from hopcat_core.project import Project
from hopcat_core.workspace import open_project

_JSON, _ENVIRONMENT, _SPINNER = "hopcat.json", "hopcat.environment", "hopcat.spinner"
_STDOUT = "hopcat.stdout"
_CONTROL = {code: repr(chr(code))[1:-1] for code in (*range(32), *range(127, 160))}


class Command(click.Command):
    """A command that takes `--json` and `--env`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params.append(
            click.Option(
                ["--json"],
                is_flag=True,
                is_eager=True,
                expose_value=False,
                callback=lambda ctx, _, value: ctx.meta.__setitem__(_JSON, value or ctx.meta.get(_JSON)),
                help="Print one JSON document.",
            )
        )
        self.params.append(environment_option())

    def invoke(self, ctx: click.Context) -> Any:
        """With `--json`, what a user's function prints goes to stderr, so stdout has one document."""
        ctx.meta[_STDOUT] = sys.stdout
        with _reads_shown(ctx), redirect_stdout(sys.stderr if ctx.meta.get(_JSON) else sys.stdout):
            return super().invoke(ctx)


class Group(click.Group):
    command_class = Command


def current_project() -> Project:
    context = click.get_current_context()
    project = open_project(context.find_root().obj)
    context.meta[_ENVIRONMENT] = project.environment
    return project


def _advice(text: str) -> str:
    """With the commands that it suggests made to run in this command's environment."""
    context = click.get_current_context(silent=True)
    environment = context.meta.get(_ENVIRONMENT) if context else None
    return str(environment.advice(text)) if environment else text


def typed_path(project: Project, text: str) -> str:
    """A relative path starts at the working directory, or at the project if only that has it."""
    if "://" in text or "${" in text:
        return text
    path = Path(text).expanduser()
    at_home = project.home / path
    found = path.exists() or (not at_home.exists() and Path.cwd().is_relative_to(project.home))
    return str(path.absolute() if found else at_home)


def wants_json() -> bool:
    return bool(click.get_current_context().meta.get(_JSON))


def show(data: object, render: Callable[[], object], *, ok: bool = True) -> None:
    """Print `data` as JSON, or call `render` for people. Exits 1 unless `ok`."""
    if wants_json():
        with redirect_stdout(click.get_current_context().meta.get(_STDOUT, sys.stdout)):
            click.echo(as_json(data).decode(), nl=False)
    else:
        render()
    if not ok:
        click.get_current_context().exit(1)


def say(text: str = "", **style: Any) -> None:
    """A line for people; on stderr when stdout is kept for JSON."""
    lines = (line.translate(_CONTROL) for line in _advice(text).split("\n"))
    click.secho("\n".join(lines), err=wants_json(), **style)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns. Nothing is cut, numbers align right, and status words get a colour."""
    values = [list(row) for row in rows]
    numbers = {i for row in values for i, value in enumerate(row) if type(value) in (int, float)}
    head, *body = padded([headers, *(list(map(_cell, row)) for row in values)], numbers)
    lines = ("  ".join(map(_coloured, row)).rstrip() for row in body)
    click.echo("\n".join((click.style("  ".join(head).rstrip(), bold=True), *lines)), err=wants_json())


def sections(*parts: Section) -> None:
    for section in parts:
        if section.rows:
            table(section.headers, section.rows)
            say()
        if section.text:
            say(section.text)


def _coloured(cell: str) -> str:
    colour = COLOURS.get(cell.strip().upper())
    return cell.replace(cell.strip(), click.style(cell.strip(), fg=colour)) if colour else cell


def _cell(value: object) -> str:
    return "" if value is None else str(value).translate(_CONTROL)


@contextmanager
def progress(text: str) -> Iterator[Callable[[str], None]]:
    """A spinner on a terminal. Yields the function that changes its text."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.text import Text

    def change(new: str) -> None:
        nonlocal text
        text = new
        status.update(Text(text))

    meta = click.get_current_context().meta
    with Console(stderr=True).status(Text(text)) as status:
        meta[_SPINNER] = lambda reading: status.update(Text(reading or text))
        try:
            yield change
        finally:
            meta[_SPINNER] = None


@contextmanager
def _reads_shown(context: click.Context) -> Iterator[None]:
    """The progress of long reads, on stderr: one line that changes on a terminal, else a line at times."""

    def in_place(line: str, ended: bool) -> None:
        line = "" if ended else line.translate(_CONTROL)
        if spinner := context.meta.get(_SPINNER):
            spinner(line)
        else:
            click.echo(f"\r{line[: shutil.get_terminal_size().columns - 1]}\x1b[K", err=True, nl=False)

    def as_lines(line: str, _ended: bool) -> None:
        click.echo(line.translate(_CONTROL), err=True)

    with listening(in_place, 0) if sys.stderr.isatty() else listening(as_lines):
        yield


def fail(message: str, exit_code: int) -> NoReturn:
    message = _advice(redact(message))
    if wants_json():
        click.echo(msgspec.json.encode({"error": message}).decode())
    click.echo(f"{click.style('Error:', fg='red', bold=True)} {message}", err=True)
    sys.exit(exit_code)


def agrees(question: str) -> bool:
    try:
        return click.confirm(question, err=True)
    except click.Abort:  # nobody is there to answer
        if sys.stdin.isatty():
            raise
        click.echo(err=True)
        return False
