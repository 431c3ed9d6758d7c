"""Which of a group's tables an update is about."""

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.models import Model, ModelSet, Table
from hopcat_core.models.modelset import model_path
from hopcat_core.models.vault import VaultTable
from hopcat_core.warehouse.options import UpdateOptions, adopted_tables


def select_tables(models: ModelSet, options: UpdateOptions) -> list[Table]:
    """The tables that the options ask for, in load order."""
    named = {models.table(name).id for name in options.tables}
    adopted_tables(models, options)  # raises for a name that is unknown
    chosen = [_model(models, name) for name in options.models]
    in_models = {table.id for model in chosen for table in model.tables}
    tables = [
        table
        for table in models.tables
        if table.managed
        and (not options.layers or table.layer in options.layers)
        and (not named or table.id in named)
        and (not chosen or table.id in in_models)
        and (not isinstance(table, VaultTable) or models.read_by(table, options.source_group))
    ]
    if not tables and (options.layers or named or options.source_group or not models.models):
        raise ProjectError(f"Nothing in the group '{models.name}' is selected to load.")
    return tables


def _model(models: ModelSet, name: str) -> Model:
    path = model_path(models.project, name)
    at_path = [model for model in models.models if model.path == path]
    found = at_path or [model for model in models.models if model.name == name]
    if not found:
        raise ProjectError(unknown("model", name, (model.name for model in models.models)))
    return found[0]
