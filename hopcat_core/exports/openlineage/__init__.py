"""OpenLineage run events. `emit.export_openlineage` makes them from the models, `observed` from a wave."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from hopcat_core.models import ModelSet

if TYPE_CHECKING:
    from hopcat_core.wave import Event


def observed(models: ModelSet, events: "Iterable[Event]") -> "Iterator[Event]":
    """A wave's events, unchanged. If `openlineage` is configured, run events are emitted as they pass.

    A dry run is not a run: leave it unwrapped.
    """
    settings = models.project.config.openlineage
    if not (settings.url or settings.folder):
        return iter(events)
    from hopcat_core.exports.openlineage.emit import watch

    return watch(models, settings, events)
