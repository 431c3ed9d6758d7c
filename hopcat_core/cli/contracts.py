"""The commands of `hopcat catalog` that change contracts."""

from collections.abc import Callable, Sequence
from typing import Any

import click

from hopcat_core import definitions
from hopcat_core.base.text import counted
from hopcat_core.catalog import Contract
from hopcat_core.catalog.locations import in_words, is_sql_file
from hopcat_core.catalog.stored import without_secrets
from hopcat_core.cli.output import (
    Command,
    current_project,
    progress,
    say,
    show,
    table,
    typed_path,
)
from hopcat_core.definitions import Answers, Definition, OutputOptions
from hopcat_core.definitions.paths import kind_at

_SETTINGS = {
    "name": "The contract's name. By default that of the table, file or folder.",
    "namespace": "By default hop/PROJECT/sources.",
    "description": "What the source holds.",
    "record_type": "By default DV_SOURCE.",
    "connection": "A connection in hopcat.yaml.",
    "schema": "By default the connection's.",
    "query": "A SELECT on the connection, or a .sql file that holds one.",
    "function": "A Python function that gives the rows, as module:name.",
    "delivery_type": "CHANGES_ONLY (the default) or FULL_SNAPSHOT, from which deletions are inferred.",
    "source_indicator": "The record source of its rows. By default the contract's name.",
    "source_indicator_field": "The column that holds each row's record source.",
    "group": "A label for the source, which harvests can filter on.",
    "max_deleted": "Hold a delivery that deletes more of a table's keys. By default 1/3; 100% is no limit.",
    "max_emptied": "Hold a delivery that empties more of a field's values. By default 90%; 100% is no limit.",
    "min_rows": "Hold a delivery only if this many rows are at stake. By default 20.",
    "filtered_rows": "Accept that a row policy hides rows. Give the id that `hopcat gate` shows for it.",
    "where": "A SQL condition, such as \"region = 'EU'\". A row that does not meet it counts as absent.",
    "cursor": "Read only the rows in which this field has grown. It also orders a change feed.",
    "look_back": "How far before the cursor to read, such as 90m or 500. By default an hour, or 1000.",
    "reconcile": "How often to read all rows despite a cursor or position: 1d, say, or never. By default 7d.",
    "operation": "The field of a change feed that says insert, update or delete.",
    "as_of": "The field that dates each row, or a date mask such as yyyy-MM-dd in each file's name.",
    "file_field": "Add a field of this name, which holds the name of each row's file.",
    "reject_rows": "Set aside up to so many rows with a bad value, such as 100 or 1%, and load the rest.",
    "expect_every": "The source is late after so long without news, such as 6h or 1d.",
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
    "nulls": "CSV, Excel: cells that mean null, such as 'NULL,n/a'.",
    "sheet": "Excel: by default the sheet that has the contract's columns.",
    "records": "JSON: the array that holds the records, such as data, in a document that is an envelope.",
    "explode": "JSON: an array in each record, such as lines, whose elements become the rows.",
    "optional": "JSON: keys that a file may lack, such as 'note,address'.",
    "iceberg_uri": "Iceberg: the URL of a REST or SQL catalog, or a catalog's name in .pyiceberg.yaml.",
    "iceberg_warehouse": "Iceberg: the warehouse.",
    "iceberg_snapshot": "Iceberg: a snapshot id.",
    "iceberg_branch": "Iceberg: a branch or tag.",
    "s3_endpoint": "Iceberg: the S3 endpoint.",
    "s3_access_key": "Iceberg: a variable, such as '${S3_ACCESS_KEY}'.",
    "s3_secret_key": "Iceberg: a variable, such as '${S3_SECRET_KEY}'.",
}
_FIELD_SETTINGS = {
    "field_description": "What the field holds, in place of the source's comment.",
    "type": "A SQL type, such as text or 'decimal(12,3)'.",
    "format": "A Java date mask, such as dd.MM.yyyy.",
    "decimal_symbol": "Such as ','.",
    "grouping_symbol": "Such as '.'.",
    "currency_symbol": "Such as '€'.",
}
_IDENTITY = ("name", "namespace", "record_type")

catalog_option = click.option(
    "--catalog", "catalog_name", metavar="NAME", help="By default the project's first."
)
_dry_run = click.option("--dry-run", is_flag=True, help="Write nothing.")

_key = click.option(
    "--key",
    multiple=True,
    metavar="FIELD",
    callback=lambda _, __, texts: [name.strip() for text in texts for name in text.split(",")],
    help="Declare a primary key for a file, a view or a table that has none. Repeatable.",
)


def _settings(helps: dict[str, str]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for key, text in reversed(helps.items()):
            command = click.option(f"--{key.replace('_', '-')}", default="", help=text)(command)
        return command

    return decorate


def _pairs(_: click.Context, option: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    if any("=" not in value for value in values):
        raise click.BadParameter(f"write it as {option.metavar}")
    return dict(value.split("=", 1) for value in values)


rename_option = click.option(
    "--rename", "renames", multiple=True, callback=_pairs, metavar="FIELD=COLUMN",
    help="Keep a field, from a new column.",
)  # fmt: skip
drop_option = click.option(
    "--drop", "drops", multiple=True, metavar="FIELD", help="Say that a lost field was not renamed."
)


@click.command(cls=Command)
@click.option("--table", "tables", multiple=True, metavar="GLOB", help="By default every table and view.")
@click.option("--prefix", default="", help="Put this before each table's name.")
@click.option(
    "--file", metavar="PATH", help="A CSV, Parquet, JSON or Excel file, folder or glob; also s3://."
)
@click.option("--csv", metavar="PATH", help="As --file, for CSV with any extension.")
@click.option("--parquet", metavar="PATH", help="As --file, for Parquet with any extension.")
@click.option("--iceberg", metavar="NAMESPACE.TABLE", help="An Iceberg table; needs --iceberg-uri.")
@click.option("--subfolders", is_flag=True, help="Read the files of subfolders too.")
@_key
@rename_option
@drop_option
@_settings(_SETTINGS | _FILE_SETTINGS)
@catalog_option
@_dry_run
def discover(
    tables: tuple[str, ...], prefix: str, file: str | None, csv: str | None, parquet: str | None,
    iceberg: str | None, subfolders: bool, key: list[str], renames: dict[str, str], drops: tuple[str, ...],
    catalog_name: str | None, dry_run: bool, **settings: str,
) -> None:  # fmt: skip
    """Write contracts for a database's tables, or one for a query, function, file or Iceberg table."""
    if sum(map(bool, (settings["connection"], settings["function"], file, csv, parquet, iceberg))) != 1:
        raise click.UsageError(
            "Give one of --connection, --function, --file, --csv, --parquet and --iceberg."
        )
    if settings["query"] and (tables or not settings["connection"]):
        raise click.UsageError("--query goes with --connection, and without --table.")
    project, answers = current_project(), Answers(renames, drops)
    if is_sql_file(settings["query"]):
        settings["query"] = typed_path(project, settings["query"])
    if path := file or csv or parquet:
        settings["path"] = typed_path(project, path)
        settings["source_type"] = (
            "CSV" if csv else "PARQUET" if parquet else kind_at(project, settings["path"])
        )
        settings["include_subfolders"] = "true" if subfolders else ""
    if iceberg:
        namespace, _, name = iceberg.rpartition(".")
        settings |= {"source_type": "ICEBERG", "iceberg_namespace": namespace, "iceberg_table": name}
    with progress("Looking at the source"):
        if not settings["query"] and (connection := settings.pop("connection")):
            contracts = definitions.discover_tables(
                project, connection, schema=settings.pop("schema"), tables=tables, prefix=prefix,
                settings=Definition(**settings), key=key, answers=answers, catalog=catalog_name,
                write=not dry_run,
            )  # fmt: skip
        else:
            given = Definition(**settings)
            contracts = [
                definitions.discover_source(
                    project, given, key=key, answers=answers, catalog=catalog_name, write=not dry_run
                )
            ]
    show_records(contracts)
    _say_written(len(contracts), dry_run)


@click.command("set", cls=Command)
@click.argument("names", nargs=-1, required=True, metavar="GLOB...")
@_key
@click.option(
    "--field", "fields", multiple=True, help="What the options up to --currency-symbol are for. Repeatable."
)
@click.option("--personal", is_flag=True, help="Mark the field as personal data.")
@click.option(
    "--of", "owner", multiple=True, metavar="FIELD",
    help="With --personal: the key that says whose it is, where a row has several. Repeatable.",
)  # fmt: skip
@click.option("--expression", default="", metavar="SQL", help="Derive the field from others, or a constant.")
@_settings(_FIELD_SETTINGS)
@_settings({key: text for key, text in (_SETTINGS | _FILE_SETTINGS).items() if key not in _IDENTITY})
@click.option("--unset", multiple=True, metavar="SETTING", help="Empty a setting, such as exclude-mask.")
@catalog_option
@_dry_run
def set_(
    names: tuple[str, ...], key: list[str], fields: tuple[str, ...], personal: bool, owner: tuple[str, ...],
    expression: str, unset: tuple[str, ...], catalog_name: str | None, dry_run: bool, **settings: str,
) -> None:  # fmt: skip
    """Change contracts without looking at their sources."""
    cells = {name.replace("type", "field_type"): v for name in _FIELD_SETTINGS if (v := settings.pop(name))}
    derives, marks = bool(expression) or "expression" in unset, personal or "personal" in unset
    if bool(fields) != (bool(cells) or derives or marks):
        raise click.UsageError("--field goes with an option for a field, such as --type or --personal.")
    if owner and not personal:
        raise click.UsageError("--of goes with --personal.")
    contracts = definitions.edit_contracts(
        current_project(), names, Definition(**settings), key=key,
        unset=[name for name in unset if name not in ("expression", "personal")],
        fields=dict.fromkeys(fields, cells) if cells else {},
        derived=dict.fromkeys(fields, expression) if derives else {},
        personal=dict.fromkeys(fields, owner if personal else None) if marks else {},
        catalog=catalog_name, write=not dry_run,
    )  # fmt: skip
    show_records(contracts)
    _say_written(len(contracts), dry_run)


@click.command(cls=Command)
@click.argument("names", nargs=-1, required=True, metavar="GLOB...")
@catalog_option
@_dry_run
def remove(names: tuple[str, ...], catalog_name: str | None, dry_run: bool) -> None:
    """Delete contracts that no model reads. Version tags and history keep theirs."""
    contracts = definitions.remove_contracts(
        current_project(), names, catalog=catalog_name, write=not dry_run
    )
    show_records(contracts)
    say(f"{'Would remove' if dry_run else 'Removed'} {counted(len(contracts), 'contract')}.")


@click.command("import", cls=Command)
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
@catalog_option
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


@click.command(cls=Command)
@click.argument("names", nargs=-1)
@rename_option
@drop_option
@catalog_option
@_dry_run
def refresh(
    names: tuple[str, ...], renames: dict[str, str], drops: tuple[str, ...], catalog_name: str | None,
    dry_run: bool,
) -> None:  # fmt: skip
    """Give contracts, by default all, the layout that their sources have now."""
    with progress("Looking at the sources"):
        results = definitions.refresh(
            current_project(), names, answers=Answers(renames, drops), catalog=catalog_name, write=not dry_run
        )

    def render() -> None:
        if not results:
            say("There is no contract yet. Run `hopcat catalog discover`.")
        done = (result for result in results if not result.error)
        if rows := [(r.name, *map(", ".join, (r.added, r.removed, r.changed))) for r in done]:
            table(("contract", "added", "removed", "changed"), rows)
        for result in results:  # on lines of their own, since an error may hold a command
            if result.error:
                named = result.error.startswith(f"{result.name} ")
                say(result.error if named else f"{result.name}: {result.error}", fg="red")

    show(results, render, ok=not any(result.error for result in results))


def show_records(contracts: Sequence[Contract], by_key: bool = False) -> None:
    rows = [
        {
            "namespace": contract.namespace,
            "name": contract.name,
            "type": contract.kind if contract.is_source else contract.record_type,
            "delivery_type": contract.delivery_type if contract.is_source else None,
            "field_count": len(contract.layout.columns),
            "location": in_words(without_secrets(contract).location),
        }
        for contract in contracts
    ]
    headers = ("namespace", "name", "type", "delivery", "fields", "location")
    first = 0 if by_key else 1
    show(rows, lambda: table(headers[first:], (list(row.values())[first:] for row in rows)))


def _say_written(count: int, dry_run: bool) -> None:
    say(f"{'Would write' if dry_run else 'Wrote'} {counted(count, 'contract')}.")
