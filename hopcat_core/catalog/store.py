"""Records as JSON files in a folder."""

import codecs
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.files import as_json, locked, read_project_file, remove_drafts, write_atomically
from hopcat_core.base.layout import by_name
from hopcat_core.catalog.contract import Contract
from hopcat_core.catalog.record import Record
from hopcat_core.catalog.stored import contract_of, record_of
from hopcat_core.project import Project

VERSIONS_FOLDER = "catalog-versions"
MAX_NAME_BYTES = 250
_held: set[tuple[int, Path]] = set()
_decode = msgspec.json.Decoder(Record).decode


@dataclass(eq=False)
class Catalog:
    name: str
    root: Path
    source_namespace: str
    """Where a source that is named without a namespace is."""
    proposed: Mapping[str, Contract] = field(default_factory=dict)
    """By key, records that `find` gives in place of the stored ones."""

    def path(self, namespace: str, name: str) -> Path:
        """Where a record is kept. No name leads out of the catalog."""
        return Path(self._file(namespace, name))

    def _file(self, namespace: str, name: str) -> str:
        """A record's path as text: making a `Path` takes a third of the time of reading a contract."""
        text = f"{namespace}/{name}.json".replace("\\", "/").replace("..", "_")
        return "/".join(
            [str(self.root), *(part for part in text.split("/") if part.strip() not in ("", "."))]
        )

    def has(self, namespace: str, name: str) -> bool:
        return os.path.isfile(self._file(namespace, name))  # noqa: PTH113 - no error for a long name

    def get(self, namespace: str, name: str) -> Contract | None:
        return read_contract(self._file(namespace, name)) if self.has(namespace, name) else None

    def records(self, namespace: str = "") -> list[Contract]:
        """The records in a namespace and below it, sorted by key."""
        found = []
        for folder, subfolders, files in os.walk(self.path(namespace, "_").parent):
            subfolders[:] = [subfolder for subfolder in subfolders if subfolder != VERSIONS_FOLDER]
            found += [read_contract(f"{folder}/{file}") for file in files if file.endswith(".json")]
        return sorted(found, key=lambda record: record.key)

    def sources(self) -> list[Contract]:
        return [record for record in self.records() if record.is_source]

    def find(self, name: str, listing: "Callable[[Catalog], list[Contract]]" = sources) -> Contract:
        """A source by its name, or any record by `namespace/name`.

        A caller that looks up many passes a cached `listing`, which is read for a name that has no file.
        """
        namespace, _, last = name.rpartition("/")
        if record := self.get(self.source_namespace, name) or (namespace and self.get(namespace, last)):
            return self.proposed.get(record.key, record)
        sources = listing(self)
        if record := by_name(name, ((source.name, source) for source in sources)):
            return self.proposed.get(record.key, record)
        message = unknown("source", name, (source.name for source in sources))
        raise ProjectError(f"{message} `hopcat catalog discover` adds one.")

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keep other writers out. Hold it from reading a record until writing it back."""
        holder = threading.get_ident(), self.root
        if holder in _held:
            yield
            return
        with locked(self.root / ".lock", f"The catalog '{self.name}'"):
            _held.add(holder)
            try:
                yield
            finally:
                _held.remove(holder)

    def put(self, contracts: Iterable[Contract]) -> None:
        """Write the records that changed. If one cannot be stored, none is."""
        with self.lock():
            planned: dict[Path, Record] = {}
            for record in map(record_of, contracts):
                path = self._checked_path(record)
                other = planned.get(path) or (read_record(path) if path.is_file() else None)
                if other and other.key != record.key and (path in planned or self._is_at(other, path)):
                    raise ProjectError(f"{record.key} and {other.key} would share one file. Rename one.")
                if other != record:
                    planned[path] = record
            for folder in {path.parent for path in planned}:
                remove_drafts(folder)
            for path, record in planned.items():
                write_atomically(path, as_json(record))

    def _is_at(self, record: Record, path: Path) -> bool:
        return str(self.path(record.namespace, record.name)).casefold() == str(path).casefold()

    def _checked_path(self, record: Record) -> Path:
        parts = re.split(r"[/\\]", record.key)
        if not record.name.strip() or VERSIONS_FOLDER in parts[:-1] or any(map(_unfit, parts)):
            raise ProjectError(f"{record.key[:300]!r} cannot name a record, because it cannot name its file.")
        return self.path(record.namespace, record.name)

    def delete(self, records: Iterable[Contract]) -> None:
        with self.lock():
            for record in records:
                self.path(record.namespace, record.name).unlink(missing_ok=True)


def _unfit(part: str) -> bool:
    return not part.isprintable() or len(part.encode()) > MAX_NAME_BYTES


def open_catalog(project: Project, name: str | None = None) -> Catalog:
    return Catalog(*project.catalog_folder(name), project.namespace("sources"))


def published_catalog(project: Project, name: str | None = None) -> Catalog:
    """Where this environment keeps what its runs publish for a catalog: in it, or else below its data."""
    catalog = open_catalog(project, name)
    if project.environment.publishes:
        return catalog
    folder = project.data / "published" / quote(catalog.name, safe="").replace(".", "%2E")
    return Catalog(catalog.name, folder, catalog.source_namespace)


def registered_models(project: Project, name: str | None = None) -> list[tuple[str, str]]:
    """The name and file of each model that a load registered, here or in the publishing environment."""
    catalogs = {
        found.root: found for found in (published_catalog(project, name), open_catalog(project, name))
    }
    registry = project.namespace("models-registry")
    records = (record_of(entry) for found in catalogs.values() for entry in found.records(registry))
    return [
        (record.name, record.origin.model_filename)
        for record in records
        if record.origin and record.origin.model_filename
    ]


def catalog_options(project: Project, catalog: Catalog) -> tuple[str, ...]:
    """What a `hopcat catalog` command needs in order to mean this catalog."""
    return () if catalog.name == project.catalog_folder(None)[0] else ("--catalog", catalog.name)


def read_contract(path: Path | str) -> Contract:
    return contract_of(read_record(path))


def read_record(path: Path | str) -> Record:
    content = read_project_file(path).removeprefix(codecs.BOM_UTF8)
    try:
        try:
            return _decode(content)
        except msgspec.ValidationError:  # Hop accepts null for any key, and numbers as text
            return msgspec.convert(_without_nulls(msgspec.json.decode(content)), Record, strict=False)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ProjectError(f"{path} is not a catalog record: {error}.") from error


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value
