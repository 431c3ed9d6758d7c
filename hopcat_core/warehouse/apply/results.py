"""What became of one table in a wave."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from hopcat_core.base.layout import Layout
from hopcat_core.models import ModelSet, Table
from hopcat_core.ops.loads import LoadedTable
from hopcat_core.warehouse.plan.steps import LoadRows, Step

Status = Literal["LOADED", "PLANNED", "HELD", "SKIPPED", "FAILED"]


@dataclass(frozen=True)
class TableDone:
    table: Table
    result: LoadedTable
    sql: list[str] = field(default_factory=list)
    layout: Layout | None = None
    held_for: str = ""
    """The source whose delivery the content gate holds, if that is why the table is held."""
    steps: Sequence[Step] = ()
    """Its plan. One that was held before it could be planned has none."""

    @classmethod
    def of(
        cls, models: ModelSet, table: Table, status: Status, message: str = "", **more: Any
    ) -> "TableDone":
        """`more` are further fields of this class, or of the result."""
        model = getattr(models.model_of(table), "name", "")
        own = {name: more.pop(name) for name in ("sql", "layout", "held_for", "steps") if name in more}
        return cls(
            table,
            LoadedTable(table.id, table.layer, model, table.kind, status, message=message, **more),
            **own,
        )

    @property
    def is_news(self) -> bool:
        """Whether it did not load, or its rows or its structure changed."""
        result = self.result
        rows = result.rows_added or result.rows_changed or result.rows_removed
        return bool(rows or not self.ok or any(not isinstance(step, LoadRows) for step in self.steps))

    @property
    def ok(self) -> bool:
        return self.result.status in ("LOADED", "PLANNED")
