"""A satellite gets a row when a key is new or a tracked attribute differs from its latest row.

    stored                 delivered      added
    1  Oslo  (day 1)       1  Rome        1  Rome  (day 2)
    2  Bern  (day 1)       2  Bern

Where a delivery can hold several rows for one key, `sequences.py` and `events.py` put them in order.
"""

from hopcat_core.base.errors import LoadError
from hopcat_core.models.kinds.satellite import Satellite
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.apply.working import backfill
from hopcat_core.warehouse.kinds import events, sequences
from hopcat_core.warehouse.kinds.payload import Payload, order_spans_loads
from hopcat_core.warehouse.kinds.respelled import refuse_respelled_driving_key
from hopcat_core.warehouse.plan.review import Review
from hopcat_core.warehouse.sql.clauses import aliased, numbered, one_per, over
from hopcat_core.warehouse.sql.values import as_text


def check(review: Review[Satellite]) -> None:
    """Once a source's key has gained a column, the old key would merge rows that are different things."""
    table, state = review.table, review.state
    contract = review.models.contracts[table.feed.source]
    key = contract.layout.primary_key
    theirs, own = ({name.casefold() for name in names} for names in (key, table.grain_fields))
    if state.had_source_key and theirs > own and not table.order_by:
        raise LoadError(
            f"The key of {contract.name} is now ({', '.join(key)}), so "
            f"({', '.join(sorted(own))}) no longer identifies a row. Model it under the new key, in new "
            "tables. Or, if the added columns only order the states of one thing, name them as "
            "`order_by`."
        )
    state.had_source_key = theirs == own


def load(load: Load[Satellite]) -> None:
    payload = Payload(load)
    feed = payload.feed
    load.state.since |= dict.fromkeys(load.gained, load.load_date)
    _end_earlier_rows(payload)
    if feed.is_idle or (feed.changes and not feed.count):
        return
    take_in(payload, batch_of(payload))


def take_in(payload: Payload, batch: str) -> None:
    load, feed = payload.load, payload.feed
    if order_spans_loads(payload.table, feed.contract):
        events.load(payload, batch)
        return
    order = ["dated NULLS LAST", "place", *(f"{alias} NULLS FIRST" for alias in payload.order)]
    batch = payload.without_idle_rows(batch, order)
    if payload.order or len(feed.files) > 1:
        sequences.load(payload, batch)
    else:
        payload.append(changes_in(payload, batch), load.engine.literal(load.load_date))


def _end_earlier_rows(payload: Payload) -> None:
    """Rows that were stored before the model asked for an end date get one."""
    load, rules = payload.load, payload.rules
    if rules.load_end_date and (end := load.stored(rules.load_end_date).name) in load.gained:
        start, grain = load.column(rules.load_date), payload.grain.stored().values()
        backfill(load, {end: f"lead({start}) {over(grain, start)}"})


def batch_of(payload: Payload) -> str:
    """The delivered rows, less exact repeats. Rows that differ, with nothing to order them, are refused."""
    table, feed, engine = payload.table, payload.feed, payload.engine
    payload.load.check(feed.relation)
    refuse_respelled_driving_key(payload.load, table, payload.parent)
    places = payload.order | ({"place": feed.place} if feed.files else {})
    if payload.is_one_row_a_key:
        return payload.delivered(payload.values | places)
    names = (*table.grain_fields, *table.order_by)
    shown = numbered("x", (as_text(engine, feed.value(name)) for name in names))
    key = [*payload.grain.grouping(), *places]
    everything = payload.delivered(payload.values | places | shown)
    distinct = one_per([*key, *payload.tracked.grouping()], payload.values, everything)
    batch, _ = engine.scratch(f"SELECT * FROM {distinct} AS b")
    payload.load.refuse_conflicts(batch, key, dict(zip(names, shown, strict=True)), payload.conflict_advice)
    return batch


def changes_in(payload: Payload, batch: str) -> str:
    """The rows of the batch that differ from their key's latest."""
    load, feed = payload.load, payload.feed
    if load.empty:
        return batch
    facts = load.state.facts
    changes, is_by_grain = feed.changes, feed.unique == set(payload.table.grain_fields)
    if changes and facts and is_by_grain and (facts.complete or not changes.new_keys):
        # The rows as they were are the latest rows, however long the history has grown.
        latest = f"(SELECT {aliased(payload.values)}, 1 AS back FROM {changes.before} AS s)"
    else:  # rows that Hop stored at one moment are all "latest"
        latest = payload.stored_for(batch, payload.tracked.stored(), "rank")
    return f"""(SELECT b.* FROM {batch} AS b
        LEFT JOIN (SELECT * FROM {latest} AS c WHERE back = 1) AS c ON {payload.equal("b", "c")}
        WHERE c.g0 IS NULL)"""
