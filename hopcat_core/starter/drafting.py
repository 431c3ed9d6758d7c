"""Writes a drafted vault to a file and lists it in a group."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from pathlib import Path

from msgspec import structs

from hopcat_core.base.errors import HopcatError, ProjectError, unknown
from hopcat_core.base.files import read_project_file, write_atomically
from hopcat_core.base.names import matching
from hopcat_core.base.text import one_line
from hopcat_core.catalog import Catalog, Contract
from hopcat_core.catalog.locations import DERIVED
from hopcat_core.hop.feed_contracts import Definitions, feed_contracts, field_origins, store_feeds
from hopcat_core.hop.hsm import read_source_model
from hopcat_core.models import ModelSet
from hopcat_core.models.generate import Draft, draft_vault
from hopcat_core.models.generate_keys import Entity, Relationship, from_contracts, from_relationships
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.vault import Recipe, key_fields
from hopcat_core.project import WAREHOUSE, Project
from hopcat_core.starter import sensitive
from hopcat_core.starter.editing import flow
from hopcat_core.starter.groups import add_model, chosen_group
from hopcat_core.starter.schemas import schema_line
from hopcat_core.workspace import YAML_SUFFIXES, load_models

USUAL_PATH = "models/vault.yaml"
_MARK = "# Drafted by `hopcat model generate`, which never overwrites it once it is edited: "
_WIDTH = 100


@dataclass(frozen=True)
class Generated:
    path: str
    group: str
    hubs: list[str]
    links: list[str]
    satellites: list[str]
    skipped: list[str]
    """Each says what was left out, and why."""
    without_deletions: list[str]
    """The database tables whose contracts say that they hold only changes, so that no deletion is tracked."""
    credentials: list[str]
    """The fields that were left out because their names look like credentials, as `source.field`."""
    likely_personal: dict[str, list[str]]
    """By contract, the drafted fields whose names look personal, and that are not marked yet."""


def generate_model(
    project: Project,
    *,
    sources: Sequence[str] = (),
    source_model: Path | None = None,
    output: Path | None = None,
    group: str | None = None,
) -> Generated:
    """Draft a vault from the keys of the contracts that match the globs `sources`, by default all.

    From a source model, its feeds that have no contract yet get one. Sources that the group's other
    models read are left out.
    """
    path = (output or project.home / USUAL_PATH).resolve()
    if path.suffix.lower() not in YAML_SUFFIXES:
        raise ProjectError(f"A draft is YAML, so {path.name} must end in .yaml.")
    before = read_project_file(path) if path.exists() else None
    if before is not None and not _is_untouched(before):
        raise ProjectError(f"{path} holds your own edits. Draft into another file with --output.")
    name, settings = chosen_group(project, group)
    listed = [file for file in settings.data_vault if project.path(file).resolve() != path]
    others = load_models(
        project, name, structs.replace(settings, data_vault=listed, business_vault=[], dimensional=[])
    )
    catalog, read = others.catalog, {contract.name for contract in others.sources.values()}
    entities, new = (
        _of_source_model(project, catalog, source_model)
        if source_model
        else (_of_catalog(project, catalog), [])
    )
    contracts = {contract.name: contract for contract in (*new, *catalog.sources())}
    secret = {name: sensitive.credentials(contract) for name, contract in contracts.items()}
    entities = [_without(entity, secret.get(entity.name, ())) for entity in entities]
    chosen = _matching(entities, sources)
    taken, hubs = (table.physical for table in others.tables), _hubs_of(others, entities)
    draft = draft_vault([entity for entity in chosen if entity.name not in read], taken, hubs)
    draft.skipped += (
        f"{entity.name}: another model of the group reads it." for entity in chosen if entity.name in read
    )
    if not (draft.hubs or draft.links or draft.satellites):
        reasons = (
            "".join(f"\n  {reason}" for reason in draft.skipped) or " `hopcat catalog discover` adds sources."
        )
        raise NothingToDraft(f"There is no source with a key to draft a vault from.{reasons}")
    used = [contracts[e.name] for e in chosen if e.key and e.name not in read and e.name in contracts]
    left_out = [
        f"{c.name}.{name}" for c in used for name in secret[c.name] if name not in c.layout.primary_key
    ]
    note = (
        f"# Left out, since they look like credentials: {one_line(', '.join(left_out))}\n" if left_out else ""
    )
    body = schema_line(project.home, path, "data_vault") + note + _text(draft, _shared_settings(others))
    new = store_feeds(catalog, new) if new else []
    write_atomically(path, f"{body}{_MARK}{_digest(body)}\n")
    try:
        listing = add_model(project, path, name)
    except HopcatError:
        catalog.delete(new)
        if before is None:
            path.unlink()
        else:
            write_atomically(path, before)
        raise
    drafted = {satellite["source"] for satellite in draft.satellites.values()}
    tables = (contract for contract in catalog.sources() if contract.kind == "DATABASE")
    changes = [contract.name for contract in tables if contract.name in drafted and not contract.is_snapshot]
    personal = {c.name: fields for c in used if (fields := sensitive.likely_personal(c))}
    return Generated(
        listing.path, name, [*draft.hubs], [*draft.links], [*draft.satellites], draft.skipped, changes,
        left_out, personal,
    )  # fmt: skip


def _without(entity: Entity, fields: Sequence[str]) -> Entity:
    return replace(entity, fields=tuple(name for name in entity.fields if name not in fields))


class NothingToDraft(ProjectError):
    """No source has a key."""


def _hubs_of(models: ModelSet, entities: Sequence[Entity]) -> dict[Entity, str]:
    """For each entity, the hub that these models fill from its primary key."""
    hubs = {
        (feed.source.casefold(), key_fields(feed)): table.name
        for table in reversed(models.tables)
        if isinstance(table, Hub) and table.managed
        for feed in table.feeds
    }
    return {entity: hub for entity in entities if (hub := hubs.get((entity.name.casefold(), entity.key)))}


def _digest(body: str) -> str:
    return hashlib.sha256(body.encode()).hexdigest()[:12]


def _is_untouched(content: bytes) -> bool:
    body, _, digest = content.decode(errors="replace").replace("\r\n", "\n").rpartition(_MARK)
    return digest.strip() == _digest(body)


def _matching(entities: list[Entity], globs: Sequence[str]) -> list[Entity]:
    names, chosen = [entity.name for entity in entities], set()
    for glob in globs:
        if not (found := matching(glob, names)):
            raise ProjectError(unknown("source", glob, names))
        chosen.update(found)
    return [entity for entity in entities if entity.name in chosen or not globs]


def _of_catalog(project: Project, catalog: Catalog) -> list[Entity]:
    contracts = [contract for contract in catalog.records(catalog.source_namespace) if contract.is_source]
    return from_contracts(contracts, cache(partial(_default_schema, project)))


def _default_schema(project: Project, name: str) -> str:
    """As far as it can be known without connecting."""
    try:
        connection = project.connection(name)
    except ProjectError:
        return ""
    usual = {"postgresql": "public", "duckdb": "main", "mysql": connection.database}
    return connection.schema or usual.get(connection.dialect, "")


def _of_source_model(project: Project, catalog: Catalog, path: Path) -> tuple[list[Entity], list[Contract]]:
    """The entities, and the contracts that the catalog lacks."""
    model, feeds = read_source_model(project, path), feed_contracts(project, path)
    contracts = {feed.name: contract for feed, contract in zip(model.feeds, feeds, strict=True)}
    keys = {tuple((r.name, column) for column in r.layout.primary_key): n for n, r in contracts.items()}
    relationships, definitions = list(model.relationships), Definitions(project)
    for name, contract in contracts.items():  # a feed that has a table's key describes that table's rows
        key = contract.layout.primary_key
        if key and contract.kind in DERIVED:
            origins = field_origins(definitions, contract)
            beneath = tuple(origin for column in key for origin in origins[column])
            if beneath in keys and len(beneath) == len(key):
                relationships.append(Relationship("", name, keys[beneath], key, tuple(c for _, c in beneath)))
    stored = {name: catalog.get(contract.namespace, contract.name) for name, contract in contracts.items()}
    entities = from_relationships(
        {name: stored[name] or contract for name, contract in contracts.items()}, relationships
    )
    return entities, [contract for name, contract in contracts.items() if not stored[name]]


def _shared_settings(models: ModelSet) -> dict[str, object]:
    """Those of the group's other vault models that a draft must have too, to point at their hubs."""
    hub = next((table for table in models.tables if isinstance(table, Hub)), None)
    recipe, usual = asdict(hub.rules.recipe if hub else Recipe()), asdict(Recipe())
    hash_ = {
        key.replace("null", "placeholder"): value for key, value in recipe.items() if value != usual[key]
    }
    connection = next((table.target.connection for table in models.tables), WAREHOUSE)
    return {"connection": "" if connection == WAREHOUSE else connection, "hash": hash_}


def _text(draft: Draft, shared: dict[str, object]) -> str:
    lines = [f"{key}: {flow(value)}" for key, value in shared.items() if value]
    for section in ("hubs", "links", "satellites"):
        if tables := getattr(draft, section):
            lines.append(f"\n{section}:")
        for name, settings in tables.items():
            lines.append(f"  {flow(name)}:")
            for key, value in settings.items():
                line = f"    {key}: {flow(value)}"
                if len(line) > _WIDTH and isinstance(value, list):
                    items = (flow(item)[1:-1] if isinstance(item, dict) else flow(item) for item in value)
                    line = "\n      - ".join((f"    {key}:", *items))
                lines.append(line)
    return "\n".join(lines) + "\n\n"
