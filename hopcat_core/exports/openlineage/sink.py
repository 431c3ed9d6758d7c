"""Writes OpenLineage events to a folder, or posts them to a server."""

import re
import uuid
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.files import as_json, write_atomically
from hopcat_core.base.names import Names
from hopcat_core.base.secrets import redact, remember
from hopcat_core.base.web import NotDelivered, post_json
from hopcat_core.exports.files import free_path
from hopcat_core.exports.openlineage.events import Json
from hopcat_core.models import ModelSet
from hopcat_core.project.outputs import OpenLineageSettings


class Summary(msgspec.Struct, rename="camel"):
    export_run_id: str
    event_count: int = 0
    files_written: int = 0
    http_posted: int = 0
    http_failed: int = 0
    warnings: list[str] = []
    errors: list[str] = []
    written_paths: list[str] = []


@dataclass
class Sink:
    """A folder, a URL or both. After the server fails to answer once, it is not waited for again."""

    models: ModelSet
    settings: OpenLineageSettings
    summary: Summary = field(default_factory=lambda: Summary(str(uuid.uuid4())))
    _taken: Names = field(default_factory=Names)
    _down: bool = False

    def __post_init__(self) -> None:
        project, settings = self.models.project, self.settings
        self.folder: Path | None = project.path(settings.folder, "openlineage") if settings.folder else None
        self._url = project.variables.expand(settings.url, "openlineage")
        if self._url and not re.fullmatch(r"https?://[^\s/@]+(/\S*)?", self._url):
            raise ProjectError(
                "The OpenLineage URL must look like http://host:5000/api/v1/lineage. "
                "Give credentials as `api_key`."
            )
        key = remember(project.variables.expand(settings.api_key, "openlineage").strip())
        bearer = settings.api_key_header.lower() == "authorization" and " " not in key
        self._headers = {settings.api_key_header: f"Bearer {key}" if bearer else key} if key else {}

    def send(self, event: Json, name: str) -> None:
        self.summary.event_count += 1
        if self.folder:
            path = free_path(self.folder, name, ".json", self._taken)
            write_atomically(path, as_json(event))
            self.summary.written_paths.append(str(path))
            self.summary.files_written += 1
        if self._url:
            posted = not self._down and self._post(event)
            self.summary.http_posted += posted
            self.summary.http_failed += not posted

    def _post(self, event: Json) -> bool:
        try:
            post_json(self._url, event, self._headers, self.settings.timeout)
        except NotDelivered as error:
            self._down = not error.answered
            message = redact(f"Cannot post OpenLineage events to {self._url.split('/')[2]}: {error}.")
            if message not in self.summary.errors:
                self.summary.errors.append(message)
            return False
        return True
