"""A source model: tables, how they relate, and the feeds that are derived from them."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.layout import by_name
from hopcat_core.catalog.record import RecordField
from hopcat_core.models.generate_keys import Relationship

JoinKind = Literal["LEFT", "INNER", "RIGHT", "FULL"]


class Origin(NamedTuple):
    """A column of a feed."""

    feed: str
    column: str


@dataclass(frozen=True, kw_only=True, eq=False)
class ModelFeed:
    """A table, query, JSON source or pipeline of a source model. Each becomes one contract."""

    source_type: ClassVar[str]

    name: str
    contract: str
    """Its name in the catalog."""
    description: str = ""
    fields: tuple[RecordField, ...] = ()
    """As declared, before any type mapping. A query declares none."""
    mapped: Callable[[RecordField], RecordField] = lambda field: field
    """What its data type mapping profiles and overrides make of a field."""


@dataclass(frozen=True, kw_only=True, eq=False)
class TableFeed(ModelFeed):
    source_type = "DATABASE"

    connection: str
    schema: str
    table: str


@dataclass(frozen=True)
class Join:
    feed: str
    kind: JoinKind
    on: tuple[tuple[Origin, str], ...]
    """Each column of a feed that is already joined, with the column of this one that equals it."""


@dataclass(frozen=True)
class Pick:
    """A column that a query selects."""

    name: str
    origin: Origin
    key_position: int = 0


@dataclass(frozen=True, kw_only=True, eq=False)
class QueryFeed(ModelFeed):
    source_type = "COMPOSITE"

    driving: str = ""
    joins: tuple[Join, ...] = ()
    picks: tuple[Pick, ...] = ()
    where: str = ""
    """SQL over `aliases`."""
    sql: str = ""
    """A SELECT over feeds by name, in place of all the above."""

    @property
    def aliases(self) -> dict[str, str]:
        """Hop's alias for each joined feed, by the feed's name in lower case."""
        found: dict[str, str] = {}
        for name in (self.driving, *(join.feed for join in self.joins)):
            stem = re.sub(r"^(?=\d|$)", "t", re.sub(r"[^A-Za-z0-9_]", "", name)[:12].lower())
            free = (f"{stem}{number or ''}" for number in range(len(found) + 1))
            found[name.casefold()] = next(alias for alias in free if alias not in found.values())
        return found


@dataclass(frozen=True, kw_only=True, eq=False)
class JsonFeed(ModelFeed):
    source_type = "JSON"

    document: Origin
    """The column that holds the JSON."""
    paths: dict[str, str]
    """The JSONPath of each field that is taken from the document."""
    passed: dict[str, str]
    """The parent's column for each other field."""
    strict: bool = False
    """A path that a document lacks is an error, not a null."""


@dataclass(frozen=True, kw_only=True, eq=False)
class PipelineFeed(ModelFeed):
    source_type = "PIPELINE"

    pipeline: str
    transform: str
    run_configuration: str


@dataclass(frozen=True, kw_only=True, eq=False)
class SourceModel:
    name: str
    path: Path
    feeds: tuple[ModelFeed, ...]
    relationships: tuple[Relationship, ...]
    catalog: str = ""
    namespace: str = ""

    @cached_property
    def _by_name(self) -> dict[str, list[ModelFeed]]:
        found: dict[str, list[ModelFeed]] = {}
        for feed in self.feeds:
            found.setdefault(feed.name.casefold(), []).append(feed)
        for feed in self.feeds:
            found.setdefault(feed.contract.casefold(), []).append(feed)
        return found

    def feed(self, name: str, source_type: str = "") -> ModelFeed:
        """A feed by its own name, else by the name of its contract."""
        named = [
            feed for feed in self._by_name.get(name.casefold(), ()) if source_type in ("", feed.source_type)
        ]
        if (found := by_name(name, ((feed.name, feed) for feed in named)) or next(iter(named), None)) is None:
            raise ProjectError(f"{self.path}: {unknown('feed', name, (feed.name for feed in self.feeds))}")
        return found
