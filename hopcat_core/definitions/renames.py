"""A field that goes while a column comes may only have been renamed. Someone has to say which it is.

Taken for a removal and an addition, a rename gives every row a new version, with the old column NULL.
"""

import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.layout import Column, Layout
from hopcat_core.catalog import Contract
from hopcat_core.catalog.locations import TEXT_KINDS
from hopcat_core.sources.renames import could_become, likely_renames, named_alike


@dataclass(frozen=True)
class Answers:
    """What became of lost fields. Each is named `field` or `source.field`."""

    renames: Mapping[str, str] = field(default_factory=dict)
    """The new source column of each renamed field."""
    drops: Collection[str] = ()

    def renames_by_source(self, sources: Mapping[str, tuple[Contract, Layout]]) -> dict[str, dict[str, str]]:
        """`sources` are contracts with their live layouts, by record key.

        A bare field name means every source that lost the field and has the new column.
        """
        layouts = {key: contract.layout for key, (contract, _) in sources.items() if self.renames}
        found: dict[str, dict[str, str]] = {}
        for old, new in self.renames.items():
            fields: dict[str, Column] = {}
            for key, layout in layouts.items():
                contract, live = sources[key]
                if (own := _named(contract, layout, old)) and live.column(new):
                    fields[key] = own
            if len(fields) > 1:
                fields = {key: own for key, own in fields.items() if not sources[key][1].column(own.physical)}
            if not fields:
                raise ProjectError(
                    f"No source has lost a field {old} and has a column {new}. "
                    "`hopcat harvest` shows what changed."
                )
            for key, own in fields.items():
                if new in found.setdefault(key, {}).values():
                    raise ProjectError(f"Two fields of {sources[key][0].name} cannot both become {new}.")
                found[key][own.name] = new
        return found

    def question(
        self, before: Contract, after: Contract, command: Sequence[str], among: Collection[str] | None = None
    ) -> str:
        """What must be answered before `after` replaces the contract; empty if nothing.

        `command` takes the answers as options; without one, they are for the command that was run.
        Only the fields `among` are asked about, by default all.
        """
        if not may_hide_rename(before, after):
            return ""
        old, new = before.layout, after.layout
        dropped = {own.name for name in self.drops if (own := _named(before, old, name))}
        kept = {name: name for name in set(old.names) & set(new.names)}
        gained = [column for column in new.columns if column.name not in kept]
        is_untyped = before.kind in (*TEXT_KINDS, "FUNCTION")  # a new column's type says little there

        def fits(own: Column, column: Column) -> bool:
            if own.field_id is not None and column.field_id is not None:  # a rename keeps the id
                return False
            return is_untyped or not own.exact or could_become(own, column) or named_alike(own, column)

        lost = [
            own
            for own in old.columns
            if own.name not in kept and own.name not in dropped and (among is None or own.name in among)
            if any(fits(own, column) for column in gained)
        ]
        if not lost:
            return ""
        likely = likely_renames(old.columns, new.columns, kept, fits)
        physical = {column.name: column.physical for column in gained}
        renames = {own.name: physical[likely[own.name]] for own in lost if own.name in likely}
        return self._worded(before.name, lost, list(physical.values()), renames, command)

    def _worded(
        self,
        source: str,
        lost: list[Column],
        gained: list[str],
        likely: dict[str, str],
        command: Sequence[str],
    ) -> str:
        def offer(renames: Mapping[str, str]) -> str:
            drops = (own.name for own in lost if own.name not in renames)
            options = [
                *(
                    word
                    for pair in {**self.renames, **renames}.items()
                    for word in ("--rename", "=".join(pair))
                ),
                *(word for name in (*self.drops, *drops) for word in ("--drop", name)),
            ]
            return f"`{shlex.join((*command, *options))}`" if command else f"add `{shlex.join(options)}`"

        names = ", ".join(own.physical for own in lost)
        if likely:
            moves = " and ".join(
                f"{own.physical} is now {likely[own.name]}" for own in lost if own.name in likely
            )
            renamed = f"If {moves}: {offer(likely)}."
        else:
            renamed = f"For a column that only has a new name: {offer({lost[0].name: 'COLUMN'})}."
        return (
            f"{source} has lost {names} and gained {', '.join(gained)}, so it is left as it was. "
            f"{renamed} If nothing was renamed: {offer({})}."
        )


def may_hide_rename(before: Contract, after: Contract) -> bool:
    """Whether the contract both loses and gains a field."""
    old, new = (set(contract.layout.names) for contract in (before, after))
    return bool(old - new and new - old)


def _named(contract: Contract, layout: Layout, name: str) -> Column | None:
    return layout.column(name) or layout.column(name.removeprefix(f"{contract.name}."))


NO_ANSWERS = Answers()
