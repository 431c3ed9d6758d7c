"""Refuses a change of model that would give a table's stored rows another meaning.

A table that mirrors its query or its satellites is built again instead, so it has nothing to hold here.
"""

from collections.abc import Sequence

from hopcat_core.base.errors import LoadError
from hopcat_core.base.layout import Layout
from hopcat_core.models import ModelSet, Table
from hopcat_core.models.kinds.dimension import EFFECTIVE, Dimension
from hopcat_core.models.kinds.fact import GRAIN, SQL
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.kinds.junk import Junk
from hopcat_core.models.kinds.link import Link
from hopcat_core.models.layout import TargetColumn
from hopcat_core.models.table import LAYERS, BuildOf
from hopcat_core.models.vault import VaultTable
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal.state import State

START_ANEW = "Restore the model, or start anew: drop the table, or give it a new name."

# The keys are stored. One may be followed by a colon and what it is about, for the braces.
_LABELS = {
    "key": "key",
    "joined": "order of the key fields {}",
    "fields": "key in {}",
    "parent": "parent's key",
    "driving": "driving key",
    "source": "source",
    "files": "reading of deliveries",
    "labels": "pair of labels",
    "surrogate": "surrogate key",
    "members": "key in {}",
    "formula": "{}",
    "query": "SQL, by its fingerprint,",
    "secrets": "fingerprint of the secrets in its SQL",
    "made": "{}, which identifies its rows unless a `grain` does,",
    GRAIN: "grain",
    EFFECTIVE: "start of versions",
}


def settings_of(models: ModelSet, table: Table, build_of: BuildOf) -> dict[str, str]:
    """What the table's rows depend on."""
    settings = dict(table.meaning(models, build_of))
    if isinstance(table, VaultTable) and table.takes_files_one_by_one:
        by_file = models.contracts[table.sources[0]].files.mode == "each"
        settings["files"] = "each by itself" if by_file else "as one"
    return settings


def changed_settings(before: dict[str, str], now: dict[str, str], adopt: str) -> LoadError | None:
    """`adopt` is the command that goes on regardless, here and below."""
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
        f"If its rows do agree with the model, {adopt} goes on with them."
    )


def owner_of(models: ModelSet, table: Table) -> tuple[str, str] | None:
    """The group and the model file that load it. Any may add keys to a hub or link."""
    model = None if isinstance(table, Hub | Link) else models.model_of(table)
    return (models.name, models.project.portable(model.path)) if model else None


def other_owner(models: ModelSet, table: Table, state: State, adopt: str) -> LoadError | None:
    if state.owner is None or state.owner[0] == models.name:
        return None
    project, now, (name, path) = models.project, owner_of(models, table), state.owner
    if now is None or now[1] == path:
        return None
    listed = getattr(project.config.groups.get(name), LAYERS[table.layer], ())
    if path not in (project.portable(project.path(file).resolve()) for file in listed):
        return None
    return LoadError(
        f"The group {name} loads it from {path}, and two definitions would undo each other. Give one "
        f"another name. If it has moved here, {adopt} takes it over."
    )


def missing_column(
    engine: Engine,
    name: str,
    table: Table,
    wanted: Sequence[TargetColumn],
    stored: Layout,
    state: State,
    adopt: str,
) -> LoadError | None:
    """The refusal to add, to the table of that SQL name, a column without which a row means nothing."""
    essential = _essential(table, wanted, stored, state)
    if not (missing := next((needed for needed in essential if not stored.column(needed)), None)):
        return None
    return LoadError(
        f"{name} has no column {missing}, and its rows would mean nothing without a value there. If that is "
        f"a new name, run `ALTER TABLE {name} RENAME COLUMN … TO {engine.quote(missing)}`, and then "
        f"{adopt}. {START_ANEW}"
    )


def _essential(table: Table, wanted: Sequence[TargetColumn], stored: Layout, state: State) -> list[str]:
    keys = [column.name for column in wanted if column.role in ("hash key", "parent key", "key")]
    match table:
        case VaultTable():
            return [
                *keys,
                table.rules.load_date,
                *(column.name for column in wanted if table.tracks and column.role == "attribute"),
            ]
        case Dimension(rules=rules):
            validity = [rules.version, rules.valid_from, rules.valid_to, rules.current]
            had_versions = EFFECTIVE in state.meaning or any(map(stored.column, validity))
            return [*keys, rules.load_date, *(validity if table.versioned and had_versions else [])]
        case Junk():
            return [table.surrogate]
    return []
