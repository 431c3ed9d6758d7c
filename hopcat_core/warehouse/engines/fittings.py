"""An engine's indexes, grants and comments. `Abilities` says whether it has the first two."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hopcat_core.base.layout import Column
from hopcat_core.base.signature import signature
from hopcat_core.warehouse.engines.dialect import Dialect


@dataclass
class Fitted:
    """What a table has besides its columns and rows."""

    indexes: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The columns of each, by its name."""
    readers: set[str] = field(default_factory=set)
    commented: set[str] = field(default_factory=set)
    """The columns that have a comment, and an empty name if the table has."""
    is_own: bool = True
    """Whether this session's role may change those."""


class Index(NamedTuple):
    names: tuple[str, ...]
    definition: str
    """What follows the table's name in its CREATE INDEX."""
    is_for_keys: bool = False

    @property
    def stem(self) -> str:
        """How its name starts. The rest is random, since a table that was renamed keeps its indexes."""
        return f"hopcat_index_{signature(self.definition)}"

    @staticmethod
    def stem_of(name: str) -> str:
        """The name of an index up to its last underscore. Empty for an index that is not hopcat's."""
        return name.rpartition("_")[0] if name.startswith("hopcat_index_") else ""


class Fittings(Dialect):
    @abstractmethod
    def execute(self, sql: str) -> int: ...

    def fitted(self, schema: str) -> dict[str, Fitted] | None:
        """What a schema's tables have, by bare name. None from an engine that has only comments."""
        return None

    def index_on(self, columns: Sequence[Column], *, is_for_keys: bool) -> Index:
        """One that `is_for_keys` only has to find equal values, and so may be cheaper to build."""
        raise NotImplementedError

    def index(self, table: str, index: Index) -> None:
        raise NotImplementedError

    def drop_indexes(self, table: str, stems: Sequence[str]) -> None:
        """Drop the table's indexes that have one of these stems."""
        raise NotImplementedError

    def has_role(self, role: str) -> bool:
        raise NotImplementedError

    def admit(self, schema: str, role: str) -> None:
        """Let a role reach the tables of a schema that it is granted. Not for a worker's session."""

    def grant(self, table: str, role: str) -> None:
        self.execute(f"GRANT SELECT ON {table} TO {self.quote(role)}")

    def revoke(self, table: str, role: str) -> None:
        self.execute(f"REVOKE SELECT ON {table} FROM {self.quote(role)}")

    def comment(self, table: str, texts: Mapping[str, str], *, is_view: bool = False) -> None:
        """`texts` are by column, and the table's own has no name. An empty one takes the comment away."""
        whole = f"VIEW {table}" if is_view else f"TABLE {table}"
        for column, text in texts.items():
            what = f"COLUMN {table}.{self.quote(column)}" if column else whole
            self.execute(f"COMMENT ON {what} IS {self.literal(text or None)}")
