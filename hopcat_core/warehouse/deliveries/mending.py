"""Fits a delivery to a contract that it was not read under.

A delivery is kept as it came. One that the gate held has the source's types of that day, and a field with a
bad value is kept as text. Such fields are converted now, by today's contract. A field that the delivery lacks
is unknown: a satellite keeps the value that it has, and most other tables cannot take the delivery in.
"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice
from typing import TYPE_CHECKING

from hopcat_core.base import types
from hopcat_core.base.errors import BadValue, LoadError
from hopcat_core.base.layout import Column
from hopcat_core.base.text import when
from hopcat_core.catalog.deliveries import MAX_REJECTS
from hopcat_core.models import Table
from hopcat_core.models.kinds.fact import Fact
from hopcat_core.models.kinds.satellite import Satellite
from hopcat_core.models.queries import contract_fields
from hopcat_core.sources import Rows
from hopcat_core.sources.look import PART
from hopcat_core.sources.rejects import without_rejected
from hopcat_core.warehouse.deliveries.faults import is_made_up_for
from hopcat_core.warehouse.deliveries.feed import FILE_NAME, Feed
from hopcat_core.warehouse.deliveries.reading import ingest
from hopcat_core.warehouse.deliveries.request import names_for, with_rejects
from hopcat_core.warehouse.deliveries.turns import Portion
from hopcat_core.warehouse.sql.clauses import aliased
from hopcat_core.warehouse.sql.values import Value

if TYPE_CHECKING:
    from hopcat_core.warehouse.deliveries.stage import Stage


def mended(stage: "Stage", table: Table, portion: Portion, feed: Feed, fields: Sequence[Column]) -> Feed:
    """The feed with all these fields, some of which it lacks."""
    delivery, contract = portion.delivery, feed.contract
    copy = portion.source.rows(delivery)
    if table.queries:  # SQL is given every field, and names only some
        named = {
            read
            for name in names_for(stage.models, table, contract)
            for read in contract_fields(stage.models, table, name)
        }
        fields = [field for field in fields if field.name in named or field.name in feed.values]
    lacking = [field for field in fields if not copy.column_for(field)]
    for field in lacking:
        if field.name in delivery.faults:
            raise BadValue(delivery.faults[field.name], field.name)
        if not _does_without(table, feed, field):
            raise LoadError(f"The delivery of {contract.name} lacks the field {field.name}.")
    kept = [field for field in fields if field not in lacking]
    if any(field.name not in feed.values for field in kept):
        try:
            feed = _converted(stage, portion, feed, kept, skips=False)
        except BadValue as error:
            if contract.is_snapshot or portion.parts is not None or not is_made_up_for(table, portion):
                raise BadValue(delivery.faults.get(error.field, str(error)), error.field) from None
            feed = _converted(stage, portion, feed, kept, skips=True)
            portion.source.notes.append(
                f"Its delivery of {when(delivery.moment)} is loaded without its bad rows, which a later "
                "one mends."
            )
    nulls = {
        field.name: Value(stage.engine.cast("NULL", type_), type_, f"{contract.name}.{field.name}")
        for field in lacking
        for type_ in [stage.engine.storable(field.type)]
    }
    return replace(feed, values=feed.values | nulls, unknown=frozenset(nulls))


def _does_without(table: Table, feed: Feed, field: Column) -> bool:
    if isinstance(table, Satellite):
        needed = (*table.grain_fields, *table.order_by, feed.contract.indicator_field)
        return field.name.casefold() not in map(str.casefold, needed)
    return isinstance(table, Fact) and table.mode == "append" and not feed.contract.is_snapshot


def _converted(
    stage: "Stage", portion: Portion, feed: Feed, fields: Sequence[Column], *, skips: bool
) -> Feed:
    """The rows go out through Arrow and come back, since that is where a contract's formats are applied.

    With `skips`, those with a bad value stay out.
    """
    from hopcat_core.sources.arrow import schema_of
    from hopcat_core.sources.conform import conformed
    from hopcat_core.sources.database.session import spooled

    engine, contract, copy = stage.engine, feed.contract, portion.source.rows(portion.delivery)
    named = (contract.deliveries.operation, *contract.layout.primary_key)
    further = (field for field in map(contract.layout.column, named) if field and field.name in feed.values)
    fields = list({field.name: field for field in (*fields, *further)}.values())
    selected = {f"c{place}": f"s.{copy.column_for(field)}" for place, field in enumerate(fields)}
    if feed.files:
        fields, selected = [*fields, Column(PART, types.BIGINT)], selected | {PART: f"s.{PART}"}
    query = f"SELECT {aliased(selected)} FROM {feed.relation}"
    stored = engine.describe(query).columns
    with closing(engine.batches(query)) as as_stored:  # the engine cannot take rows in while it gives any
        reading = with_rejects(contract, MAX_REJECTS if skips else 0)
        rows = without_rejected(reading, conformed(reading, fields, stored, as_stored))
        batches = spooled(rows.batches, schema_of(rows.columns))
        first = list(islice(batches, 1))
    table, values, count = ingest(engine, Rows(rows.columns, chain(first, batches)), contract.name)
    given = dict(zip((field.name for field in fields), values, strict=True))
    if feed.files:
        table = f"(SELECT s.*, {given.pop(PART).sql} AS {PART} FROM {table} AS s)"
        given[FILE_NAME] = feed.value(FILE_NAME)
    unique = feed.unique if feed.unique <= given.keys() else frozenset()
    converted = replace(feed, table=table, values=given, count=count, unique=unique, rejected="")
    return stage.as_hop_reads(portion.source, converted)
