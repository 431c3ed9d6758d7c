"""hopcat as a library. Start at `open_project`, then see `hopcat_core.wave`."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hopcat_core.workspace import load_group, open_project

__all__ = ["load_group", "open_project"]


def __getattr__(name: str) -> Any:
    # Imported on use, so that `hopcat --help` does not pay for it.
    if name in __all__:
        from hopcat_core import workspace

        return getattr(workspace, name)
    raise AttributeError(name)
