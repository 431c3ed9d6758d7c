"""`hopcat catalog`, and those of its commands that leave contracts as they are."""

from collections.abc import Sequence
from pathlib import Path

import click

from hopcat_core import sources
from hopcat_core.base.errors import ProjectError
from hopcat_core.base.text import counted
from hopcat_core.catalog import Contract, list_versions, open_catalog, read_version, tag_version
from hopcat_core.catalog.deliveries import in_short
from hopcat_core.catalog.locations import in_words
from hopcat_core.catalog.stored import as_document, without_secrets
from hopcat_core.cli.contracts import catalog_option, discover, import_, refresh, remove, set_, show_records
from hopcat_core.cli.output import Group, current_project, say, show, table, wants_json
from hopcat_core.project import Project
from hopcat_core.workspace import load_group

SHOWN_ROWS = 100
_tag = click.option("--tag", help="Use this version, not the working catalog.")


@click.group(cls=Group, commands=[discover, import_, refresh, set_, remove])
def catalog() -> None:
    """Discover, import, read and tag source contracts."""


@catalog.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.argument("names", nargs=-1)
@catalog_option
@_tag
def export(file: Path, names: tuple[str, ...], catalog_name: str | None, tag: str | None) -> None:
    """Write contracts, by default all sources, as a data dictionary (.csv, .xlsx) or ODCS (.yaml)."""
    from hopcat_core.definitions.exchange import export_file

    project = current_project()
    contracts = _chosen(project, catalog_name, tag, names)
    export_file(project, contracts, file)
    show(
        {"file": file, "records": len(contracts)},
        lambda: say(f"Wrote {counted(len(contracts), 'contract')} to {file}."),
    )


@catalog.command("list")
@click.option("--all", "everything", is_flag=True, help="Published tables and models too.")
@catalog_option
@_tag
def list_(everything: bool, catalog_name: str | None, tag: str | None) -> None:
    """List the source contracts."""
    project = current_project()
    whole = everything and not tag
    show_records(
        open_catalog(project, catalog_name).records() if whole else _chosen(project, catalog_name, tag), whole
    )


@catalog.command("show")
@click.argument("name")
@catalog_option
@_tag
def show_(name: str, catalog_name: str | None, tag: str | None) -> None:
    """Show a contract, or any record by NAMESPACE/NAME."""
    [contract] = map(without_secrets, _chosen(current_project(), catalog_name, tag, [name]))

    def render() -> None:
        layout = contract.layout
        say(contract.key, bold=True)
        kind = f"{contract.kind}, {contract.delivery_type}" if contract.is_source else contract.record_type
        place, where = in_words(contract.location), contract.where and f"where {contract.where}"
        lines = (contract.description, kind, place, where, in_short(contract.deliveries))
        say("\n".join(filter(None, lines)) + "\n")
        personal = {name: f"of {', '.join(of)}" if of else "yes" for name, of in contract.personal.items()}
        derived = {name: f"= {sql}" for name, sql in contract.derived.items()}
        parents = {
            name: f"{key.parent_table}.{parent}"
            for key in layout.foreign_keys
            for name, parent in zip(key.columns, key.parent_columns, strict=False)
        }
        table(
            ("field", "type", "null", "key", "references", "in source", "personal", "description"),
            (
                (c.name, c.type, {True: "yes", False: "no", None: ""}[c.nullable], c.key_position or None,
                 parents.get(c.name), derived.get(c.name, c.source_name),
                 personal.get(c.name), contract.field_descriptions.get(c.name))
                for c in layout.columns
            ),
        )  # fmt: skip

    show(as_document(contract), render)


@catalog.command()
@click.argument("name")
@click.option("--field", "fields", multiple=True, help="By default all.")
@click.option("--limit", type=click.IntRange(0), help=f"By default {SHOWN_ROWS} rows, or all with --json.")
@catalog_option
@_tag
def read(
    name: str, fields: tuple[str, ...], limit: int | None, catalog_name: str | None, tag: str | None
) -> None:
    """Print a source's rows, in the types of its contract."""
    from hopcat_core.sources.arrow import plain_rows

    project = current_project()
    [contract] = _chosen(project, catalog_name, tag, [name])
    capped = limit is None and not wants_json()
    with sources.Session(project) as session:
        found = sources.read(session, contract, fields or None, limit=SHOWN_ROWS + 1 if capped else limit)
        names = [column.name for column in found.columns]
        rows = [row for batch in found.batches for row in plain_rows(batch.select(names))]
    show(rows, lambda: table(names, (list(row.values()) for row in rows[: SHOWN_ROWS if capped else None])))
    if capped and len(rows) > SHOWN_ROWS:
        say(f"These are the first {SHOWN_ROWS} rows; --limit shows more.")


@catalog.command("tag")
@click.argument("tag")
@click.argument("group", required=False)
@click.option("--group", "group_option", hidden=True)
@click.option("--description", default="", help="Why this version matters.")
@catalog_option
def tag_(
    tag: str, group: str | None, group_option: str | None, description: str, catalog_name: str | None
) -> None:
    """Keep the contracts of a group's sources, for good, under TAG."""
    models = load_group(current_project(), group or group_option, catalog=catalog_name)
    version = tag_version(
        models.catalog, tag, models.sources.values(), group=models.name, description=description
    )
    show(version, lambda: say(f"Tagged {counted(version.record_count, 'contract')} as {version.tag}."))


@catalog.command()
@catalog_option
def versions(catalog_name: str | None) -> None:
    """List the version tags, oldest first."""
    found = list_versions(open_catalog(current_project(), catalog_name))
    rows = (
        (
            v.tag,
            (v.created_at or "")[:19],
            v.scope and v.scope.resource_definition_group,
            v.record_count,
            v.description,
        )
        for v in found
    )
    show(found, lambda: table(("tag", "created (UTC)", "group", "contracts", "description"), rows))


def _chosen(
    project: Project, catalog_name: str | None, tag: str | None, names: Sequence[str] = ()
) -> list[Contract]:
    store = open_catalog(project, catalog_name)
    if not tag:
        return [store.find(name) for name in names] or store.sources()
    tagged = read_version(store, tag)
    known = tagged | {contract.name: contract for contract in tagged.values()}
    if missing := [name for name in names if name not in known]:
        raise ProjectError(f"The version {tag} has no contract {missing[0]}.")
    return [known[name] for name in names] or list(tagged.values())
