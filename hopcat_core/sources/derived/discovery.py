"""A feed's effective layout: what its real tables give now, after its type mappings."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from msgspec import structs

from hopcat_core.base.errors import ProjectError, SourceError, SourceGone
from hopcat_core.base.layout import Column, Layout
from hopcat_core.catalog import Contract
from hopcat_core.hop.feed_contracts import Definitions, definition, feed_contract
from hopcat_core.hop.feed_shapes import Shapes, mapped_column
from hopcat_core.hop.source_model import ModelFeed, Origin, QueryFeed, TableFeed
from hopcat_core.models.mappings import family
from hopcat_core.project import Project
from hopcat_core.sources import database
from hopcat_core.sources.derived.stand_in import file_contract
from hopcat_core.sources.kinds import Discovery, kind_of, match_columns


def discover(project: Project, contracts: Sequence[Contract]) -> dict[str, Discovery]:
    """The tables beneath all the feeds are looked at together, in one session for each connection."""
    definitions, found = Definitions(project), {}
    feeds: list[tuple[Contract, Shapes, ModelFeed]] = []
    tables: dict[ModelFeed, Contract] = {}
    for contract in contracts:
        if contract.kind == "PIPELINE":
            found[contract.key] = _pipeline(definitions, contract)
            continue
        try:
            shapes, feed = definitions.of(contract)
            for table in shapes.beneath(feed):
                if isinstance(table, TableFeed) and table not in tables:
                    tables[table] = _needed(feed_contract(project, shapes, table), str(len(tables)))
            feeds.append((contract, shapes, feed))
        except ProjectError as error:
            found[contract.key] = Discovery(error=SourceError(str(error)))
    looks = database.discover(project, list(tables.values()))
    live = {feed: looks[contract.key] for feed, contract in tables.items()}
    for contract, shapes, feed in feeds:
        try:
            beneath = (live[table] for table in shapes.beneath(feed) if isinstance(table, TableFeed))
            found[contract.key] = Discovery(
                _effective(contract, feed, _live(shapes, feed, live)),
                row_filters=tuple(text for look in beneath for text in look.row_filters),
            )
        except SourceError as error:
            found[contract.key] = Discovery(error=error)
    return found


def mapped_tables(project: Project, contracts: Sequence[Contract], found: dict[str, Discovery]) -> None:
    """Turn what was found for DATABASE contracts that a source model published into effective layouts."""
    definitions = Definitions(project)
    for contract in contracts:
        look = found[contract.key]
        if look.layout:
            with suppress(ProjectError):  # without its model the table still has its physical layout
                found[contract.key] = replace(
                    look, layout=_effective(contract, definitions.of(contract)[1], look.layout)
                )


def _needed(contract: Contract, key: str) -> Contract:
    """A table's contract without its fields: a login need not be allowed the columns that no feed reads."""
    return structs.replace(contract, namespace=key, layout=Layout(()))


def _pipeline(definitions: Definitions, contract: Contract) -> Discovery:
    """The file that stands in, if any; else what the source model declares, as in Hop; else the contract."""
    file = file_contract(definitions.project, contract)
    if file:
        look = kind_of(file).discover(definitions.project, [file])[contract.key]
    else:
        own = contract.layout.columns
        look = Discovery(
            Layout(tuple(structs.replace(column, name=column.physical, source_name="") for column in own))
        )
    if not definition(contract).file or not look.layout:
        return look
    try:
        shapes, feed = definitions.of(contract)
    except ProjectError as error:
        return look if file else Discovery(error=SourceError(str(error)))
    return replace(
        look, layout=_effective(contract, feed, look.layout if file else Layout(shapes.columns(feed)))
    )


def _live(shapes: Shapes, top: ModelFeed, tables: Mapping[ModelFeed, Discovery]) -> Layout:
    layouts: dict[ModelFeed, Layout] = {}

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
            named = (structs.replace(live, name=was.get(live.name, live.name)) for live in found.columns)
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


def _keeps_nulls(feed: ModelFeed, origin: Origin) -> bool:
    """Whether the column is null only where its table's is, which an outer join undoes."""
    if not isinstance(feed, QueryFeed):
        return True
    return origin.feed == feed.driving and all(join.kind in ("LEFT", "INNER") for join in feed.joins)


def _effective(contract: Contract, feed: ModelFeed, physical: Layout) -> Layout:
    """A contract that was published before a mapping was attached still agrees with its source."""
    matched = match_columns(contract.layout.columns, physical.columns)
    promised = {matched[own.name].name: own for own in contract.layout.columns if own.name in matched}
    columns = []
    for column in physical.columns:
        own = promised.get(column.name)
        if not (own and own.type == column.type):
            column = mapped_column(feed, column)
        if isinstance(feed, QueryFeed) and not any(pick.key_position for pick in feed.picks):
            column = structs.replace(column, key_position=own.key_position if own else 0)
        columns.append(column)
    return structs.replace(physical, columns=tuple(columns))
