"""What a delivery would take from a table."""

from dataclasses import dataclass

from hopcat_core.catalog import ContentLimits
from hopcat_core.warehouse.sql.values import Value


@dataclass(frozen=True)
class Loss:
    table: str
    lost: int
    had: int
    field: str = ""
    """The field that is emptied; none where rows are deleted."""
    file: str = ""
    """The file that does it, where each file is a delivery."""

    def exceeds(self, limits: ContentLimits) -> bool:
        share = limits.max_emptied if self.field else limits.max_deleted
        return self.lost >= limits.min_rows and self.lost > share * self.had

    def __str__(self) -> str:
        share = f"{self.lost:,} of the {self.had:,}"
        if self.field:
            words = f"empty {self.field} in {share} rows of {self.table} that had a value"
        else:
            words = f"delete {share} live rows of {self.table}"
        return f"{words} (in {self.file})" if self.file else words


@dataclass(frozen=True)
class StepBack(Loss):
    """The latest file has left its folder, so an older one stands in for it."""

    loaded: str = ""

    def exceeds(self, limits: ContentLimits) -> bool:
        return True

    def __str__(self) -> str:
        return f"take {self.table} back from {self.loaded} to the older file {self.file}"


def has_value(value: Value) -> str:
    """The condition that a value is neither NULL nor empty text."""
    return f"nullif({value.sql}, '') IS NOT NULL" if value.type.kind == "text" else f"{value.sql} IS NOT NULL"


def count_where(condition: str) -> str:
    return f"count(CASE WHEN {condition} THEN 1 END)"
