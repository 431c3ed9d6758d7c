"""What an audit found."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """One kind of damage in one table."""

    table: str
    """The table's id."""
    check: str
    count: int
    example: str
    problem: str
    """What was counted."""
    advice: str

    def __str__(self) -> str:
        example = f", such as ({self.example})" if self.example else ""
        return f"{self.table}: {self.problem}: {self.count:,}{example}. {self.advice}"


@dataclass(frozen=True)
class Note:
    """Something that was not checked, or that the model allows."""

    table: str
    text: str


@dataclass(frozen=True)
class Verification:
    group: str
    checked: list[str]
    """The ids of the tables that were audited."""
    findings: list[Finding]
    notes: list[Note]
    passed: bool
    """Whether there is no finding."""
