"""The changes between a contract and a live layout."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from hopcat_core.base.layout import Column, ForeignKey, Layout
from hopcat_core.base.types import direction, parse_type
from hopcat_core.catalog import Contract
from hopcat_core.catalog.locations import DERIVED, TEXT_KINDS
from hopcat_core.hop.sizes import same_family, same_size
from hopcat_core.ops.harvest_run import IN_FILE, Change, FirstSeen, Seen
from hopcat_core.project.controls import Severity
from hopcat_core.sources.kinds import match_columns
from hopcat_core.sources.renames import likely_renames

_NESTED = ("list<", "map<", "struct<")


@dataclass
class Diff:
    """Compares layouts with one contract."""

    contract: Contract
    expected: Layout
    kind: str
    """The source type, which decides what a look at it can tell."""
    has_lengths: bool
    """Whether the source can report the length of a text: files and DuckDB cannot."""
    schema: str = ""
    """The schema that a foreign key's parent is in when it names none."""
    first_seen: Callable[[], FirstSeen] = dict
    newly_seen: FirstSeen = field(default_factory=dict)
    """Gains the columns that agree with the contract for the first time."""

    def changes(self, live: Layout, odd_files: Mapping[str, Layout] = {}) -> list[Change]:
        """Field changes, then key changes, then what only single files have."""
        found = list(self._all(live))
        files: dict[Layout, list[str]] = {}
        for name, layout in sorted(odd_files.items()):
            files.setdefault(layout, []).append(name)
        general = set(found)
        for layout, (name, *others) in files.items():
            where = f"{IN_FILE}{name}"
            if others:
                where += f" and {len(others)} more"
            for change in replace(self, newly_seen={})._all(layout):
                if change not in general:
                    detail = "; ".join(filter(None, (change.actual_detail, where)))
                    found.append(msgspec.structs.replace(change, actual_detail=detail, file=name))
        return found

    def _change(self, kind: str, severity: Severity, name: str | None, **more: Any) -> Change:
        return Change(self.contract.key, kind, severity, name, **more)

    def _all(self, live: Layout) -> Iterator[Change]:
        if live == self.expected and all(column.exact for column in live.columns):  # nearly always
            return
        pairs = self._matched(live)
        taken = {column.name for column in pairs.values()}
        removed = [column for column in self.expected.columns if column.name not in pairs]
        added = [column for column in live.columns if column.name not in taken]
        renames = self._renames(removed, added, pairs, live)
        for column in self.expected.columns:
            if column.name not in pairs:
                to, certain = renames.get(column.name, ("", False))
                was = f"its column {column.source_name}" if column.source_name else None
                hint = {"renamed_to": to, "rename_certain": certain, "expected_detail": was}
                yield self._change("REMOVED", "BLOCKING", column.name, expected_type=str(column.type), **hint)
            elif change := self._changed(column, pairs[column.name]):
                yield change
        yield from (
            self._change("ADDED", "WARNING", column.name, actual_type=str(column.type)) for column in added
        )
        names = {
            column.name: pairs[column.name].name if column.name in pairs else column.physical
            for column in self.expected.columns
        }
        before, after = [names[name] for name in self.expected.primary_key], list(live.primary_key)
        is_table = self.kind == "DATABASE"
        declared = not is_table or self.contract.keyless  # such keys are no claim about the source
        if before != after and (after or not declared) and (before or is_table):
            detail = " -> ".join(f"[{', '.join(key)}]" if key else "(none)" for key in (before, after))
            yield self._change("PRIMARY_KEY_CHANGED", "BLOCKING", None, actual_detail=detail)
        if is_table and (live.foreign_keys or not (declared and live.is_view)):
            keys = [
                msgspec.structs.replace(key, columns=tuple(names.get(name, name) for name in key.columns))
                for key in self.expected.foreign_keys
            ]
            yield from self._foreign_keys(keys, live.foreign_keys)

    def _matched(self, live: Layout) -> dict[str, Column]:
        """The live column of each field.

        A column with another field id is no match: it only took the name of a dropped column.
        """
        pairs = match_columns(self.expected.columns, live.columns)
        for column in self.expected.columns:
            found = pairs.get(column.name)
            if (
                found
                and found.field_id
                and self._as_first_seen(column).field_id not in (None, found.field_id)
            ):
                del pairs[column.name]
        return pairs

    def _memory_key(self, column: Column) -> tuple[str, str]:
        return self.contract.key, f"{column.physical}|{column.type}|{column.native}"

    def _as_first_seen(self, column: Column) -> Column:
        """The column, with what its contract does not say taken from when it was first seen."""
        if column.exact and column.nullable is not None:
            return column
        if (seen := self.first_seen().get(self._memory_key(column))) is None:
            return column
        if column.exact:
            return msgspec.structs.replace(column, nullable=seen.nullable)
        type_ = parse_type(seen.type)
        return Column(column.name, type_, seen.nullable, field_id=seen.field_id)

    def _same_type(self, column: Column, live: Column) -> bool:
        if column.type == live.type or self.kind in TEXT_KINDS:  # there the contract's types rule
            return True
        if column.type.kind == "json" and live.type.name.startswith(_NESTED):  # it arrives as JSON text
            return True
        unsaid = not self.has_lengths and live.type.size is None and live.type.kind in ("text", "binary")
        if column.exact or (self.kind == "DATABASE" and not live.exact):
            return unsaid and column.type.kind == live.type.kind and self.kind not in DERIVED
        described = self.contract.hop_spelling(column.name)
        return same_family(described, column.type, live.type) and (
            unsaid or self.kind in ("PARQUET", "ICEBERG") or same_size(described, column.type, live)
        )

    def _changed(self, column: Column, live: Column) -> Change | None:
        live_says_more = live.exact and (
            not column.exact or (column.nullable is None and live.nullable is not None)
        )
        live_says_more &= self.kind not in TEXT_KINDS
        known = self._as_first_seen(column) if live_says_more else column
        details = []
        if not self._same_type(column, live):
            details = self._type_details(column, live)
        elif known is not column and not column.exact and known.type != live.type:
            details = self._type_details(known, live)
        elif known is column and live_says_more:
            self.newly_seen[self._memory_key(column)] = Seen(str(live.type), live.nullable, live.field_id)
        old = known.type if details else live.type
        way = direction(old, live.type)
        if {known.nullable, live.nullable} == {True, False}:
            before, after = ("NULL" if state.nullable else "NOT NULL" for state in (known, live))
            details.append(f"expected {before} → actual {after}")
            if way == "same":
                way = "widens" if live.nullable else "narrows"
        if not details:
            return None
        return self._change(
            "CHANGED", "WARNING", column.name, actual_detail="; ".join(details),
            direction="" if way == "same" else way, expected_type=str(old), actual_type=str(live.type),
        )  # fmt: skip

    def _type_details(self, column: Column, live: Column) -> list[str]:
        """How a type changed, in Hop's words. The ids of acknowledgements depend on this wording."""
        old, new = column.type, live.type
        sizes: tuple[int | None, int] = (old.size, old.scale)
        if not column.exact:
            described = self.contract.hop_spelling(column.name)
            sizes = described.length, described.precision or 0
        resized = replace(old, size=new.size, scale=new.scale) == new
        by_size = old.kind in ("text", "decimal") or (old.kind == "integer" and not column.exact)
        if resized and by_size and sizes[0] and new.size:
            actual = (new.whole_digits if new.kind == "integer" else new.size, new.scale)
            pairs = zip(("length", "precision"), sizes, actual, strict=True)
            return [f"expected {what} {was} → actual {what} {now}" for what, was, now in pairs if was != now]
        names = (column.native or str(old), live.native or str(new))
        alike = names[0].casefold() == names[1].casefold()
        return ["type expected {} → actual {}".format(*((old, new) if alike else names))]

    def _renames(
        self, removed: list[Column], added: list[Column], pairs: dict[str, Column], live: Layout
    ) -> dict[str, tuple[str, bool]]:
        """For removed fields, the new name and whether it is certain."""
        if not (removed and added):
            return {}
        if ids := {column.field_id: column.name for column in added if column.field_id is not None}:
            known = {column.name: self._as_first_seen(column).field_id for column in removed}
            if None not in known.values():
                return {name: (ids[field_id], True) for name, field_id in known.items() if field_id in ids}
        kept = {name: column.name for name, column in pairs.items()}
        likely = likely_renames(self.expected.columns, live.columns, kept, self._same_type)
        return {name: (column, False) for name, column in likely.items()}

    def _foreign_keys(self, expected: list[ForeignKey], live: Sequence[ForeignKey]) -> Iterator[Change]:
        """Pair expected keys with live ones, from the closest match to the loosest, and report the
        differences."""
        stamped = {name for key in expected for name in _folded(key.columns)}
        hop_wrote = not any(column.exact for column in self.expected.columns)
        free, lost = list(live), list(expected)
        tests: list[tuple[Callable[[ForeignKey, ForeignKey], bool], Severity | None]] = [
            (
                lambda old, new: self._same_key(old, new) and (old.name.casefold() == new.name.casefold()),
                None,
            ),
            (lambda old, new: self._same_key(old, new) and not (old.name and new.name), None),
            (self._same_key, "WARNING"),
            (lambda old, new: _folded(old.columns) == _folded(new.columns), "BLOCKING"),
            # Hop stamps one key on a column, so of two keys that share one it keeps only a part.
            (lambda old, new: hop_wrote and old.name == new.name and _part_of(old, new, stamped), None),
        ]
        for matches, severity in tests:
            for key in list(lost):
                if found := next((candidate for candidate in free if matches(key, candidate)), None):
                    free.remove(found)
                    lost.remove(key)
                    if severity:
                        details = {"expected_detail": spelled(key), "actual_detail": spelled(found)}
                        yield self._change("FOREIGN_KEY_CHANGED", severity, key.columns[0], **details)
        for key in lost:
            yield self._change(
                "FOREIGN_KEY_REMOVED", "BLOCKING", key.columns[0], expected_detail=spelled(key)
            )
        for key in free:
            inventory = not expected or (hop_wrote and stamped.issuperset(_folded(key.columns)))
            level: Severity = "INFO" if inventory else "WARNING"
            yield self._change("FOREIGN_KEY_ADDED", level, key.columns[0], actual_detail=spelled(key))

    def _same_key(self, expected: ForeignKey, live: ForeignKey) -> bool:
        schemas = _folded([key.parent_schema or self.schema for key in (expected, live)])
        first, second = (
            _folded((*key.columns, key.parent_table, *key.parent_columns)) for key in (expected, live)
        )
        return first == second and (schemas[0] == schemas[1] or "" in schemas)


def _folded(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(name.strip().casefold() for name in names)


def _part_of(part: ForeignKey, whole: ForeignKey, stamped: set[str]) -> bool:
    same_parent = part.parent_table.casefold() == whole.parent_table.casefold()
    return same_parent and set(_folded(part.columns)) < set(_folded(whole.columns)) <= stamped


def spelled(key: ForeignKey) -> str:
    return (
        f"{key.name} ({','.join(key.columns)} → {key.parent_table}({','.join(key.parent_columns)}))".strip()
    )


def describe(column: Column) -> str:
    """All that a layout says of a column but its name."""
    parts = {
        str(column.type): True,
        "(from Hop's sizes)": not column.exact,
        "NOT NULL": column.nullable is False,
        f"key {column.key_position}": column.key_position,
        f"id {column.field_id}": column.field_id is not None,
        f"from {column.source_name}": column.source_name,
    }
    return " ".join(text for text, wanted in parts.items() if wanted)
