"""Environments: one set of models and contracts, loaded from other sources into other warehouses."""

import re
from dataclasses import dataclass

from msgspec.structs import replace

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.names import spelling
from hopcat_core.project.config import ProjectConfig

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_QUOTED = "'[^']*'"
_BEFORE_OPTIONS = re.compile(rf"(?:^|(?<=&& ))hopcat(?: (?:{_QUOTED}|[^\s'&-])(?:{_QUOTED}|[^\s'])*)+")
_MENTION = re.compile(r"(?<=`)hopcat [^`]+(?=`)")


@dataclass(frozen=True)
class Environment:
    name: str = ""
    """Empty for the project as the top of hopcat.yaml describes it."""
    publishes: bool = True
    """Whether its loads publish to the catalog itself. At most one environment's do."""
    variables: frozenset[str] = frozenset()
    """The names that it gives a value."""

    def __str__(self) -> str:
        return f"the environment '{self.name}'" if self.name else "the project without --env"

    def command(self, command: str) -> str:
        """A suggested command, made to run here: `hopcat update sales --env prod --confirm orders`."""
        if not self.name or " --env " in command:
            return command
        return _BEFORE_OPTIONS.sub(rf"\g<0> --env {self.name}", command)

    def advice(self, text: str) -> str:
        """A message, with each command in backticks made to run here."""
        return _MENTION.sub(lambda match: self.command(match[0]), text) if self.name else text


def names_of(config: ProjectConfig) -> list[str]:
    """All that a command can run in. Without a default, that includes the unnamed one."""
    return list(config.environments) if config.default_environment else ["", *config.environments]


def within(config: ProjectConfig, name: str) -> tuple[ProjectConfig, Environment]:
    """The settings as the environment of this name overrides them; for an empty name, as they are."""
    _check(config)
    publisher = next((known for known, own in config.environments.items() if own.publish), "")
    if not name:
        return config, Environment(publishes=not publisher)
    if (found := spelling(name, config.environments)) is None:
        message = unknown("environment", name, config.environments)
        raise ProjectError(f"{message} They are listed under `environments` in hopcat.yaml.")
    own = config.environments[found]
    connections = {spelling(key, config.connections) or key: value for key, value in own.connections.items()}
    merged = replace(
        config,
        variables=config.variables | own.variables,
        connections=config.connections | connections,
        environment=own.environment or config.environment,
    )
    return merged, Environment(found, found == publisher, frozenset(own.variables))


def _check(config: ProjectConfig) -> None:
    folded: dict[str, str] = {}
    for name in config.environments:
        if not _NAME.fullmatch(name):
            raise ProjectError(f"The environment {name!r} needs a name of letters, digits, `_` and `-`.")
        if (other := folded.setdefault(name.casefold(), name)) != name:
            raise ProjectError(f"The environments '{other}' and '{name}' differ only in case. Rename one.")
    if len(publishers := [name for name, own in config.environments.items() if own.publish]) > 1:
        raise ProjectError(
            f"The environments {' and '.join(publishers)} would rewrite each other's records in the catalog. "
            "Keep `publish: true` on one."
        )
