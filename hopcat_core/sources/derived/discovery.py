"""A feed's effective layout: what its real tables give now, after its type mappings."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from msgspec import structs

from hopcat_core.base.errors import ProjectError, SourceError, SourceGone
from hopcat_core.base.layout import Column, Layout
from hopcat_core.catalog import Record, layout_of
from hopcat_core.models.mappings import family
from hopcat_core.models.source_model import Feed, Origin, QueryFeed, TableFeed
from hopcat_core.project import Project
from hopcat_core.sources import database
from hopcat_core.sources.derived.contracts import Definitions, definition, feed_record
from hopcat_core.sources.derived.shape import Shapes, as_columns, as_field
from hopcat_core.sources.derived.stand_in import file_record
from hopcat_core.sources.kinds import Discovery, kind_of, match_columns


def discover(project: Project, records: Sequence[Record]) -> dict[str, Discovery]:
    """The tables beneath all the feeds are looked at together, in one session for each connection."""
    definitions, found = Definitions(project), {}
    feeds: list[tuple[Record, Shapes, Feed]] = []
    tables: dict[Feed, Record] = {}
    for record in records:
        if record.source.source_type == "PIPELINE":
            found[record.key] = _pipeline(definitions, record)
            continue
        try:
            shapes, feed = definitions.of(record)
            for each in shapes.beneath(feed):
                if isinstance(each, TableFeed) and each not in tables:
                    tables[each] = _needed(feed_record(project, shapes, each), str(len(tables)))
            feeds.append((record, shapes, feed))
        except ProjectError as error:
            found[record.key] = Discovery(error=SourceError(str(error)))
    looks = database.discover(project, list(tables.values()))
    live = {feed: looks[record.key] for feed, record in tables.items()}
    for record, shapes, feed in feeds:
        try:
            beneath = (live[table] for table in shapes.beneath(feed) if isinstance(table, TableFeed))
            found[record.key] = Discovery(
                _effective(record, feed, _live(shapes, feed, live)),
                row_filters=tuple(text for look in beneath for text in look.row_filters),
            )
        except SourceError as error:
            found[record.key] = Discovery(error=error)
    return found


def mapped_tables(project: Project, records: Sequence[Record], found: dict[str, Discovery]) -> None:
    """Turn what was found for DATABASE contracts that a source model published into effective layouts."""
    definitions = Definitions(project)
    for record in records:
        look = found[record.key]
        if look.layout and record.source.source_type == "DATABASE" and definition(record)[0]:
            with suppress(ProjectError):  # without its model the table still has its physical layout
                found[record.key] = replace(
                    look, layout=_effective(record, definitions.of(record)[1], look.layout)
                )


def _needed(record: Record, key: str) -> Record:
    """Without fields, since a login need not be allowed the columns that no feed reads."""
    return structs.replace(record, namespace=key, dv_source=structs.replace(record.source, fields=[]))


def _pipeline(definitions: Definitions, record: Record) -> Discovery:
    """The file that stands in, if any; else what the source model declares, as in Hop; else the contract."""
    file = file_record(definitions.project, record)
    if file:
        look = kind_of(file).discover(definitions.project, [file])[record.key]
    else:
        own = layout_of(record).columns
        look = Discovery(Layout(tuple(structs.replace(c, name=c.physical, source_name="") for c in own)))
    if not definition(record)[0] or not look.layout:
        return look
    try:
        shapes, feed = definitions.of(record)
    except ProjectError as error:
        return look if file else Discovery(error=SourceError(str(error)))
    return replace(
        look, layout=_effective(record, feed, look.layout if file else Layout(shapes.columns(feed)))
    )


def _live(shapes: Shapes, top: Feed, tables: Mapping[Feed, Discovery]) -> Layout:
    layouts: dict[Feed, Layout] = {}

    def column(origin: Origin) -> Column | None:
        return layouts[shapes.model.feed(origin.feed)].column(origin.column)

    def declared(origin: Origin) -> Column | None:
        return Layout(shapes.columns(shapes.model.feed(origin.feed))).column(origin.column)

    def changed_kind(origin: Origin) -> bool:
        before, now = declared(origin), column(origin)
        return bool(before and now and family(before.type) != family(now.type))

    for feed in shapes.beneath(top):
        shape = shapes.of(feed)
        if isinstance(feed, TableFeed):
            was = {new: old for old, new in shapes.renamed(feed).items()}
            found = tables[feed].required()
            named = (structs.replace(c, name=was.get(c.name, c.name)) for c in found.columns)
            layouts[feed] = structs.replace(found, columns=tuple(named))
            continue
        for need in shape.needs:
            if (now := column(need)) is None:
                raise SourceGone(
                    f"The column {need.feed}.{need.column}, which it needs for its rows, is gone."
                )
            if changed_kind(need):
                raise SourceError(
                    f"{need.feed}.{need.column}, which decides its rows, is now {now.type}. "
                    f"If that is meant, give it that type in {shapes.model.path.name}."
                )
        columns = []
        for output, own in zip(shape.outputs, shapes.columns(feed), strict=True):
            inputs = list(map(column, output.inputs))
            if not all(inputs):
                continue
            if inputs and inputs[0] and (output.is_copy or changed_kind(output.inputs[0])):
                nullable = inputs[0].nullable if _keeps_nulls(feed, output.inputs[0]) else None
                own = structs.replace(
                    inputs[0], name=own.name, key_position=own.key_position, nullable=nullable
                )
            columns.append(own)
        layouts[feed] = Layout(tuple(columns))
    return layouts[top]


def _keeps_nulls(feed: Feed, origin: Origin) -> bool:
    """Whether the column is null only where its table's is, which an outer join undoes."""
    if not isinstance(feed, QueryFeed):
        return True
    return origin.feed == feed.driving and all(join.kind in ("LEFT", "INNER") for join in feed.joins)


def _effective(record: Record, feed: Feed, physical: Layout) -> Layout:
    """A contract that was published before a mapping was attached still agrees with its source."""
    contract = layout_of(record).columns
    matched = match_columns(contract, physical.columns)
    promised = {matched[own.name].name: own for own in contract if own.name in matched}
    columns = []
    for column in physical.columns:
        own = promised.get(column.name)
        before, after = as_columns((field := as_field(column), feed.mapped(field)))
        if before.type != after.type and not (own and own.type == column.type):
            column = structs.replace(column, type=after.type, native=after.native, exact=False)
        if isinstance(feed, QueryFeed) and not any(pick.key_position for pick in feed.picks):
            column = structs.replace(column, key_position=own.key_position if own else 0)
        columns.append(column)
    return structs.replace(physical, columns=tuple(columns))
