"""The model check: what would fail or mislead in a load, found without opening a connection."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, replace
from datetime import datetime
from itertools import pairwise
from types import MappingProxyType
from typing import Any, Literal

import msgspec

from hopcat_core.base import types
from hopcat_core.base.errors import ProjectError
from hopcat_core.base.layout import Column, Layout, by_name
from hopcat_core.catalog import Record
from hopcat_core.catalog.hop_types import HOP_TYPES, to_hop
from hopcat_core.models import sqltext
from hopcat_core.models.business import Pit, Scd2
from hopcat_core.models.dimensional import Calendar, Dimension, Fact, Junk, Ranges
from hopcat_core.models.layout import Layouts, TargetColumn, row_inputs
from hopcat_core.models.modelset import ModelSet
from hopcat_core.models.table import Query, Table
from hopcat_core.models.vault import Hub, Link, Reference, Satellite, Status, VaultTable, key_fields

Severity = Literal["error", "warning"]
_Findings = Iterator[tuple[Severity, str]]
MAX_NAME_BYTES = 63
_ALIGN = "Once the contract is right, so must the model be; `hopcat model align` sees to a .hdv."
_FAMILIES = {"integer": "number", "decimal": "number", "float": "number", "date": "timestamp"}


class Problem(msgspec.Struct, frozen=True):
    severity: Severity
    model: str
    table: str
    """Empty for a problem of the whole model or group."""
    message: str


def check_models(models: ModelSet, live: Mapping[str, Layout] = MappingProxyType({})) -> list[Problem]:
    """Errors first. Where `live` has a source's layout, by record key, mappings are checked against it."""
    problems = []
    for model in models.models:
        problems += [Problem("error", model.name, "", refusal) for refusal in model.refusals]
        if not model.tables:
            problems.append(Problem("warning", model.name, "", "It defines no tables."))
    try:
        tables = {table.id: table for table in models.tables}
    except ProjectError as error:
        return [*problems, Problem("error", "", "", str(error))]
    layouts = Layouts(models, lambda table, query: _described(models, table, query))
    for model in models.models:
        for table in model.tables:
            try:
                for severity, message in _check(tables.get(table.id, table), layouts, live):
                    problems.append(Problem(severity, model.name, table.name, message))
            except ProjectError as error:
                problems.append(Problem("error", model.name, table.name, str(error)))
    return sorted(dict.fromkeys(problems), key=lambda problem: problem.severity)


def _described(models: ModelSet, table: Table, query: Query) -> Layout | None:
    """The names of a query's columns, where its text states them all."""
    if query.is_whole_contract:
        return models.contracts.layout(query.sources[0][1])
    tree = sqltext.parse(query.sql, models.dialect(table, query))
    if tree and tree.selects and all(e.key in ("alias", "column") and not e.is_star for e in tree.selects):
        return Layout(tuple(Column(each.output_name, types.TEXT) for each in tree.selects))
    return None


def _check(table: Table, layouts: Layouts, live: Mapping[str, Layout]) -> _Findings:
    models = layouts.models
    if isinstance(table, Ranges):
        yield from _ranges(table)
    if not table.managed:
        return
    dialect = models.project.dialect(table.target.connection)
    for record in map(models.contracts.record, filter(None, table.sources)):
        if record.source.source_type == "PIPELINE" and not by_name(
            record.name, models.project.config.feeds.items()
        ):
            yield (
                "error",
                f"{record.name} is a Hop pipeline. Give it a file or function under `feeds` in hopcat.yaml.",
            )
    for parent in table.parents:
        if parent.target.connection.casefold() != table.target.connection.casefold():
            here, there = (models.project.connection(each.target.connection) for each in (table, parent))
            if here.address != there.address:
                yield "error", f"It is on '{here.name}', but {parent.name} is on '{there.name}'. Use one."
    found = list(_RULES[table.kind](table)) if table.kind in _RULES else []
    yield from found
    if any(severity == "error" for severity, _ in found):
        return  # its layout cannot be worked out
    columns = layouts.of(table)
    layouts.source_fields(table)
    names = [column.name for column in columns]
    for name in _repeated(names):
        yield "error", f"It has two columns named {name}. Rename one."
    for name in (table.physical, *names):
        if len(name.encode()) > MAX_NAME_BYTES:
            severity: Severity = "error" if dialect == "postgresql" else "warning"
            yield severity, f"PostgreSQL cuts the name {name} to {MAX_NAME_BYTES} bytes. Shorten it."
    for each in row_inputs(table):
        described = isinstance(each.owner, Query) and _described(models, table, each.owner)
        if described and not described.column(each.column):
            yield "error", f"Its query has no column {each.column}."
    if isinstance(table, VaultTable):
        yield from _vault(table, models)
        for column in columns:
            yield from _mapping(table, column, models, live)


def _repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(map(str.casefold, names)).items() if count > 1]


def _vault(table: VaultTable, models: ModelSet) -> _Findings:
    recipe = table.rules.recipe
    if recipe.style == "safe" and not (recipe.delimiter and recipe.null):
        yield "error", "The safe hash style needs a delimiter and a placeholder."
    for parent in table.parents:
        if isinstance(parent, VaultTable) and parent.rules.recipe != recipe:
            theirs = asdict(parent.rules.recipe)
            odd = ", ".join(key for key, value in asdict(recipe).items() if value != theirs[key])
            yield (
                "error",
                f"Its keys would not match those of {parent.name}: the hash settings differ in {odd}.",
            )
    if isinstance(table, Satellite):
        yield from _satellite_among(table, models)
    if isinstance(table, Status) and not models.contracts.record(table.sources[0]).is_snapshot:
        yield "error", f"Status tracking needs the deliveryType of {table.sources[0]} to be FULL_SNAPSHOT."
    if isinstance(table, Link | Satellite) and table.orphans == "infer":
        for hub in table.parents:
            if isinstance(hub, Hub) and not (hub.managed and hub.allow_inferred):
                yield "error", f"Its orphan policy infers keys, but {hub.name} takes no inferred rows."


def _mapping(
    table: VaultTable, column: TargetColumn, models: ModelSet, live: Mapping[str, Layout]
) -> _Findings:
    """A size that is too small only warns, since the load checks each value."""
    hop_style = table.rules.recipe.style == "hop"
    for source, name, transform in column.inputs:
        if not isinstance(source, str):
            continue
        record = models.contracts.record(source)
        field = promised = models.contracts.layout(source).column(name)
        assert promised is not None
        if record.key in live:
            field = live[record.key].column(promised.physical)
        if field is None:
            yield "error", f"{source}.{name} is in the contract, but not in the source."
            continue
        if transform == "hash" and hop_style and (what := _unhashable(record, promised)):
            yield (
                "error",
                f"The key {source}.{name} is {what}, which Hop hashes in a way hopcat cannot repeat.",
            )
        if transform != "copy" or column.role == "technical":
            continue
        # The contract rules where the source's type says less: in a file, or where lengths are not kept.
        says_more = family(field.type) == family(promised.type) and field.type != types.TEXT
        found = field.type if says_more else promised.type
        pair = f"{source}.{name} is {found}, and {column.name} is {column.type}"
        if family(found) != family(column.type):
            lossless = column.type.kind == "text"
            if hop_style or column.type != types.TEXT:
                yield (
                    "error" if hop_style and not lossless else "warning",
                    f"{pair}: the types differ in kind." + f" {_ALIGN}" * (not lossless),
                )
        elif is_narrower(column.type, found):
            yield "warning", f"{pair}. A value that does not fit fails the load. {_ALIGN}"


def is_narrower(column: types.DataType, source: types.DataType) -> bool:
    """Padding alone is no difference."""
    return types.direction(source, replace(column, fixed=source.fixed)) == "narrows"


def family(type_: types.DataType) -> str:
    """Types of one family differ in size, not in meaning."""
    return _FAMILIES.get(type_.kind, type_.kind if type_.kind not in ("uuid", "json", "other") else "text")


def _unhashable(record: Record, column: Column) -> str:
    """Why Hop's text for a key depends on masks, locale or time zone; empty if it does not."""
    field, type_ = next(each for each in record.fields if each.name == column.name), column.type
    if HOP_TYPES.index("BigNumber") in (field.hop_type, to_hop(type_)[0]):
        return f"a BigNumber ({type_})"
    if type_.kind in ("binary", "time") or type_.zoned:
        return f"a {type_}"
    has_mask = field.csv_options.format or record.source.source_type == "CSV"
    return "a timestamp with a mask" if type_.kind == "timestamp" and has_mask else ""


def _keyed(table: Hub | Reference) -> _Findings:
    if not table.key:
        yield "error", "It needs a key."
    if not table.feeds:
        yield "error", "It needs a source."
    if isinstance(table, Hub) and table.rules.recipe.style == "hop" and not table.rules.recipe.delimiter:
        parts = max((sum(map(len, feed.key)) for feed in table.feeds), default=0)
        if parts > 1:
            yield "warning", "With no key delimiter, (1, 23) and (12, 3) hash alike. Such keys stop the load."


def _link(link: Link) -> _Findings:
    if len(link.ends) < 2 and not (link.ends and link.dependents):
        yield "error", "A link needs two hubs, or one hub and a dependent key."
    if not link.feeds:
        yield "error", "It needs a source."
    for name in _repeated(end.column for end in link.ends):
        yield "error", f"Two of its hubs share the column {name}. Give each a role."


def _satellite(table: Satellite) -> _Findings:
    if not table.feed.source:
        yield "error", "It needs a source."
    if table.attributes and not any(each.tracked for each in table.attributes):
        yield "warning", "No attribute is tracked, so a change never adds a row."


def _satellite_among(table: Satellite, models: ModelSet) -> _Findings:
    bare = not (table.attributes or table.driving_key)
    if bare and not any(isinstance(each, Status) and each.satellite is table for each in models.tables):
        yield "error", "It needs an attribute, or `track_status`."
    parent, source = table.parent, table.feed.source
    if parent.managed and source.casefold() not in map(str.casefold, parent.sources):
        references = (set(each.columns) for each in models.contracts.layout(source).foreign_keys)
        if set(key_fields(table.feed)) not in references:
            yield "warning", f"{source} does not feed {parent.name}, so its keys may be missing there."


def _status(table: Status) -> _Findings:
    if table.active == table.deleted or not (table.active and table.deleted):
        yield "error", "Its active and deleted values must be two different texts."


def _one_parent(satellites: Iterable[Satellite]) -> _Findings:
    if len(parents := {each.parent.id: each.parent.name for each in satellites}) > 1:
        yield "error", f"Its satellites must share a parent, but belong to {' and '.join(parents.values())}."


def _scd2(table: Scd2) -> _Findings:
    yield from _one_parent(each.satellite for each in table.inputs)
    if len({len(each.satellite.driving_key) for each in table.inputs}) > 1:
        yield "error", "Either all of its satellites have a driving key, or none."
    for each in table.inputs:
        if not each.columns:
            yield "error", f"It takes no column from {each.satellite.name}. Map one, or leave it out."
    if table.status and table.status.satellite.parent.id != table.parent.id:
        yield "error", f"{table.status.name} does not track {table.parent.name}."
    for status in table.part_statuses:
        if status.satellite.id not in (each.satellite.id for each in table.inputs):
            yield "error", f"{status.name} tracks {status.satellite.name}, which is not among its satellites."
    if isinstance(table.open_start, datetime) and table.open_start >= table.open_end:
        yield "error", "Its open start must be before its open end."


def _pit(table: Pit) -> _Findings:
    yield from _one_parent(table.satellites)
    for satellite in table.satellites:
        if satellite.driving_key:
            yield (
                "error",
                f"{satellite.name} has a driving key, so one pointer cannot reach all of a key's rows. "
                "Take it out of the PIT, and read it as of a moment through an SCD2.",
            )
    if table.horizon_days < 0:
        yield "error", "Its horizon cannot be negative."
    if table.end and not isinstance(table.start, str) and table.start > table.end:
        yield "warning", "Its start is after its end, so it stays empty."


def _dimension(table: Dimension) -> _Findings:
    if not table.key:
        yield "error", "It needs a natural key."
    if isinstance(table.rows, Calendar) and table.rows.start > table.rows.end:
        yield "error", "Its calendar starts after it ends."
    if table.versioned and table.surrogate_source:
        yield "warning", f"Versions may share one {table.surrogate}, so a join on it needs the validity too."


def _junk(table: Junk) -> _Findings:
    if not table.fields:
        yield "error", "It needs a field."


def _ranges(table: Ranges) -> _Findings:
    if not table.bands:
        yield "error", "It needs a band."
    for band in table.bands:
        if band.lower is not None and band.upper is not None and band.lower >= band.upper:
            yield "error", f"The band {band.label} must start below its end."
    for low, high in pairwise(
        sorted(table.bands, key=lambda band: (band.lower is not None, band.lower or 0))
    ):
        if low.upper is None or high.lower is None or low.upper > high.lower:
            yield (
                "warning",
                f"The bands {low.label} and {high.label} overlap, so a value can get both labels.",
            )


def _fact(table: Fact) -> _Findings:
    stored = {(each if isinstance(each, str) else each.column).casefold() for each in table.columns}
    if not stored:
        yield "error", "It needs a dimension or a measure."
    if table.mode == "merge" and not table.grain:
        yield "error", "The mode merge needs a grain: the columns that identify a row."
    for name in table.grain:
        if name.casefold() not in stored:
            yield "error", f"Its grain names {name}, which it does not store."
    if table.fact_kind == "factless" and table.measures:
        yield "warning", "It is factless, yet has measures."
    for role in table.roles:
        dimension = role.dimension
        if isinstance(dimension, Ranges) or role.how != "lookup":
            continue
        key = dimension.key if isinstance(dimension, Dimension) else dimension.fields
        if len(role.fields) != len(key):
            yield (
                "error",
                f"{role.column} gives {len(role.fields)} fields for the {len(key)} of {dimension.name}.",
            )
        elif dimension.surrogate and role.column.casefold() in map(str.casefold, role.fields):
            yield (
                "warning",
                f"{role.column} holds the key of {dimension.name}, not the query's {role.column}.",
            )


_RULES: dict[str, Callable[[Any], _Findings]] = {
    "hub": _keyed,
    "reference": _keyed,
    "link": _link,
    "satellite": _satellite,
    "status": _status,
    "scd2": _scd2,
    "pit": _pit,
    "dimension": _dimension,
    "junk": _junk,
    "fact": _fact,
}
