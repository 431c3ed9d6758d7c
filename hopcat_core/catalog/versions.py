"""Version tags: immutable copies of a group's contracts, in Hop's layout."""

import hashlib
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.files import as_json, read_json, user_name, write_atomically
from hopcat_core.catalog.contract import Contract
from hopcat_core.catalog.store import VERSIONS_FOLDER, Catalog, read_contract
from hopcat_core.catalog.stored import record_of, without_secrets

MAX_TAG_LENGTH = 100


class Scope(msgspec.Struct, rename="camel", frozen=True):
    resource_definition_group: str | None = None
    namespaces: list[str] = []
    record_keys: list[str] = []


class Version(msgspec.Struct, rename="camel", frozen=True):
    tag: str
    snapshot_id: str
    created_at: str | None = None
    created_by: str | None = None
    description: str | None = None
    scope: Scope | None = None
    record_count: int = 0
    content_hash: str | None = None


class _Index(msgspec.Struct, rename="camel"):
    schema_version: int = 1
    versions: list[Version] = []


def list_versions(catalog: Catalog) -> list[Version]:
    """The catalog's tagged versions, oldest first."""
    path = _index_path(catalog)
    return read_json(path, _Index, "a list of versions").versions if path.exists() else []


def read_version(catalog: Catalog, tag: str) -> dict[str, Contract]:
    """The records of a tag, by key."""
    versions = {version.tag: version for version in list_versions(catalog)}
    if (version := versions.get(tag.strip())) is None:
        raise ProjectError(f"The catalog '{catalog.name}' has an {unknown('version tag', tag, versions)}")
    folder = _snapshot(catalog, version.snapshot_id) / "records"
    contracts = [read_contract(path) for path in sorted(folder.rglob("*.json"))]
    if len(contracts) < version.record_count:
        raise ProjectError(
            f"The version {tag} has {len(contracts)} of its {version.record_count} records. Restore {folder}."
        )
    return {contract.key: contract for contract in contracts}


def tag_version(
    catalog: Catalog, tag: str, contracts: Iterable[Contract], *, group: str, description: str = ""
) -> Version:
    tag, contracts = tag.strip(), sorted(map(without_secrets, contracts), key=lambda contract: contract.key)
    if not tag or len(tag) > MAX_TAG_LENGTH or re.search(r"[/\\]|\.\.", tag):
        raise ProjectError(f"A tag has 1 to {MAX_TAG_LENGTH} characters, and no /, \\ or '..'.")
    if not contracts:
        raise ProjectError(f"The group '{group}' reads no source, so there is nothing to tag.")
    paths = (
        catalog.path(contract.namespace, contract.name).relative_to(catalog.root).as_posix()
        for contract in contracts
    )
    files = dict(sorted(zip(paths, map(as_json, map(record_of, contracts)), strict=True)))
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    version = Version(
        tag,
        f"{now.replace(':', '').replace('.', '-')}-{re.sub(r'[^a-z0-9._-]+', '-', tag.lower())}",
        now,
        user_name(),
        description,
        Scope(
            group,
            sorted({contract.namespace for contract in contracts}),
            [contract.key for contract in contracts],
        ),
        len(contracts),
        "sha256:"
        + hashlib.sha256(b"".join(path.encode() + data for path, data in files.items())).hexdigest(),
    )
    with catalog.lock():
        versions = list_versions(catalog)
        if any(earlier.tag == tag for earlier in versions):
            raise ProjectError(f"The tag {tag} exists, and a tag never changes. Choose another.")
        folder = _snapshot(catalog, version.snapshot_id)
        for path, content in files.items():
            write_atomically(folder / "records" / path, content)
        manifest = msgspec.to_builtins(version) | {"recordRelativePaths": list(files)}
        write_atomically(folder / "manifest.json", as_json(manifest))
        # Last, since only this makes it a version.
        write_atomically(_index_path(catalog), as_json(_Index(versions=[*versions, version])))
    return version


def _index_path(catalog: Catalog) -> Path:
    return catalog.root / VERSIONS_FOLDER / "versions.json"


def _snapshot(catalog: Catalog, snapshot_id: str) -> Path:
    return catalog.root / VERSIONS_FOLDER / "snapshots" / re.sub(r"[/\\]|\.\.", "_", snapshot_id)
