"""What an engine can do, and how it spells names, values, types and functions.

The defaults here are the standard spelling.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from typing import ClassVar

from hopcat_core.base import sql as standard
from hopcat_core.base import types
from hopcat_core.base.types import DataType
from hopcat_core.models.vault import Algorithm

_INTEGERS = (types.SMALLINT, types.INTEGER, types.BIGINT)


@dataclass(frozen=True, kw_only=True)
class Abilities:
    """Where engines differ in what they can do. Loads ask this, and never for an engine's name."""

    workers: int = 1
    """How many tables it gains from loading side by side."""
    views: bool = True
    """Without them, a model's view is stored as a table."""
    constraints: bool = False
    """Whether its tables get the primary and foreign keys that a model asks for."""
    indexes: bool = False
    grants: bool = False
    stages_unwritten: bool = True
    """Whether `stage` and `ingest` work in a session that was not opened to write."""
    converts_on_request: bool = False
    """Whether a column changes kind only if the ALTER says how."""
    max_digits: int | None = 38
    """Of a decimal; None for no limit."""
    reserved_columns: frozenset[str] = frozenset()
    """Names that no column can have."""


class Dialect(ABC):
    can: ClassVar[Abilities] = Abilities()

    # Names and values

    true: ClassVar[str] = "TRUE"
    false: ClassVar[str] = "FALSE"

    def quote(self, *parts: str | None) -> str:
        """A dotted, quoted name. Empty parts are left out."""
        return standard.quote(*parts)

    def quote_all(self, names: Iterable[str], alias: str = "") -> str:
        return ", ".join(self.quote(alias, name) for name in names)

    def literal(self, value: str | int | float | Decimal | date | None) -> str:
        if isinstance(value, bool):
            return self.true if value else self.false
        return standard.literal(value)

    def concat(self, *texts: str) -> str:
        """The texts, or the bytes, one after another. It is NULL if any of them is."""
        return f"({' || '.join(texts)})"

    def concat_with(self, separator: str, texts: Iterable[str]) -> str:
        """As `concat`, with the SQL `separator` between each two."""
        return self.concat(*[part for text in texts for part in (separator, text)][1:])

    # Types

    def storable(self, type_: DataType, *, native: bool = False) -> DataType:
        """The type of the column that stores such values. `native` keeps types that hopcat does not know."""
        most = self.can.max_digits
        match type_.kind:
            case "integer" if type_ not in _INTEGERS:
                return next(
                    (wider for wider in _INTEGERS if types.holds(wider, type_)), DataType("decimal", 20)
                )
            case "decimal" if most and type_.size is None:
                return DataType("decimal", most, 20)
            case "decimal" if most and type_.size and type_.size > most:
                return DataType("decimal", most, min(type_.scale, 20))
            case "decimal" if type_.size and not 0 <= type_.scale <= type_.size:
                return self.storable(types.DECIMAL)
            case "time" | "timestamp":
                return types.TEXT if type_.kind == "time" and type_.zoned else replace(type_, size=6)
            case "binary":
                return types.BLOB
            case "json" | "other" if not native or type_.name.strip('"').lower() in ("null", "unknown"):
                return types.TEXT
            case "text" if not 0 < (type_.size or 0) <= 10_000_000:
                return types.TEXT
        return replace(type_, unsigned=False, fixed=False) if type_.unsigned or type_.fixed else type_

    def sql_type(self, type_: DataType) -> str:
        if type_.kind == "float":
            return "REAL" if type_.size == 32 else "DOUBLE PRECISION"
        return type_.name or ("VARCHAR" if type_ == types.TEXT else str(type_).upper())

    def hash_type(self, type_: DataType) -> str:
        """The definition of a column of hash keys."""
        return self.sql_type(type_)

    def cast(self, sql: str, type_: DataType) -> str:
        return f"CAST({sql} AS {self.sql_type(type_)})"

    # Functions. Each takes and returns SQL.

    def match(self, a: str, b: str, type_: DataType) -> str:
        """Equality in which NULL matches NULL, and which a join can hash on."""
        return f"{a} IS NOT DISTINCT FROM {b}"

    def bytewise(self, text: str) -> str:
        """Text that sorts by its bytes, whatever the database's locale."""
        return text

    def sortable(self, value: str, type_: DataType) -> str:
        return self.bytewise(value) if type_.kind == "text" else value

    @abstractmethod
    def let(self, value: str, body: Callable[[str], str]) -> str:
        """`body` of a value that is computed once."""

    @abstractmethod
    def digest(self, algorithm: Algorithm, value: str, *, binary: bool = False) -> str:
        """The lower-case hexadecimal digest of text as UTF-8, or of bytes."""

    @abstractmethod
    def row_hash(self, columns: Sequence[tuple[str, DataType]]) -> str:
        """A cheap 64-bit hash of a row's values, NULLs included, whose `sum` cannot overflow.

        It is not linear in the values, so the sum also changes when two rows exchange one. It may differ
        between versions of the engine.
        """

    @abstractmethod
    def case(self, text: str, upper: bool) -> str:
        """Unicode's full case mapping, under no locale: `ß` becomes `SS`."""

    @abstractmethod
    def trim(self, text: str) -> str:
        """SQL for the text without the characters up to U+0020 at either end."""

    @abstractmethod
    def hex(self, value: str, *, binary: bool) -> str:
        """Bytes, or text as UTF-8, in lower-case hexadecimal."""

    @abstractmethod
    def unhex(self, text: str) -> str: ...

    @abstractmethod
    def hex_byte(self, pair: str) -> str:
        """The number that two hexadecimal digits spell."""

    def float_text(self, number: str) -> str:
        """The shortest digits that read back as this float, plain or with an exponent."""
        return f"CAST({number} AS VARCHAR)"

    @abstractmethod
    def timestamp_text(self, moment: str) -> str:
        """`2024-01-31 23:59:59.000000`"""

    def at_zone(self, moment: str, zone: str) -> str:
        """The wall-clock time of a zoned timestamp."""
        return f"({moment} AT TIME ZONE {self.literal(zone)})"

    def plus(self, moment: str, amount: str, unit: str) -> str:
        """`unit` is microsecond, day or month."""
        return f"({moment} + ({amount}) * INTERVAL '1 {unit}')"

    def day_count(self, later: str, earlier: str) -> str:
        return f"(CAST({later} AS DATE) - CAST({earlier} AS DATE))"

    def date_part(self, part: str, day: str) -> str:
        """`part` is year, quarter, month, day, doy, week (ISO), isoyear or isodow."""
        return f"CAST(EXTRACT({part} FROM {day}) AS INTEGER)"

    def numbers(self, count: int) -> str:
        """A relation whose column `n` runs from 0 to `count` - 1."""
        return f"generate_series(0, {count - 1}) AS numbers (n)"

    def joined(self, text: str) -> str:
        """The aggregate of the distinct values, sorted and joined by comma and space."""
        text = self.bytewise(self.cast(text, types.TEXT))
        return f"string_agg(DISTINCT {text}, ', ' ORDER BY {text})"

    @abstractmethod
    def json_object(self, pairs: Sequence[tuple[str, str]]) -> str:
        """Named values as JSON text."""

    @abstractmethod
    def json_member(self, text: str, name: str) -> str:
        """A named text of what `json_object` gave; NULL if it has none."""
