"""Refuses a key prefix that a table's stored rows were not loaded with.

With another prefix, every key of that source would come in again as a new one, beside its old self. A source
that is new to a hub or link may have any prefix.
"""

from hopcat_core.base.errors import LoadError
from hopcat_core.base.text import first_few
from hopcat_core.catalog import Contract
from hopcat_core.models import Table
from hopcat_core.models.kinds.dimension import Dimension
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.kinds.link import Link
from hopcat_core.models.origins import Origins
from hopcat_core.models.prefixed_lookups import ends_of, prefixed_hubs
from hopcat_core.models.systems import System, system_of
from hopcat_core.models.vault import PREFIX_END, VaultTable
from hopcat_core.warehouse.options import update_command
from hopcat_core.warehouse.plan.review import Review
from hopcat_core.warehouse.sql.values import as_text


def hold(review: Review[Table]) -> None:
    table, state = review.table, review.state
    if review.empty or review.is_adopted:
        state.prefixes, state.systems = {}, {}
    if isinstance(table, VaultTable):
        _hold_sources(review, table)
    if isinstance(table, Hub):
        _hold_systems(review, table)
        _need_text(review, table)
    if isinstance(table, Dimension):
        _hold_members(review, table)


def _hold_sources(review: Review[Table], table: VaultTable) -> None:
    """The state keeps the sources that have left the model, and those of other groups."""
    before = dict(review.state.prefixes)
    for source, key in table.hub_keys:
        contract = review.models.contracts[source]
        name = f"{contract.key}: {', '.join(key.names)}".casefold()
        review.state.prefixes[name] = key.prefix
        if review.empty or review.is_adopted:
            continue
        if name in before:
            old = before[name]
        elif isinstance(table, Hub | Link):
            was_bare = key.prefix not in ("", *before.values()) and _has_bare_rows(review, table, contract)
            old = "" if was_bare else key.prefix
        else:  # all its rows are of one source, whatever that was called
            old = key.prefix if key.prefix in before.values() else next(iter(before.values()), "")
        if old != key.prefix:
            was, now = (f"the prefix '{prefix}'" if prefix else "no prefix" for prefix in (old, key.prefix))
            keep = f"To go on as before, give it that again: `{source}: '{old}'` under `key_prefixes`."
            raise rekeyed(review, f"It has the keys of {source} with {was}, and they now get {now}. {keep}")


def _has_bare_rows(review: Review[Table], table: Hub | Link, contract: Contract) -> bool:
    """Whether a table with no record of this source has rows from it without a key prefix.

    The rows' record source tells, where that is fixed.
    """
    engine, conditions = review.engine, [review.engine.true]
    if not contract.indicator_field and review.layout.column(table.rules.record_source):
        label = review.models.project.variables.shown(contract.indicator, contract.name) or contract.name
        conditions.append(f"{review.column(table.rules.record_source)} = {engine.literal(label)}")
    if isinstance(table, Hub):
        text = as_text(engine, review.read_column(table, table.key[0].name))
        conditions += (
            f"strpos({text}, {engine.literal(prefix + PREFIX_END)}) <> 1" for prefix in table.prefixes.used
        )
    return engine.first(f"SELECT 1 FROM {review.name} WHERE {' AND '.join(conditions)}") is not None


def _hold_systems(review: Review[Table], hub: Hub) -> None:
    """The model check cannot see a system that feeds the hub from another group, or that did so earlier."""
    own = {contract.key: system_of(contract) for contract in review.models.contracts.all(hub.sources)}
    others = {key: System(*system) for key, system in review.state.systems.items() if key not in own}
    review.state.systems = dict(others)
    if hub.same_keys or hub.prefixes.named:
        return
    review.state.systems |= own
    for other in others.values():
        if new := next((system for system in own.values() if not system.matches(other)), None):
            raise LoadError(
                f"It has keys from {other}, and would now get those of {new}. If equal keys mean the same "
                "thing in both, add `same_keys: true` to the hub. If not, give the system that is new to it "
                f"a prefix, as in `key_prefixes: {{{hub.sources[0]}: new}}`."
            )


def _need_text(review: Review[Table], hub: Hub) -> None:
    column = review.layout.column(hub.key[0].name)
    if hub.prefixes.used and column and column.type.kind != "text" and review.options.ddl != "convert":
        command = update_command(review.models, "--ddl", "convert", given=review.options)
        raise LoadError(
            f"A key with a prefix is text, and its column {column.name} is {column.type}. {command} makes it "
            "text, here and in the tables made from it. The stored keys keep their hash keys."
        )


def _hold_members(review: Review[Table], dimension: Dimension) -> None:
    """A dimension keeps its members, so it would keep them under their old keys when its hub starts anew."""
    if not (review.state.prefixes or prefixed_hubs(review.models, dimension)):
        return
    origins = Origins(review.models)
    ends = ends_of(origins, (origin for key in dimension.key for origin in origins.of(dimension, key)))
    hubs = [owner for owner, _ in ends if isinstance(owner, Hub)]
    if not hubs:  # its SQL may compute the key
        review.state.prefixes = review.state.prefixes if prefixed_hubs(review.models, dimension) else {}
        return
    now = {prefix: prefix for hub in hubs for _, prefix in hub.prefixes.named}
    before, review.state.prefixes = review.state.prefixes or {"": ""}, now
    if not (review.empty or review.is_adopted) and (gone := sorted(before.keys() - now.keys())):
        was = f"the prefix '{gone[0]}'" if gone[0] else "no prefix"
        raise rekeyed(review, f"It has members with {was}, which {hubs[0].name} no longer gives any key.")


def rekeyed(review: Review[Table], why: str) -> LoadError:
    """The refusal of a load that would bring stored keys in again as new ones."""
    names = [table.physical for table in review.models.with_downstream([review.table])]
    adopt = update_command(review.models, "--adopt", review.table.id, given=review.options)
    return LoadError(
        f"{why} To start anew, which loses their history, drop or rename {first_few(names, 30)}. "
        f"If its rows do agree with the model, {adopt} goes on with them."
    )
