"""`hopcat catalog`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from hopcat_core import definitions, sources
from hopcat_core.base.errors import ProjectError
from hopcat_core.base.text import counted
from hopcat_core.catalog import Record, layout_of, list_versions, open_catalog, read_version, tag_version
from hopcat_core.catalog.record import without_secrets
from hopcat_core.cli.output import Group, current_project, progress, say, show, table, typed_path, wants_json
from hopcat_core.definitions import Definition, OutputOptions
from hopcat_core.definitions.definition import location_of
from hopcat_core.project import Project
from hopcat_core.workspace import load_group

SHOWN_ROWS = 100
_SETTINGS = {
    "name": "The contract's name. By default that of the table, file or folder.",
    "namespace": "By default hop/PROJECT/sources.",
    "description": "What the source holds.",
    "record_type": "By default DV_SOURCE.",
    "connection": "A connection in hopcat.yaml.",
    "schema": "By default the connection's.",
    "delivery_type": "CHANGES_ONLY (the default) or FULL_SNAPSHOT, from which deletions are inferred.",
    "source_indicator": "The record source of its rows. By default the contract's name.",
    "source_indicator_field": "The column that holds each row's record source.",
    "group": "A label for the source, which harvests can filter on.",
}
_FILE_SETTINGS = {
    "include_mask": "A regular expression for the file names to read.",
    "exclude_mask": "A regular expression for the file names to leave out.",
    "files": "Read all files as one delivery, only the latest, or each as a delivery.",
    "delimiter": "CSV: a character or 'tab'. By default it is worked out.",
    "enclosure": "CSV: the quote character, or 'none'.",
    "escape": "CSV: the escape character.",
    "encoding": "CSV: by default utf-8.",
    "header_lines": "CSV: the line of the header; 0 for none.",
    "nulls": "CSV: cells that mean null, such as 'NULL,n/a'.",
    "iceberg_uri": "Iceberg: a REST catalog's URL, or a SQL catalog's database URL.",
    "iceberg_warehouse": "Iceberg: the warehouse.",
    "iceberg_snapshot": "Iceberg: a snapshot id.",
    "iceberg_branch": "Iceberg: a branch or tag.",
    "s3_endpoint": "Iceberg: the S3 endpoint.",
    "s3_access_key": "Iceberg: a variable, such as '${S3_ACCESS_KEY}'.",
    "s3_secret_key": "Iceberg: a variable, such as '${S3_SECRET_KEY}'.",
}
_catalog = click.option("--catalog", "catalog_name", metavar="NAME", help="By default the project's first.")
_tag = click.option("--tag", help="Use this version, not the working catalog.")
_dry_run = click.option("--dry-run", is_flag=True, help="Write nothing.")


def _settings(helps: dict[str, str]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for key, text in reversed(helps.items()):
            command = click.option(f"--{key.replace('_', '-')}", default="", help=text)(command)
        return command

    return decorate


def _pairs(_: click.Context, __: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    if any("=" not in value for value in values):
        raise click.BadParameter("write it as NAME=VALUE")
    return dict(value.split("=", 1) for value in values)


@click.group(cls=Group)
def catalog() -> None:
    """Discover, import, read and tag source contracts."""


@catalog.command()
@click.option("--table", "tables", multiple=True, metavar="GLOB", help="By default every table and view.")
@click.option("--prefix", default="", help="Put this before each table's name.")
@click.option("--csv", metavar="PATH", help="A CSV file, folder or glob; also s3://.")
@click.option("--parquet", metavar="PATH", help="A Parquet file, folder or glob; also s3://.")
@click.option("--iceberg", metavar="NAMESPACE.TABLE", help="An Iceberg table; needs --iceberg-uri.")
@click.option("--subfolders", is_flag=True, help="Read the files of subfolders too.")
@_settings(_SETTINGS | _FILE_SETTINGS)
@_catalog
@_dry_run
def discover(
    tables: tuple[str, ...], prefix: str, csv: str | None, parquet: str | None, iceberg: str | None,
    subfolders: bool, catalog_name: str | None, dry_run: bool, **settings: str,
) -> None:  # fmt: skip
    """Write contracts for a database's tables, or one for a file, folder or Iceberg table."""
    if sum(map(bool, (settings["connection"], csv, parquet, iceberg))) != 1:
        raise click.UsageError("Give one of --connection, --csv, --parquet and --iceberg.")
    project = current_project()
    if path := csv or parquet:
        settings |= {"source_type": "CSV" if csv else "PARQUET", "path": typed_path(project, path)}
        settings["include_subfolders"] = "true" if subfolders else ""
    if iceberg:
        namespace, _, name = iceberg.rpartition(".")
        settings |= {"source_type": "ICEBERG", "iceberg_namespace": namespace, "iceberg_table": name}
    with progress("Looking at the source"):
        if connection := settings.pop("connection"):
            records = definitions.discover_tables(
                project, connection, schema=settings.pop("schema"), tables=tables, prefix=prefix,
                settings=Definition(**settings), catalog=catalog_name, write=not dry_run,
            )  # fmt: skip
        else:
            given = Definition(**settings)
            records = [definitions.discover_source(project, given, catalog=catalog_name, write=not dry_run)]
    _list(records)
    _say_written(len(records), dry_run)


@catalog.command("import")
@click.argument("file")
@click.option(
    "--map", "columns", multiple=True, callback=_pairs, metavar="SETTING=COLUMN", help="Name a column."
)
@click.option(
    "--set", "fixed", multiple=True, callback=_pairs, metavar="SETTING=VALUE", help="Any other fallback."
)
@_settings(_SETTINGS)
@click.option("--sheet", default="", help="The sheet of a workbook.")
@click.option("--encoding", default="", help="Of a CSV file; by default utf-8.")
@click.option("--last-wins", is_flag=True, help="Let a record that comes again replace its first group.")
@click.option("--allow-empty", is_flag=True, help="Pass over a record that has no fields.")
@click.option(
    "--status", multiple=True, callback=_pairs, metavar="COLUMN=NAME", help="Rename a status column."
)
@_catalog
@_dry_run
def import_(
    file: str, columns: dict[str, str], fixed: dict[str, str], sheet: str, encoding: str, last_wins: bool,
    allow_empty: bool, status: dict[str, str], catalog_name: str | None, dry_run: bool, **settings: str,
) -> None:  # fmt: skip
    """Write contracts from a data dictionary (.csv, .xlsx), a source model (.hsm) or ODCS (.yaml)."""
    from hopcat_core.definitions.dictionary import meaning
    from hopcat_core.definitions.exchange import import_file

    project = current_project()
    options = OutputOptions(
        catalog=catalog_name, fixed=Definition.of(settings | fixed), columns=columns, write=not dry_run,
        fail_on_no_fields=not allow_empty, last_group_wins=last_wins, status_names=status,
    )  # fmt: skip
    with progress(f"Importing {file}"):
        rows = import_file(
            project, project.path(typed_path(project, file)), options, sheet=sheet, encoding=encoding
        )
    names = options.status_columns
    used = {name.casefold() for name in (*names, *columns.values())}
    if unused := [
        name for row in rows[:1] for name in row if not meaning(name) and name.casefold() not in used
    ]:
        say(f"Columns not used: {', '.join(unused)}. --map gives one a meaning.", fg="yellow")
    show(rows, lambda: table(names, ([row[name] for name in names] for row in rows)))
    _say_written(len({(row[names[2]], row[names[3]]) for row in rows if row[names[0]]}), dry_run)


@catalog.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.argument("names", nargs=-1)
@_catalog
@_tag
def export(file: Path, names: tuple[str, ...], catalog_name: str | None, tag: str | None) -> None:
    """Write contracts, by default all sources, as a data dictionary (.csv, .xlsx) or ODCS (.yaml)."""
    from hopcat_core.definitions.exchange import export_file

    project = current_project()
    records = _chosen(project, catalog_name, tag, names)
    export_file(project, records, file)
    show(
        {"file": file, "records": len(records)},
        lambda: say(f"Wrote {counted(len(records), 'contract')} to {file}."),
    )


@catalog.command("list")
@click.option("--all", "everything", is_flag=True, help="Published tables and models too.")
@_catalog
@_tag
def list_(everything: bool, catalog_name: str | None, tag: str | None) -> None:
    """List the source contracts."""
    project = current_project()
    whole = everything and not tag
    _list(
        open_catalog(project, catalog_name).records() if whole else _chosen(project, catalog_name, tag), whole
    )


@catalog.command("show")
@click.argument("name")
@_catalog
@_tag
def show_(name: str, catalog_name: str | None, tag: str | None) -> None:
    """Show a contract, or any record by NAMESPACE/NAME."""
    [record] = map(without_secrets, _chosen(current_project(), catalog_name, tag, [name]))

    def render() -> None:
        layout = layout_of(record)
        say(record.key, bold=True)
        kind = (
            f"{record.source.source_type}, {record.source.delivery_type}" if record.dv_source else record.type
        )
        say("\n".join(filter(None, (record.description, kind, location_of(record)))) + "\n")
        parents = {
            name: f"{key.parent_table}.{parent}"
            for key in layout.foreign_keys
            for name, parent in zip(key.columns, key.parent_columns, strict=False)
        }
        table(
            ("field", "type", "null", "key", "references", "in source", "description"),
            (
                (c.name, c.type, {True: "yes", False: "no", None: ""}[c.nullable], c.key_position or None,
                 parents.get(c.name), c.source_name, field.description)
                for c, field in zip(layout.columns, record.fields, strict=True)
            ),
        )  # fmt: skip

    show(record, render)


@catalog.command()
@click.argument("name")
@click.option("--field", "fields", multiple=True, help="By default all.")
@click.option("--limit", type=click.IntRange(0), help=f"By default {SHOWN_ROWS} rows, or all with --json.")
@_catalog
@_tag
def read(
    name: str, fields: tuple[str, ...], limit: int | None, catalog_name: str | None, tag: str | None
) -> None:
    """Print a source's rows, in the types of its contract."""
    from hopcat_core.sources.arrow import plain_rows

    project = current_project()
    [record] = _chosen(project, catalog_name, tag, [name])
    capped = limit is None and not wants_json()
    with sources.Session(project) as session:
        found = sources.read(session, record, fields or None, limit=SHOWN_ROWS + 1 if capped else limit)
        names = [column.name for column in found.columns]
        rows = [row for batch in found.batches for row in plain_rows(batch.select(names))]
    show(rows, lambda: table(names, (list(row.values()) for row in rows[: SHOWN_ROWS if capped else None])))
    if capped and len(rows) > SHOWN_ROWS:
        say(f"These are the first {SHOWN_ROWS} rows; --limit shows more.")


@catalog.command()
@click.argument("names", nargs=-1)
@_catalog
@_dry_run
def refresh(names: tuple[str, ...], catalog_name: str | None, dry_run: bool) -> None:
    """Give contracts, by default all, the layout that their sources have now."""
    with progress("Looking at the sources"):
        results = definitions.refresh(current_project(), names, catalog=catalog_name, write=not dry_run)
    rows = ((r.name, *map(", ".join, (r.added, r.removed, r.changed)), r.error) for r in results)
    headers = ("contract", "added", "removed", "changed", "error")
    show(results, lambda: table(headers, rows), ok=not any(each.error for each in results))


@catalog.command("tag")
@click.argument("tag")
@click.argument("group", required=False)
@click.option("--group", "group_option", hidden=True)
@click.option("--description", default="", help="Why this version matters.")
@_catalog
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
@_catalog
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
) -> list[Record]:
    store = open_catalog(project, catalog_name)
    if not tag:
        return [store.find(name) for name in names] or store.sources()
    tagged = read_version(store, tag)
    known = tagged | {record.name: record for record in tagged.values()}
    if missing := [name for name in names if name not in known]:
        raise ProjectError(f"The version {tag} has no contract {missing[0]}.")
    return [known[name] for name in names] or list(tagged.values())


def _list(records: Sequence[Record], by_key: bool = False) -> None:
    rows = [
        {
            "namespace": record.namespace,
            "name": record.name,
            "type": record.source.source_type if record.dv_source else record.type,
            "delivery_type": record.dv_source and record.source.delivery_type,
            "field_count": len(record.fields),
            "location": location_of(without_secrets(record)),
        }
        for record in records
    ]
    headers = ("namespace", "name", "type", "delivery", "fields", "location")
    first = 0 if by_key else 1
    show(rows, lambda: table(headers[first:], (list(row.values())[first:] for row in rows)))


def _say_written(count: int, dry_run: bool) -> None:
    say(f"{'Would write' if dry_run else 'Wrote'} {counted(count, 'contract')}.")
