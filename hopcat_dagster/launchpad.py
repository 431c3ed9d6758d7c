"""The run config of each job, and each of the status's fixes as a launchpad that is filled in."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal

import dagster as dg
from pydantic import Field

from hopcat_core.base import markdown
from hopcat_core.status import Fix
from hopcat_dagster.graph import OP_NAME, slug
from hopcat_dagster.links import config_lines, launchpad_page, link

_SETTINGS = {
    "omit --rename": "leave out renames",
    "`--ddl convert`": "ddl: convert",
    "`--ddl apply`": "ddl: apply",
    "`--full-read`": "full_read: true",
    "--allow-load-date": "allow_load_date: true",
}
_CONFIG = {
    "--adopt": "adopt",
    "--confirm": "confirm",
    "--discard": "discard",
    "--ddl": "ddl",
    "--load-date": "load_date",
}
_UPDATE = re.compile(r"`(hopcat update [^`]*--(?:adopt|confirm|discard|ddl) [^`]+)`")


class WaveConfig(dg.Config):
    load_date: str = Field("", description="Such as 2024-01-31 or 2024-01-31 23:00. By default now.")
    allow_load_date: bool = Field(False, description="Take a date in the future, or before the last load's.")
    confirm: list[str] = Field([], description="Sources whose held delivery is right, and may load.")
    discard: list[str] = Field([], description="Sources whose oldest waiting delivery is given up.")
    full_read: bool = Field(False, description="Read every row of every source, not only what changed.")
    adopt: list[str] = Field([], description="Tables whose stored rows agree with their changed model.")
    ddl: Literal["apply", "fail", "skip", "convert"] = Field(
        "apply", description="What to do when a table needs DDL. `convert` also changes the kind of columns."
    )
    source_group: str = Field("", description="Harvest and load only the sources with this group tag.")
    connection: str = Field("", description="Harvest only the tables on this connection.")
    baseline: str = Field("", description="A catalog version to compare the sources with.")


class AcceptConfig(dg.Config):
    sources: list[str] = Field(
        [],
        description="The contracts to change. By default all that drifted, if none of it needs a decision.",
    )
    fields: bool = Field(True, description="Off to accept foreign keys only.")
    renames: dict[str, str] = Field({}, description="The new column of each `field` or `source.field`.")
    drops: list[str] = Field(
        [], description="Each `field` or `source.field` that is gone, and was not renamed."
    )
    align_models: bool = Field(False, description="Give the columns of Hop's vault models the new types too.")
    filtered_rows: dict[str, str] = Field(
        {}, description="For a contract, the id of a row policy to accept. Nothing else is accepted with it."
    )
    harvest_run_id: str = Field("", description="By default the latest look at the sources.")


class AcknowledgeConfig(dg.Config):
    findings: list[str] = Field(description="Each as `source.field`, or by its issue id.")
    comment: str = Field(description="Why they are acceptable. It is kept in the contract.")
    source: str = Field("", description="The source whose findings are meant, if several have them.")
    baseline: str = Field("", description="The catalog version that they differ from, if any.")


@dataclass(frozen=True)
class Launch:
    """One run of a group's job."""

    title: str
    group: str
    job: Literal["wave", "harvest", "accept_drift", "acknowledge"]
    config: Mapping[str, object] = field(default_factory=dict)

    def link(self, slugs: Mapping[str, str]) -> markdown.Markup:
        op = OP_NAME if self.job in ("wave", "harvest") else self.job
        return link(self.title, launchpad_page(self._job_name(slugs), op, self.config))

    def sentence(self, slugs: Mapping[str, str]) -> str:
        """The launch in words, for a log, which has no links."""
        config = f" with {', '.join(config_lines(self.config))}" if self.config else ""
        return f"launch {self._job_name(slugs)}{config}"

    def _job_name(self, slugs: Mapping[str, str]) -> str:
        """The status may know a group that is newer than the definitions."""
        return f"{slugs.get(self.group) or slug(self.group)}_{self.job}"


@dataclass(frozen=True)
class Way:
    """One way out: what to make sure of, then the runs to launch in turn."""

    advice: str
    launches: list[Launch]
    command: str
    """The same in a terminal."""


def ways_out(fixes: Iterable[Fix]) -> list[Way]:
    """A way out for each distinct command. The findings of one rename share a command."""
    distinct: dict[str, Fix] = {}
    for fix in fixes:
        distinct.setdefault(fix.command, fix)
    return [
        Way(in_launchpad_terms(fix.advice), list(_launches(fix)), fix.command) for fix in distinct.values()
    ]


def in_launchpad_terms(text: str) -> str:
    for option, setting in _SETTINGS.items():
        text = text.replace(option, setting)
    return text


def _launches(fix: Fix) -> Iterator[Launch]:
    words = shlex.split(fix.command)
    match fix.action:
        case "accept" | "rename" | "convert":
            config: dict[str, object] = {"sources": [fix.source]}
            if fix.renames:
                config["renames"] = fix.renames
            if "--fields" not in words:
                config["fields"] = False
            if ("model", "align") in pairwise(words):
                config["align_models"] = True
            title = f"Accept the {'rename' if fix.renames else 'change'} in {fix.source}"
            yield Launch(title, fix.group, "accept_drift", config)
            if fix.action == "convert":
                yield _update(fix.group, ("--ddl", "convert"))
        case "acknowledge":
            config = {"source": fix.source, "findings": [fix.issue_id], "comment": ""}
            if fix.baseline:
                config["baseline"] = fix.baseline
            subject = ".".join(filter(None, (fix.source, *fix.issue_id.split("|")[1:2])))
            yield Launch(f"Acknowledge {subject}", fix.group, "acknowledge", config)
        case "edit":
            config = {"filtered_rows": {fix.source: words[words.index("--filtered-rows") + 1]}}
            yield Launch(f"Accept the row policy of {fix.source}", fix.group, "accept_drift", config)
        case "confirm":
            yield _update(fix.group, ("--confirm", fix.source))
        case "harvest":
            yield Launch("Harvest again", fix.group, "harvest")
        case "measure" | "load":
            yield Launch("Run the wave", fix.group, "wave")


def _update(group: str, *options: tuple[str, str]) -> Launch:
    """The wave with options of `hopcat update`. The first gives it its title."""
    config: dict[str, Any] = {}
    for option, value in options:
        key = _CONFIG[option]
        config[key] = [*config.get(key, ()), value] if key in ("adopt", "confirm", "discard") else value
    option, value = options[0]
    titles = {
        "--ddl": "Convert the stored columns",
        "--adopt": f"Adopt the stored rows of {value}",
        "--confirm": f"Confirm the delivery of {value}",
        "--discard": f"Discard the oldest waiting delivery of {value}",
    }
    return Launch(titles[option], group, "wave", config)


def ways_named_in(errors: Iterable[str], group: str) -> list[Way]:
    """The ways out that errors give as commands, such as `hopcat update --adopt sat_customer`."""
    ways = []
    for command in dict.fromkeys(_UPDATE.findall("\n".join(errors))):
        with suppress(ValueError):  # an error may quote data that only looks like a command
            options = [pair for pair in pairwise(shlex.split(command)) if pair[0] in _CONFIG]
            if options and options[0][0] != "--load-date":
                ways.append(Way("If that is right:", [_update(group, *options)], command))
    return ways


def as_markdown(ways: Iterable[Way], slugs: Mapping[str, str]) -> str:
    """A list with a link to each launchpad."""
    items = (
        f"- {markdown.escape(way.advice)} {', then '.join(launch.link(slugs) for launch in way.launches)}"
        for way in ways
    )
    return "\n".join(dict.fromkeys(items))
