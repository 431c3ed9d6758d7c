"""Contracts from live sources."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple

from msgspec.structs import replace

from hopcat_core import sources
from hopcat_core.base.errors import ProjectError, SourceError
from hopcat_core.base.layout import Layout
from hopcat_core.catalog import Catalog, Contract, InDatabase, open_catalog
from hopcat_core.catalog.locations import DERIVED, TEXT_KINDS, in_words, is_sql_file
from hopcat_core.catalog.settings import Definition, configured, expanded, new_contract, settings_of
from hopcat_core.catalog.store import catalog_options
from hopcat_core.catalog.stored import stamped
from hopcat_core.definitions.accept import accepted, newest_layout
from hopcat_core.definitions.comments import with_comments
from hopcat_core.definitions.deliveries import with_deliveries
from hopcat_core.definitions.derived import typed
from hopcat_core.definitions.editing import readers, with_key
from hopcat_core.definitions.paths import with_folder_settings
from hopcat_core.definitions.renames import NO_ANSWERS, Answers, may_hide_rename
from hopcat_core.ops.looks import note_looks
from hopcat_core.project import Project
from hopcat_core.sources.database import as_declared, list_tables
from hopcat_core.sources.files.file import COMPRESSIONS

_NO_SETTINGS = Definition()


@dataclass(frozen=True)
class Refreshed:
    """What a refresh did to one contract. With an `error`, the contract is unchanged."""

    name: str
    added: Sequence[str] = ()
    removed: Sequence[str] = ()
    changed: Sequence[str] = ()
    error: str = ""


class _Discovered(NamedTuple):
    """One discovery of one source."""

    stored: Contract | None
    """The contract as the catalog has it."""
    contract: Contract
    """The contract with the settings that discovery used."""
    found: sources.Discovery


def discover_tables(
    project: Project,
    connection: str,
    *,
    schema: str = "",
    tables: Sequence[str] = (),
    catalog: str | Catalog | None = None,
    prefix: str = "",
    settings: Definition = _NO_SETTINGS,
    key: Sequence[str] = (),
    answers: Answers = NO_ANSWERS,
    write: bool = True,
) -> list[Contract]:
    """Write a contract for each table that matches one of the globs `tables`, by default for all.

    A new contract is named `prefix` plus the table's name. Tables that this login cannot read at all are
    left out, as are hopcat's own. `key` declares a primary key for a table that has none.
    """
    store, server = _store(project, catalog), project.connection(connection)
    settings, prefix = expanded(project, settings), project.variables.shown(prefix, "the prefix")
    found, default_schema = list_tables(server, project.variables.expand(schema, "the schema"), tables)
    found = {
        name: discovery
        for name, discovery in found.items()
        if name in tables or not name.startswith("hopcat_")
    }
    readable = {name: discovery for name, discovery in found.items() if discovery.layout}
    if errors := [
        discovery.error
        for name, discovery in found.items()
        if discovery.error and (name in tables or not readable)
    ]:
        raise errors[0]
    if settings.name and len(readable) > 1:
        raise ProjectError(f"One name cannot serve {len(readable)} tables. Use a prefix, or name one table.")

    def place(contract: Contract) -> tuple[str, ...] | None:
        at = contract.location
        if not isinstance(at, InDatabase) or contract.record_type != (settings.record_type or "DV_SOURCE"):
            return None
        texts = (at.connection, at.schema or default_schema, at.table)
        owner, *rest = (project.variables.expand(text, contract.name) for text in texts)
        return owner.casefold(), *rest

    namespace = settings.namespace or store.source_namespace
    looks: list[_Discovered] = []
    with store.lock():
        existing = {
            contract.name: contract
            for contract in store.records(namespace)
            if contract.namespace == namespace
        }
        at_place = {place(contract): contract for contract in existing.values()}
        for table, discovery in readable.items():
            here = (server.name.casefold(), discovery.schema, table)
            name = settings.name or prefix + re.sub(r"[/\\\x00-\x1f]", "_", table)
            old = existing.get(name)
            if old and not settings.name and place(old) != here and in_words(old.location):
                if here not in at_place:
                    raise _name_taken(old, f"{discovery.schema}.{table} on {server.name}")
                old = at_place[here]
            old = old or (None if settings.name or prefix else at_place.get(here))
            given = replace(settings, name=old.name if old else name)
            contract = old or new_contract(namespace, given)
            if not old or place(old) != here:
                contract = replace(contract, location=None)
                given = replace(given, connection=server.name, schema=schema, table=table)
                given = replace(given, source_type="DATABASE" if contract.is_source else "")
            contract = configured(project, contract, given)
            look = _Discovered(old, contract, as_declared(server, discovery, contract))
            if old and not {own.physical for own in old.layout.columns} <= set(discovery.required().names):
                # A closer look tells a column that is gone from one that this login may not read.
                look = look._replace(found=sources.discover(project, [contract])[contract.key])
            looks.append(look)
            existing[contract.name] = contract
        return _written(project, store, looks, key, answers, write)


def discover_source(
    project: Project,
    definition: Definition,
    *,
    key: Sequence[str] = (),
    answers: Answers = NO_ANSWERS,
    catalog: str | Catalog | None = None,
    write: bool = True,
) -> Contract:
    """Write the contract of one file, folder, table, query or function, by default under the source's
    name."""
    store, definition = _store(project, catalog), expanded(project, definition)
    name = definition.name or definition.iceberg_table or definition.table
    name = name or definition.function.partition(":")[2]
    name = name or (PurePosixPath(definition.query).stem if is_sql_file(definition.query) else "")
    path = re.sub(rf"(?i)\.({'|'.join(COMPRESSIONS)})$", "", definition.path or definition.folder)
    name = name or re.sub(r"[-_. ]*[*?].*", "", PurePosixPath(path).stem)
    if not name:
        raise ProjectError("Give this source a name (--name).")
    named = replace(definition, name=name if definition.name else project.variables.shown(name, "the name"))
    named, namespace = with_folder_settings(project, named), named.namespace or store.source_namespace
    with store.lock():
        old = store.get(namespace, named.name)
        contract = configured(project, old or new_contract(namespace, named), named)
        if old and not definition.name and in_words(old.location) not in ("", in_words(contract.location)):
            raise _name_taken(old, in_words(contract.location))
        [look] = _looks(project, [contract])
        return _written(project, store, [look._replace(stored=old)], key, answers, write)[0]


def refresh(
    project: Project,
    names: Sequence[str] = (),
    *,
    answers: Answers = NO_ANSWERS,
    catalog: str | Catalog | None = None,
    write: bool = True,
) -> list[Refreshed]:
    """Give the named contracts, by default all, the layout that their sources have now.

    A contract that would lose a field and gain a column stays as it is, unless `answers` say whether that
    is a rename.
    """
    store = _store(project, catalog)
    with store.lock():
        looks = _looks(project, [store.find(name) for name in names] or store.sources())
        results = _accept_all(project, store, looks, answers)
        if write:
            _put(project, store, looks, results)
    return [_difference(look.stored or look.contract, new) for look, new in zip(looks, results, strict=True)]


def looked_at(
    project: Project, store: Catalog, contracts: Sequence[Contract]
) -> list[Contract | SourceError]:
    """Each record with its source's layout, or why it has none. Nothing is written."""
    return _accept_all(project, store, _looks(project, contracts), NO_ANSWERS)


def _looks(project: Project, contracts: Sequence[Contract]) -> list[_Discovered]:
    prepared = [_guessed(project, contract) for contract in contracts]
    found = sources.discover(project, [ready for ready in prepared if isinstance(ready, Contract)])
    return [
        _Discovered(contract, ready, found[ready.key])
        if isinstance(ready, Contract)
        else _Discovered(contract, contract, sources.Discovery(error=ready))
        for contract, ready in zip(contracts, prepared, strict=True)
    ]


def _written(
    project: Project,
    store: Catalog,
    looks: Sequence[_Discovered],
    key: Sequence[str],
    answers: Answers,
    write: bool,
) -> list[Contract]:
    """Write the contracts of all these looks, or raise and write none."""
    contracts = []
    for look, result in zip(looks, _accept_all(project, store, looks, answers), strict=True):
        if isinstance(result, SourceError):
            raise result
        keyed = with_key(typed(result, look.stored), key)
        contracts.append(stamped(with_deliveries(keyed, look.stored), look.stored))
    if write:
        _put(project, store, looks, contracts)
    return contracts


def _put(
    project: Project, store: Catalog, looks: Sequence[_Discovered], results: Sequence[Contract | SourceError]
) -> None:
    written = [(new, look) for look, new in zip(looks, results, strict=True) if isinstance(new, Contract)]
    store.put(contract for contract, _ in written)
    note_looks(project, ((store.name, contract, look.found) for contract, look in written))


def _guessed(project: Project, contract: Contract) -> Contract | SourceError:
    if contract.kind not in TEXT_KINDS:
        return contract
    from hopcat_core.sources.files.guess import with_guessed_fields, with_room

    try:
        return (with_room if contract.layout.columns else with_guessed_fields)(project, contract)
    except SourceError as error:
        return contract if contract.layout.columns else error


def _accept_all(
    project: Project, store: Catalog, looks: Sequence[_Discovered], answers: Answers
) -> list[Contract | SourceError]:
    """Each contract with its live layout and comments, or the error or open question that prevents it."""
    newest = [_newest(project, look) for look in looks]
    renames = answers.renames_by_source({pair[0].key: pair for pair in newest if isinstance(pair, tuple)})
    results: list[Contract | SourceError] = []
    renaming = bool(renames)
    for look, pair in zip(looks, newest, strict=True):
        if isinstance(pair, SourceError):
            results.append(pair)
            continue
        contract, live = pair
        result = accepted(contract, live, renames.get(contract.key))
        question = ""
        if may_hide_rename(contract, result) and not _moves_unread(project, store, look):
            question = answers.question(contract, result, _refresh_command(project, store, look))
        renaming = renaming or bool(question)
        results.append(SourceError(question) if question else result)
    results = [
        stamped(result, look.stored) if isinstance(result, Contract) else result
        for look, result in zip(looks, with_comments(project, results), strict=True)
    ]
    if not renaming:
        return results
    return [_unless_lost_beneath(look.contract, result) for look, result in zip(looks, results, strict=True)]


def _moves_unread(project: Project, store: Catalog, look: _Discovered) -> bool:
    """Whether a contract that no model reads goes to another source, and so has no history to keep."""
    if look.stored is None or in_words(look.stored.location) == in_words(look.contract.location):
        return False
    with suppress(ProjectError):  # a group that does not open may read it
        return not any(readers(project, store, [look.stored]))
    return False


def _refresh_command(project: Project, store: Catalog, look: _Discovered) -> list[str]:
    """The command that repeats this discovery; empty if the catalog does not hold these settings yet."""
    stored = look.stored
    if stored is None or settings_of(stored) != settings_of(look.contract):
        return []
    elsewhere = stored.namespace != store.source_namespace and store.get(stored.namespace, stored.name)
    name = stored.key if elsewhere else stored.name
    return ["hopcat", "catalog", "refresh", name, *catalog_options(project, store)]


def _unless_lost_beneath(contract: Contract, result: Contract | SourceError) -> Contract | SourceError:
    """The result, or an error if a derived feed would lose a field.

    A feed seems to lose a column that was renamed in its table, until that table's contract follows.
    """
    if contract.kind in DERIVED and (lost := _difference(contract, result).removed):
        return SourceError(
            f"{contract.name} is left as it was, since {', '.join(lost)} may only be renamed in its table. "
            "Refresh it again once that is settled."
        )
    return result


def _newest(project: Project, look: _Discovered) -> tuple[Contract, Layout] | SourceError:
    """The contract and the layout to accept."""
    contract, found = look.contract, look.found
    if found.layout is None:
        return found.error or SourceError(f"{contract.name} could not be looked at.")
    contract, layout, odd_files = newest_layout(project, contract, found.layout, found.odd_files)
    if odd_files:
        name, odd = next(iter(odd_files.items()))
        pairs = (
            {f"{column.name} {column.type}" for column in compared.columns} for compared in (odd, layout)
        )
        return SourceError(
            f"The files of {contract.name} do not have one layout: {name} differs in "
            f"{', '.join(sorted(set.symmetric_difference(*pairs)))}. Leave it out with --exclude-mask. "
            "Or, if the latest file holds all rows, read only that one with --files latest."
        )
    return contract, layout


def _difference(old: Contract, new: Contract | SourceError) -> Refreshed:
    if isinstance(new, SourceError):
        return Refreshed(old.name, error=str(new))
    before, after = (
        {
            column.name: (column.type, column.nullable, column.key_position, column.physical)
            for column in contract.layout.columns
        }
        for contract in (old, new)
    )
    return Refreshed(
        old.name,
        [name for name in after if name not in before],
        [name for name in before if name not in after],
        [name for name in after if before.get(name, after[name]) != after[name]],
    )


def _store(project: Project, catalog: str | Catalog | None) -> Catalog:
    return catalog if isinstance(catalog, Catalog) else open_catalog(project, catalog)


def _name_taken(old: Contract, other: str) -> ProjectError:
    return ProjectError(
        f"The contract {old.name} is for {in_words(old.location)}, so {other} needs another name. "
        f"Use --prefix or --name; --name {old.name} moves the contract."
    )
