"""A junk dimension has one row for each combination of some flags."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hopcat_core.base import types
from hopcat_core.base.errors import ProjectError
from hopcat_core.models.kinds.dimension import DIMENSION_PREFIXES
from hopcat_core.models.layout import Input, Layouts, TargetColumn, moment_column
from hopcat_core.models.spec import QuerySpec, stem
from hopcat_core.models.table import (
    BuildOf,
    Findings,
    Meaning,
    Query,
    Table,
    named_once,
)
from hopcat_core.models.vault import (
    Algorithm,
    Recipe,
)

if TYPE_CHECKING:
    from hopcat_core.models.modelset import ModelSet
    from hopcat_core.models.yaml.dimensional import DimensionalReader


@dataclass(frozen=True, kw_only=True, eq=False)
class Junk(Table):
    kind, layer, rank = "junk", "dm", 1

    rows: tuple[Query, ...]
    """Its own query, or those of the facts that fill it."""
    fields: tuple[str, ...]
    surrogate: str
    surrogate_source: str = ""
    hash_column: str = ""
    """Holds the digest of the fields. It may be the surrogate key column itself."""
    algorithm: Algorithm = "md5"
    load_date: str = "load_date"

    @property
    def queries(self) -> tuple[Query, ...]:
        return self.rows

    @property
    def member_key(self) -> str:
        return self.surrogate

    @property
    def natural_key(self) -> tuple[str, ...]:
        return self.fields

    @property
    def primary_key(self) -> tuple[str, ...]:
        return (self.surrogate,) if self.surrogate else ()

    @property
    def query_fields(self) -> list[str]:
        return named_once(*self.fields, self.surrogate_source)

    @property
    def keeps_history(self) -> bool:
        return True

    def lay_out(self, layouts: Layouts) -> Iterator[TargetColumn]:
        parts = [Input(query, field, "hash") for query in self.rows for field in self.fields]
        digest = Recipe(algorithm=self.algorithm, form="string").hash_type
        if self.surrogate_source:
            yield layouts.made(
                self, self.surrogate, "hash key", (Input(query, self.surrogate_source) for query in self.rows)
            )
        elif self.surrogate != self.hash_column:
            yield layouts.made(self, self.surrogate, "hash key", parts, types.BIGINT)
        if self.hash_column:
            yield layouts.made(self, self.hash_column, "hash key", parts, digest)
        for field in self.fields:
            yield layouts.made(self, field, "key", (Input(query, field) for query in self.rows))
        yield moment_column(self.load_date)

    def faults(self, models: "ModelSet") -> Findings:
        if not self.fields:
            yield "error", "It needs a field."

    @property
    def surrogate_meaning(self) -> str:
        if self.surrogate_source:
            return f"taken from {self.surrogate_source.casefold()}"
        return self.algorithm if self.hash_column == self.surrogate else "counted"

    def meaning(self, models: "ModelSet", build_of: BuildOf) -> Meaning:
        yield "surrogate", self.surrogate_meaning


class JunkSpec(QuerySpec, kw_only=True):
    """With no query of its own, it is filled from the facts of this model that use it."""

    fields: list[str]
    surrogate: str = ""
    hash: Algorithm | None = None
    """Makes the key a digest of the fields instead of a number."""


def read_junk(reader: "DimensionalReader", name: str, spec: JunkSpec) -> Junk:
    users: dict[str, QuerySpec] = {name: spec}
    if not (spec.sql or spec.file or spec.from_ or spec.source):
        users = {fact: use for fact, use in reader.file.facts.items() if name in use.dimension_names}
    if not users:
        raise ProjectError(f"{name} needs a query, or a fact in this model that uses it.")
    surrogate = spec.surrogate or f"{stem(name, *DIMENSION_PREFIXES)}_key"
    return Junk(
        **reader.common(name, spec),
        rows=tuple(reader.query(owner, user) for owner, user in users.items()),
        fields=tuple(spec.fields),
        surrogate=surrogate,
        hash_column=surrogate if spec.hash else "",
        algorithm=spec.hash or "md5",
        load_date=reader.rules.load_date,
    )
