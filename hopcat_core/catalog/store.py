"""Records as JSON files in a folder."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.files import locked, read_project_file, write_atomically
from hopcat_core.base.layout import by_name
from hopcat_core.catalog.record import Record
from hopcat_core.project import Project

VERSIONS_FOLDER = "catalog-versions"
_decode = msgspec.json.Decoder(Record).decode


@dataclass(eq=False)
class Catalog:
    name: str
    root: Path
    source_namespace: str
    """Where a source that is named without a namespace is."""
    _locked: bool = field(default=False, init=False)

    def path(self, namespace: str, name: str) -> Path:
        """Where a record is kept. No name leads out of the catalog."""
        text = f"{namespace}/{name}.json".replace("\\", "/").replace("..", "_")
        return self.root.joinpath(*(part for part in text.split("/") if part.strip() not in ("", ".")))

    def get(self, namespace: str, name: str) -> Record | None:
        path = self.path(namespace, name)
        return read_record(path) if path.is_file() else None

    def records(self, namespace: str = "") -> list[Record]:
        """The records in a namespace and below it, sorted by key."""
        found = []
        for folder, subfolders, files in os.walk(self.path(namespace, "_").parent):
            subfolders[:] = [each for each in subfolders if each != VERSIONS_FOLDER]
            found += [read_record(Path(folder, file)) for file in files if file.endswith(".json")]
        return sorted(found, key=lambda record: record.key)

    def sources(self) -> list[Record]:
        return [record for record in self.records() if record.type == "DV_SOURCE"]

    def find(self, name: str) -> Record:
        """A source by its name, or any record by `namespace/name`."""
        namespace, _, last = name.rpartition("/")
        if record := self.get(self.source_namespace, name) or (namespace and self.get(namespace, last)):
            return record
        sources = self.sources()
        if record := by_name(name, ((each.name, each) for each in sources)):
            return record
        message = unknown("source", name, (each.name for each in sources))
        raise ProjectError(f"{message} `hopcat catalog discover` adds one.")

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keep other writers out. Hold it from reading a record until writing it back."""
        if self._locked:
            yield
            return
        with locked(self.root / ".lock", f"The catalog '{self.name}'"):
            self._locked = True
            try:
                yield
            finally:
                self._locked = False

    def put(self, records: Iterable[Record]) -> None:
        with self.lock():
            for record in records:
                write_atomically(self.path(record.namespace, record.name), encode_record(record))

    def delete(self, records: Iterable[Record]) -> None:
        with self.lock():
            for record in records:
                self.path(record.namespace, record.name).unlink(missing_ok=True)


def open_catalog(project: Project, name: str | None = None) -> Catalog:
    return Catalog(*project.catalog_folder(name), project.namespace("sources"))


def encode_record(record: Record) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record), indent=2) + b"\n"


def read_record(path: Path) -> Record:
    content = read_project_file(path)
    try:
        try:
            return _decode(content)
        except msgspec.ValidationError:  # Hop accepts null for any key, and numbers as text
            return msgspec.convert(_without_nulls(msgspec.json.decode(content)), Record, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ProjectError(f"{path} is not a catalog record: {error}.") from error


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value
