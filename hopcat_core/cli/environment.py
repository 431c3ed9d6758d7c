"""`--env`, before or after a command's name.

It sets HOPCAT_ENV while the command runs, so that Dagster's runs and subprocesses open the same environment.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import click

from hopcat_core.base.environment import ENVIRONMENT_VARIABLE


def environment_option() -> click.Option:
    return click.Option(
        ["--env"],
        metavar="NAME",
        expose_value=False,
        callback=_choose,
        help=f"An environment of hopcat.yaml. By default that of {ENVIRONMENT_VARIABLE}.",
    )


def _choose(context: click.Context, _: click.Parameter, name: str | None) -> None:
    if name == "":  # as from an unset shell variable, which must not fall back on another warehouse
        raise click.BadParameter("it needs a name.")
    if name:
        context.find_root().with_resource(_chosen(name))


@contextmanager
def _chosen(name: str) -> Iterator[None]:
    before = os.environ.get(ENVIRONMENT_VARIABLE)
    os.environ[ENVIRONMENT_VARIABLE] = name
    try:
        yield
    finally:
        del os.environ[ENVIRONMENT_VARIABLE]
        if before is not None:
            os.environ[ENVIRONMENT_VARIABLE] = before
