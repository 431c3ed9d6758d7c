"""What lies at the path that a user gave for discovery: a file or a folder, and of which kind."""

import fnmatch
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from hopcat_core.base.errors import ProjectError, SourceGone
from hopcat_core.catalog.locations import S3, kind_of_file
from hopcat_core.catalog.settings import URL_PASSWORD, Definition
from hopcat_core.project import Project
from hopcat_core.sources.files.file import File, explained
from hopcat_core.sources.files.listing import is_folder_in_s3, listing, resolved

_EXTENSIONS = ".csv, .tsv, .parquet, .json, .jsonl, .ndjson, .xlsx and .xlsm"


def kind_at(project: Project, path: str) -> str:
    """The kind of a file by its extension, or that of a folder's or a glob's files by theirs."""
    if URL_PASSWORD.search(path):
        raise ProjectError("Give the password in the path as a variable: contracts go into git.")
    opened, shown = resolved(project, path, "the path")
    folder, _, name = opened.replace("\\", "/").rpartition("/")
    if kind := kind_of_file(name):
        return kind
    if _is_folder(project, path):
        files = _files_in(project, opened, shown, deep=True)
        files = [file for file in files if "/" not in file.name and kind_of_file(file.name)] or files
    elif {"*", "?"} & set(name):
        files = [
            file
            for file in _files_in(project, folder, shown, deep=False)
            if fnmatch.fnmatchcase(file.name, name)
        ]
    else:
        raise ProjectError(
            f"The kind of {shown} does not show in its extension; hopcat knows {_EXTENSIONS}. "
            "Save it as one of those, or name its kind with --csv or --parquet."
        )
    examples = {kind: file.name for file in files if (kind := kind_of_file(file.name))}
    if not examples:
        raise SourceGone(f"{shown} has no file with one of the extensions {_EXTENSIONS}.")
    if len(examples) > 1:
        raise ProjectError(
            f"{shown} has files of several kinds, such as {' and '.join(sorted(examples.values()))}. "
            f"Name those of one kind, as in '{path.rstrip('/')}/*{Path(min(examples.values())).suffix}'."
        )
    return next(iter(examples))


def with_folder_settings(project: Project, definition: Definition) -> Definition:
    """The definition with the settings that a folder implies.

    A folder's path ends in a slash. If its files are all in partition folders such as `year=2024`,
    subfolders are included.
    """
    if not definition.path or URL_PASSWORD.search(definition.path):  # that is refused later
        return definition
    if not _is_folder(project, definition.path):
        return definition
    definition = replace(definition, path=f"{definition.path.rstrip('/')}/")
    if definition.include_subfolders:
        return definition
    opened, shown = resolved(project, definition.path, "the path")
    with suppress(SourceGone):
        if not any(kind_of_file(file.name) for file in _files_in(project, opened, shown, deep=False)):
            files = [file for file in _files_in(project, opened, shown, deep=True) if kind_of_file(file.name)]
            if files and all(file.partitions for file in files):
                return replace(definition, include_subfolders="true")
    return definition


def _is_folder(project: Project, path: str) -> bool:
    opened, shown = resolved(project, path, "the path")
    if not opened.startswith(S3):
        return Path(opened).is_dir()
    with explained(shown):
        return path.endswith("/") or (not {"*", "?"} & set(opened) and is_folder_in_s3(project, opened))


def _files_in(project: Project, folder: str, shown: str, *, deep: bool) -> list[File]:
    with explained(shown):
        return listing(project, folder, shown, deep=deep)
