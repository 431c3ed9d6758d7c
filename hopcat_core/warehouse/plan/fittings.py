"""Works out a table's grants, indexes and comments: those to give it, and those to take away again.

The state says which ones each group gave it, and only those are ever taken away. Where the engine can say
what a table has, one that has gone missing is given again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from hopcat_core.base.errors import LoadError
from hopcat_core.base.layout import Layout
from hopcat_core.base.signature import signature
from hopcat_core.models import ModelSet
from hopcat_core.models.descriptions import Descriptions
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.engines.fittings import Fitted, Index
from hopcat_core.warehouse.options import UpdateOptions
from hopcat_core.warehouse.plan.steps import (
    AddIndex,
    Comment,
    Create,
    DefineView,
    DropIndex,
    Fitting,
    Grant,
    LoadRows,
    Rebuild,
    Revoke,
    TablePlan,
)


class Fitter:
    """Plans the indexes, grants and comments of one warehouse."""

    def __init__(self, engine: Engine, models: ModelSet, options: UpdateOptions) -> None:
        self.engine, self.models, self.options = engine, models, options
        self.descriptions = Descriptions(models)
        self.in_schema, self.has_role = cache(engine.fitted), cache(engine.has_role)

    def fitted(self, plan: TablePlan) -> TablePlan:
        """The plan with the steps for its fittings. They come after its rows."""
        table, layout = plan.table, plan.layout
        assert layout is not None
        if fault := next(table.unknown_columns(layout.names), None):
            raise LoadError(fault)
        if self.options.ddl == "skip":
            return plan
        work = _Work(self, plan, layout)
        steps = work.steps()
        if self.options.ddl == "fail":
            if asked := [
                step for step in steps if not (isinstance(step, AddIndex) and step.index.is_for_keys)
            ]:
                raise LoadError(f"It needs DDL, which this update may not run: {'; '.join(map(str, asked))}.")
            return plan
        work.note()
        if not (steps or work.indexes):
            return plan
        return replace(plan, steps=(*plan.steps, *steps), indexes=work.indexes)


class _Work:
    """`had` is what this group gave the table, and `wanted` what its model asks for. Their keys are stored:
    `grant:ROLE`, `index:STEM` and `comment:COLUMN`, with a signature of the text."""

    def __init__(self, fitter: Fitter, plan: TablePlan, layout: Layout) -> None:
        self.fitter, self.plan, self.layout, self.engine = fitter, plan, layout, fitter.engine
        self.table, self.group = plan.table, fitter.models.name
        self.is_new = any(isinstance(step, Create) or step == DefineView(True) for step in plan.steps)
        groups = fitter.models.project.config.groups
        given = {} if self.is_new else plan.state.fitted
        self.others = {name: own for name, own in given.items() if name != self.group and name in groups}
        self.had = {
            key: value for name in given.keys() - self.others.keys() for key, value in given[name].items()
        }
        self.wanted: dict[str, str] = {}
        self.indexes: list[Index] = []
        """All that the table is to have."""
        self.found: Fitted | None = Fitted()
        if not self.is_new:
            tables = fitter.in_schema(self.table.target.schema)
            self.found = None if tables is None else tables.get(self.table.physical, Fitted())

    def steps(self) -> list[Fitting]:
        """A plan may be made by a role that only reads, so it takes every table for the loading role's."""
        if self.found and not self.found.is_own and not self.fitter.options.dry_run:
            if self.table.grants or self.table.indexes:
                raise LoadError("Another role owns it, so hopcat cannot give it `grants` or `indexes`.")
            return []
        return [*self._grants(), *self._indexes(), *self._comments()]

    def note(self) -> None:
        self.plan.state.fitted = self.others | ({self.group: self.wanted} if self.wanted else {})

    def _dropped(self, sort: str) -> list[str]:
        """The fittings of one sort that no group wants any more."""
        kept = {key for own in (self.wanted, *self.others.values()) for key in own}
        return [key.partition(":")[2] for key in self.had if key.startswith(f"{sort}:") and key not in kept]

    def _grants(self) -> Iterator[Fitting]:
        if not self.engine.can.grants:
            return
        assert self.found is not None
        for role in self.table.grants:
            self.wanted[f"grant:{role}"] = ""
            if role in self.found.readers:
                continue
            if not self.fitter.has_role(role):
                raise LoadError(
                    f"Its `grants` name the role {role}, which '{self.engine.connection.name}' does not "
                    f"have. Create it with `CREATE ROLE {self.engine.quote(role)}`, or take it out."
                )
            yield Grant(role)
        yield from (Revoke(role) for role in self._dropped("grant") if role in self.found.readers)

    def _indexes(self) -> Iterator[Fitting]:
        """An empty table loses hopcat's indexes, and gets them after its first rows, which is faster."""
        if not self.engine.can.indexes or self.plan.is_view:
            return
        assert self.found is not None
        own = {name: Index.stem_of(name) for name in self.found.indexes}
        theirs = [columns for name, columns in self.found.indexes.items() if not own[name]]
        if self.is_new and self.table.target.primary_keys:
            theirs.append(self.table.primary_key)
        asked = [self._index(names, is_for_keys=False) for names in self.table.indexes]
        theirs += (index.names for index in asked)
        lookups = self.table.lookups if self.table.target.key_indexes else []
        for index in (self._index(names, is_for_keys=True) for names in lookups):
            if not any(columns[: len(index.names)] == index.names for columns in theirs):
                asked.append(index)
        self.indexes = list({index.stem: index for index in asked}.values())
        self.wanted |= {f"index:{index.stem}": "" for index in self.indexes}
        dropped = self._dropped("index")
        for name, stem in own.items():
            if stem in dropped:
                yield DropIndex(stem, self.found.indexes[name])
        for index in self.indexes:
            is_news = not self.plan.is_empty or (self.is_new and not index.is_for_keys)
            if is_news and index.stem not in own.values():
                yield AddIndex(index)

    def _index(self, names: Sequence[str], *, is_for_keys: bool) -> Index:
        columns = filter(None, map(self.layout.column, names))
        return self.engine.index_on(list(columns), is_for_keys=is_for_keys)

    def _comments(self) -> Iterator[Fitting]:
        """A comment that someone edited stays until the description changes."""
        descriptions, texts = self.fitter.descriptions, {}
        is_altered = not all(isinstance(step, LoadRows | Rebuild) for step in self.plan.steps)
        described = {"": descriptions.of_table(self.table)}
        for column in self.plan.wanted:
            text = descriptions.of_column(self.table, column.name)
            if (text or self.had) and (stored := self.layout.column(column.name)):
                described[stored.name] = text
        for name, text in described.items():
            if text := text.replace("\0", "").strip():
                key = f"comment:{name}"
                self.wanted[key] = signature(text)
                is_missing = name not in self.found.commented if self.found else is_altered
                if is_missing or self.had.get(key) != self.wanted[key]:
                    texts[name] = text
        texts |= {name: "" for name in self._dropped("comment") if name in described}
        if texts:
            yield Comment(tuple(texts.items()))
