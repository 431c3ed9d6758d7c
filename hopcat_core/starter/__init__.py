"""From nothing to a vault: start a project, draft a model, list it in a group."""

from hopcat_core.starter.drafting import Generated, generate_model
from hopcat_core.starter.groups import Listed, add_model
from hopcat_core.starter.project import Started, init_project
from hopcat_core.starter.schemas import write_schemas

__all__ = [
    "Generated", "Listed", "Started", "add_model",  "generate_model", "init_project",
    "write_schemas",
]  # fmt: skip
