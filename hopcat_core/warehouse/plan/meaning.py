"""Refuses a change of model that would give a table's stored rows another meaning.

A table that mirrors its query or its satellites is built again instead, so it has nothing to hold here.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from hopcat_core.base.errors import LoadError
from hopcat_core.base.layout import Layout
from hopcat_core.base.sql import quote
from hopcat_core.models import ModelSet, Table
from hopcat_core.models.dimensional import Dimension, Fact, Junk, Ranges, Role
from hopcat_core.models.formulas import formula, written_sql
from hopcat_core.models.layout import TargetColumn
from hopcat_core.models.queries import query_fields
from hopcat_core.models.secret_sql import fingerprint
from hopcat_core.models.table import LAYERS
from hopcat_core.models.vault import Hub, Link, Satellite, Status, VaultTable, key_fields
from hopcat_core.sources.files import file_mode
from hopcat_core.warehouse.journal.state import State, signature
from hopcat_core.warehouse.options import update_command

START_ANEW = "Restore the model, or start anew: drop the table, or give it a new name."
GRAIN, EFFECTIVE, SQL = "grain", "effective", "sql"

# The keys are stored. One may be followed by a colon and what it is about, for the braces.
_LABELS = {
    "key": "key",
    "joined": "order of the key fields {}",
    "fields": "key in {}",
    "parent": "parent's key",
    "driving": "driving key",
    "files": "reading of deliveries",
    "labels": "pair of labels",
    "surrogate": "surrogate key",
    "members": "key in {}",
    "formula": "{}",
    "secrets": "fingerprint of the secrets in its SQL",
    "made": "{}, which identifies its rows unless a `grain` does,",
    GRAIN: "grain",
    EFFECTIVE: "start of versions",
}
_Settings = Iterator[tuple[str, str]]


def settings_of(models: ModelSet, table: Table, build_of: Callable[[Table], str]) -> _Settings:
    """What the table's rows depend on. `build_of` gives a dimension's `State.build`."""
    match table:
        case Hub():
            yield "key", _listed([field.name for field in table.key])
            for source, column in ((feed.source, c) for feed in table.feeds for c in feed.key if len(c) > 1):
                yield f"joined:{_listed(sorted(column))} of {source}", _listed(column)
        case Link():
            yield "key", _key(table)
            count = Counter(feed.source for feed in table.feeds)
            yield from (
                (f"fields:{f.source}", _listed(key_fields(f))) for f in table.feeds if count[f.source] == 1
            )
        case Satellite() | Status():
            satellite = table.satellite if isinstance(table, Status) else table
            feed = satellite.feed
            yield "parent", _key(satellite.parent)
            yield f"fields:{feed.source}", _listed(key_fields(feed))
            yield "driving", _listed([field.name for field in satellite.driving_key])
            yield (
                "files",
                "each by itself" if file_mode(models.contracts.record(feed.source)) == "each" else "as one",
            )
            if isinstance(table, Status):
                yield "labels", f"{table.active}, {table.deleted}"
        case Dimension():
            yield "key", _listed(sorted(table.key))
            yield "surrogate", _surrogate(table)
            if table.versioned:
                yield EFFECTIVE, table.effective.casefold() or "the load date"
        case Junk():
            yield "surrogate", _surrogate(table)
        case Fact() if table.mode != "replace":
            yield from _of_kept_facts(table, build_of)
            yield SQL, signature(written_sql(models, table))
            if secrets := fingerprint(table.query):
                yield f"secrets:{signature(table.query.sql)}", secrets
            for name in query_fields(table):
                yield f"formula:{name.casefold()}", formula(models, table, table.query, name)


def _of_kept_facts(fact: Fact, build_of: Callable[[Table], str]) -> _Settings:
    if fact.mode == "merge":
        yield GRAIN, _listed(sorted(fact.grain))
    for role in fact.roles:
        if role.how == "lookup" and not isinstance(role.dimension, Ranges):
            how = _surrogate(role.dimension)
            built = f" by {role.dimension.id}, build {build_of(role.dimension) or 0}" * (how == "counted")
            yield f"members:{role.column}", how + built
        if (made_of := _made_of(role)) and (not fact.grain or role.column in fact.grain):
            yield f"made:{role.column}", made_of


def _made_of(role: Role) -> str:
    if isinstance(ranges := role.dimension, Ranges):
        return ", ".join((*(f"{b.label} {b.lower}..{b.upper}" for b in ranges.bands), ranges.fallback))
    return _listed(sorted(role.dimension.fields)) if isinstance(role.dimension, Junk) else ""


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names).casefold() or "none"


def _key(table: Hub | Link) -> str:
    if isinstance(table, Hub):
        return table.hash_key.casefold()
    return _listed([*(end.hub.hash_key for end in table.ends), *(field.name for field in table.dependents)])


def _surrogate(table: Dimension | Junk) -> str:
    if table.surrogate_source:
        return f"taken from {table.surrogate_source.casefold()}"
    if isinstance(table, Junk) and table.hash_column == table.surrogate:
        return table.algorithm
    return "counted" if table.surrogate else "none"


def _adopt(models: ModelSet, table: Table) -> str:
    return update_command(models, "--adopt", table.id)


def changed_settings(
    models: ModelSet, table: Table, before: dict[str, str], now: dict[str, str]
) -> LoadError | None:
    before = dict(before)
    if before.pop(SQL, None) == now.get(SQL):  # a formula then differs only by a variable, such as the day
        before = {key: old for key, old in before.items() if not key.startswith("formula:")}
    changes = [
        f"its {_LABELS[name].format(about)} was '{old}' and is now '{now[key]}'"
        for key, old in before.items()
        if now.get(key, old) != old
        for name, _, about in [key.partition(":")]
    ]
    if not changes:
        return None
    return LoadError(
        f"Its stored rows would change their meaning: {'; '.join(changes)}. {START_ANEW} "
        f"If its rows do agree with the model, {_adopt(models, table)} goes on with them."
    )


def owner_of(models: ModelSet, table: Table) -> tuple[str, str] | None:
    """The group and the model file that load it. Any may add keys to a hub or link."""
    model = None if isinstance(table, Hub | Link) else models.model_of(table)
    return (models.name, models.project.portable(model.path)) if model else None


def other_owner(models: ModelSet, table: Table, state: State) -> LoadError | None:
    project, now = models.project, owner_of(models, table)
    if not (now and state.owner) or any(a == b for a, b in zip(now, state.owner, strict=True)):
        return None
    name, path = state.owner
    listed = getattr(project.config.groups.get(name), LAYERS[table.layer], ())
    if path not in (project.portable(project.path(each).resolve()) for each in listed):
        return None
    return LoadError(
        f"The group {name} loads it from {path}, and two definitions would undo each other. Give one "
        f"another name. If it has moved here, {_adopt(models, table)} takes it over."
    )


def missing_column(
    models: ModelSet, name: str, table: Table, wanted: Sequence[TargetColumn], stored: Layout, state: State
) -> LoadError | None:
    """The refusal to add, to the table of that SQL name, a column without which a row means nothing."""
    essential = _essential(table, wanted, stored, state)
    if not (missing := next((each for each in essential if not stored.column(each)), None)):
        return None
    return LoadError(
        f"{name} has no column {missing}, and its rows would mean nothing without a value there. If that is "
        f"a new name, run `ALTER TABLE {name} RENAME COLUMN … TO {quote(missing)}`, and then "
        f"{_adopt(models, table)}. {START_ANEW}"
    )


def _essential(table: Table, wanted: Sequence[TargetColumn], stored: Layout, state: State) -> list[str]:
    keys = [each.name for each in wanted if each.role in ("hash key", "parent key", "key")]
    match table:
        case VaultTable():
            return [*keys, table.rules.load_date, *([table.column] if isinstance(table, Status) else [])]
        case Dimension(rules=rules):
            validity = [rules.version, rules.valid_from, rules.valid_to, rules.current]
            had_versions = EFFECTIVE in state.meaning or any(map(stored.column, validity))
            return [*keys, rules.load_date, *validity * (table.versioned and had_versions)]
        case Junk():
            return [table.surrogate]
    return []
