"""What one update may be asked to do, and its load date."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from hopcat_core.models import Layer, ModelSet, Target


@dataclass(frozen=True, kw_only=True)
class UpdateOptions:
    load_date: datetime | None = None
    """By default the moment at which the warehouse is locked. Without a zone, it is stored as given."""
    allow_load_date: bool = False
    """Take a load date that is in the future, or before the last load's."""
    layers: tuple[Layer, ...] = ()
    models: tuple[str, ...] = ()
    """Names or paths."""
    tables: tuple[str, ...] = ()
    source_group: str = ""
    """Load the vault only from sources with this group tag."""
    adopt: tuple[str, ...] = ()
    """Tables whose stored rows are taken to agree with their changed model."""
    confirm: tuple[str, ...] = ()
    """Sources whose delivery is let through, however much it deletes or empties."""
    discard: tuple[str, ...] = ()
    """Sources whose oldest waiting delivery is given up."""
    full_read: bool = False
    """Read every row of every source, and compare every table in full."""
    dry_run: bool = False
    """Only plan: write nothing, and need only read access."""
    preview: tuple[Literal["sql", "rows"], ...] = ("sql",)
    """What a dry run adds to its plan: the statements, or the rows that vault tables would gain or lose."""
    ddl: Literal["apply", "fail", "skip", "convert"] = "apply"
    """What to do about a table that is missing, or lacks or has too narrow a column. `convert` applies that
    DDL, and also changes the columns whose kind differs from their model's."""
    load: bool = True
    """Off to run only the DDL."""
    ghost_rows: bool = True
    publish: bool = True
    publish_to: str = ""
    """A catalog other than the group's."""
    strict: bool = False
    """Warnings of the model check stop the update too."""
    execution_id: str = ""
    """The orchestrator's id for this run."""


def update_command(models: ModelSet, *options: str, given: UpdateOptions | None = None) -> str:
    """For a message, in backticks. It names the group where the project has several.

    `given` are the options of the run that it is to repeat.
    """
    group = [models.name] if len(models.project.config.groups) > 1 else []
    words = ["hopcat", "update", *group, *options, *(_repeated(given) if given else ())]
    return models.project.environment.advice(f"`{shlex.join(words)}`")


def _repeated(options: UpdateOptions) -> Iterator[str]:
    """The options that say what is loaded, under which date, and what has been agreed to so far."""
    values = {
        "--confirm": options.confirm,
        "--adopt": options.adopt,
        "--ddl": ["convert"] if options.ddl == "convert" else [],
        "--layer": options.layers,
        "--model": options.models,
        "--table": () if options.execution_id else options.tables,  # an orchestrator names every table
        "--source-group": [options.source_group] if options.source_group else [],
        "--load-date": [options.load_date.isoformat()] if options.load_date else [],
    }
    for flag, own in values.items():
        for value in own:
            yield from (flag, value)


def adopted_tables(models: ModelSet, options: UpdateOptions) -> set[str]:
    """The ids of the tables that `adopt` names."""
    return {models.table(name).id for name in options.adopt}


def confirmed_sources(models: ModelSet, options: UpdateOptions) -> set[str]:
    """The record keys of the contracts that `confirm` names."""
    return {models.contracts[name].key for name in options.confirm}


@dataclass(frozen=True)
class Clock:
    moment: datetime

    @classmethod
    def start(cls, load_date: datetime | None) -> "Clock":
        """Whole milliseconds, which leaves the microseconds for ordered changes within a load."""
        now = datetime.now(UTC)
        return cls(load_date or now.replace(microsecond=now.microsecond // 1000 * 1000))

    def of(self, target: Target) -> datetime:
        if self.moment.tzinfo is None:
            return self.moment
        return self.moment.astimezone(None if target.local_time else UTC).replace(tzinfo=None)

    @staticmethod
    def zone(target: Target) -> str:
        if not target.local_time:
            return "UTC"
        from tzlocal import get_localzone_name

        return get_localzone_name() or "UTC"


def in_utc(moment: datetime) -> datetime:
    """A moment in UTC without its zone, so that any two can be compared."""
    return Clock(moment).of(Target())
