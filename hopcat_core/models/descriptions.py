"""What a table or column is for, in words: as its model says, or else as what it is copied from does."""

from functools import cached_property
from typing import TYPE_CHECKING

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.layout import by_name
from hopcat_core.models.origins import Origins
from hopcat_core.models.table import Table

if TYPE_CHECKING:
    from hopcat_core.models.modelset import ModelSet


class Descriptions:
    """Each is empty where nothing says. No connection is opened."""

    def __init__(self, models: "ModelSet") -> None:
        self.models, self._origins = models, Origins(models)
        self._columns: dict[tuple[str, str], str] = {}

    @cached_property
    def _any_column_has_one(self) -> bool:
        tables = (table for model in self.models.models for table in model.visible())
        contracts = self.models.sources.values()
        return any(table.descriptions for table in tables) or any(
            contract.field_descriptions for contract in contracts
        )

    def of_table(self, table: Table) -> str:
        """A table that stores one contract's rows has that contract's."""
        if table.description or not (table.managed and (source := table.describes)):
            return table.description
        return self.models.contracts[source].description

    def of_column(self, table: Table, name: str) -> str:
        if not self._any_column_has_one:
            return ""
        if (key := (table.id, name.casefold())) not in self._columns:
            self._columns[key] = by_name(name, table.descriptions) or self._inherited(table, name)
        return self._columns[key]

    def _inherited(self, table: Table, name: str) -> str:
        """The description that a column inherits: that of its first origin that has one."""
        try:
            for owner, column in self._origins.of(table, name) if table.managed else ():
                if isinstance(owner, Table):
                    text = self.of_column(owner, column)
                else:
                    text = by_name(column, self.models.contracts[owner].field_descriptions.items()) or ""
                if text:
                    return text
        except ProjectError:  # the model check speaks of that
            pass
        return ""
