"""Refuses a change of model that would give a table's stored rows another meaning.

A table that mirrors its query or its satellites is built again instead, so it has nothing to hold here.
"""

from collections.abc import Callable, Iterator, Sequence

from hopcat_core.base.errors import LoadError
from hopcat_core.base.layout import Layout
from hopcat_core.base.sql import quote
from hopcat_core.models import ModelSet, Table
from hopcat_core.models.dimensional import Dimension, Fact, Junk, Ranges, Role
from hopcat_core.models.layout import TargetColumn
from hopcat_core.models.vault import Hub, Link, Satellite, Status, VaultTable
from hopcat_core.sources.files import file_mode
from hopcat_core.warehouse.state import State

_ADOPT = "Once you have made its rows agree with the model, `hopcat update --adopt {}` goes on with them."
_REBUILD = "Restore the model, or start anew: drop the table, or give it a new name."
_OWNER = "model"


def meaning_of(models: ModelSet, table: Table, build_of: Callable[[Table], str]) -> dict[str, str]:
    """What the rows depend on, by its name for people. `build_of` gives a dimension's `State.build`."""
    found = dict(_settings(models, table, build_of))
    if not isinstance(table, Hub | Link) and (model := models.model_of(table)):  # any group may add keys
        found[_OWNER] = f"{models.project.portable(model.path)} of the group {models.name}"
    return found


def _settings(models: ModelSet, table: Table, build_of: Callable[[Table], str]) -> Iterator[tuple[str, str]]:
    match table:
        case Hub():
            for feed in (each for each in table.feeds if any(len(column) > 1 for column in each.key)):
                own = (" + ".join(column) for f in table.feeds if f.source == feed.source for column in f.key)
                yield f"joined key from {feed.source}", _listed(list(own))
        case Link():
            yield "key", _key(table)
        case Satellite() | Status():
            satellite = table.satellite if isinstance(table, Status) else table
            yield "parent's key", _key(satellite.parent)
            yield "driving key", _listed([field.name for field in satellite.driving_key])
            one_by_one = file_mode(models.contracts.record(satellite.feed.source)) == "each"
            yield "reading of deliveries", "each file by itself" if one_by_one else "as one"
            if isinstance(table, Status):
                yield "pair of labels", f"{table.active}, {table.deleted}"
        case Dimension():
            yield "key", _listed(sorted(table.key))
            yield "surrogate key", _surrogate(table)
            if table.versioned:
                yield "start of versions", table.effective.casefold() or "the load date"
        case Junk():
            yield "surrogate key", _surrogate(table)
        case Fact() if table.mode != "replace":
            yield from _of_kept_facts(table, build_of)


def _of_kept_facts(fact: Fact, build_of: Callable[[Table], str]) -> Iterator[tuple[str, str]]:
    if fact.mode == "merge":
        yield "grain", _listed(sorted(fact.grain))
    for role in fact.roles:
        if role.how == "lookup" and not isinstance(role.dimension, Ranges):
            how = _surrogate(role.dimension)
            built = f" by {role.dimension.id}, build {build_of(role.dimension) or 0}" * (how == "counted")
            yield f"key in {role.column}", how + built
        if (made_of := _made_of(role)) and (not fact.grain or role.column in fact.grain):
            yield f"{role.column}, which identifies its rows unless a `grain` does,", made_of


def _made_of(role: Role) -> str:
    if isinstance(role.dimension, Ranges):
        return _listed([f"{band.label} {band.lower}..{band.upper}" for band in role.dimension.bands])
    return _listed(sorted(role.dimension.fields)) if isinstance(role.dimension, Junk) else ""


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names).casefold() or "none"


def _key(table: Hub | Link) -> str:
    if isinstance(table, Hub):
        return f"{table.hash_key.casefold()}({_listed([field.name for field in table.key])})"
    return _listed([*(_key(end.hub) for end in table.ends), *(field.name for field in table.dependents)])


def _surrogate(table: Dimension | Junk) -> str:
    if table.surrogate_source:
        return f"taken from {table.surrogate_source.casefold()}"
    if isinstance(table, Junk) and table.hash_column == table.surrogate:
        return table.algorithm
    return "counted" if table.surrogate else "none"


def changes(models: ModelSet, table: Table, before: dict[str, str], now: dict[str, str]) -> LoadError | None:
    """The refusal, if there is cause for one."""
    differences = {name: old for name, old in before.items() if now.get(name, old) != old}
    if owner := differences.pop(_OWNER, ""):
        path, _, group = owner.rpartition(" of the group ")
        if group != models.name and group in models.project.config.groups and path not in now[_OWNER]:
            return LoadError(
                f"It is loaded from {owner}, and two definitions would undo each other. Give one another "
                f"name. If it has moved here, `hopcat update --adopt {table.name}` takes it over."
            )
    if not differences:
        return None
    listed = "; ".join(
        f"its {name} was '{old}' and is now '{now[name]}'" for name, old in differences.items()
    )
    return LoadError(
        f"Its stored rows would change their meaning: {listed}. {_REBUILD} {_ADOPT.format(table.name)}"
    )


def missing_column(
    name: str, table: Table, wanted: Sequence[TargetColumn], stored: Layout, state: State
) -> LoadError | None:
    """The refusal to add, to the table of that SQL name, a column without which a row means nothing."""
    essential = _essential(table, wanted, stored, state)
    if not (missing := next((each for each in essential if not stored.column(each)), None)):
        return None
    return LoadError(
        f"{name} has no column {missing}, and its rows would mean nothing without a value there. If that is "
        f"a new name, rename the column: `ALTER TABLE {name} RENAME COLUMN … TO {quote(missing)}`. {_REBUILD}"
    )


def _essential(table: Table, wanted: Sequence[TargetColumn], stored: Layout, state: State) -> list[str]:
    keys = [each.name for each in wanted if each.role in ("hash key", "parent key", "key")]
    match table:
        case VaultTable():
            return [*keys, table.rules.load_date, *([table.column] if isinstance(table, Status) else [])]
        case Dimension(rules=rules):
            validity = [rules.version, rules.valid_from, rules.valid_to, rules.current]
            had_versions = "start of versions" in state.meaning or any(map(stored.column, validity))
            return [*keys, rules.load_date, *validity * (table.versioned and had_versions)]
        case Junk():
            return [table.surrogate]
    return []
