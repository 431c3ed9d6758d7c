"""Which files a contract means."""

import os
import re
from collections.abc import Iterator
from typing import Any

from hopcat_core.base.errors import ProjectError, SourceError, SourceGone
from hopcat_core.catalog import Contract
from hopcat_core.catalog.locations import S3, as_glob
from hopcat_core.project import Project
from hopcat_core.sources.earlier import name_order
from hopcat_core.sources.files.file import File, explained, version_in_s3

_HIDDEN = re.compile(r"(^|/)(\.|~\$|_[^/=]*/)")
"""Also Excel's lock files, and folders such as `_temporary`, where Spark keeps what it has not committed."""
_S3_VARIABLES = {
    "endpoint_override": "AWS_ENDPOINT_URL",
    "region": "AWS_REGION",
    "access_key": "AWS_ACCESS_KEY_ID",
    "secret_key": "AWS_SECRET_ACCESS_KEY",
    "session_token": "AWS_SESSION_TOKEN",
}


def files_of(project: Project, contract: Contract) -> list[File]:
    """A source's files by name, with numbers compared as numbers. Hidden files and folders never count."""
    place, single = contract.files, contract.files.single_file
    folder, shown = _folder(project, contract)
    include, exclude = (_mask(project, contract, mask) for mask in (place.include_mask, place.exclude_mask))
    pattern = as_glob(project.variables.shown(place.include_mask or ".*", contract.name))
    if single:
        folder, _, name = folder.replace(os.sep, "/").rpartition("/")
        shown, _, pattern = shown.replace(os.sep, "/").rpartition("/")
        include, exclude = re.compile(re.escape(name)), None
    with explained(shown):
        try:
            listed = listing(project, folder, shown, deep=place.include_subfolders and not single)
        except FileNotFoundError:
            if place.required:
                raise
            listed = []
    found = [
        file
        for file in listed
        if (include is None or include.fullmatch(file.name.rpartition("/")[2]))
        and not (exclude and exclude.fullmatch(file.name.rpartition("/")[2]))
    ]
    if not found and place.required:
        raise SourceGone(f"No file in {shown} matches {pattern}.")
    found.sort(key=lambda file: name_order(file.name))
    return found[-1:] if place.mode == "latest" else found


def place_of(project: Project, contract: Contract) -> object:
    """All that decides which files are read and how, with the variables filled in."""
    place, variables = contract.files, project.variables
    masks = [variables.expand(mask, contract.name) for mask in (place.include_mask, place.exclude_mask)]
    folder, _ = _folder(project, contract)
    return place, ascii(folder), masks, variables.get("AWS_ENDPOINT_URL") if folder.startswith(S3) else ""


def listing(project: Project, folder: str, shown: str, *, deep: bool) -> list[File]:
    """The files of a folder that are not hidden, in any order."""
    if folder.startswith(S3):
        from pyarrow import fs

        store, root = _s3(project), folder.removeprefix(S3)
        files = [
            File(info.path[len(root) + 1 :], info.path, store, shown, version_in_s3(info))
            for info in store.get_file_info(fs.FileSelector(root, recursive=deep))
            if info.is_file
        ]
    else:
        files = list(_on_disk(folder, "", shown, deep))
    return [file for file in files if not _HIDDEN.search(file.name)]


def is_folder_in_s3(project: Project, path: str) -> bool:
    from pyarrow import fs

    return bool(_s3(project).get_file_info(path.removeprefix(S3)).type == fs.FileType.Directory)


def _s3(project: Project) -> Any:
    from pyarrow import fs

    settings = {key: value for key, name in _S3_VARIABLES.items() if (value := project.variables.get(name))}
    return fs.S3FileSystem(connect_timeout=10, request_timeout=30, **settings)


def _on_disk(folder: str, inside: str, shown: str, deep: bool) -> Iterator[File]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir():
                yield File(inside + entry.name, entry.path, None, shown)
            elif deep and not entry.is_symlink() and not _HIDDEN.search(f"{entry.name}/"):
                yield from _on_disk(entry.path, f"{inside}{entry.name}/", shown, deep)


def _folder(project: Project, contract: Contract) -> tuple[str, str]:
    return resolved(project, contract.files.single_file or contract.files.folder, contract.name)


def resolved(project: Project, written: str, source: str) -> tuple[str, str]:
    """A path as it is opened, and as it is shown."""
    if not written:
        raise SourceError(f"{source} names no folder. Add one to its physicalFile.")
    path, shown = project.variables.expand(written, source), project.variables.shown(written, source)
    if path.startswith(S3):
        return path.rstrip("/"), shown.rstrip("/")
    has_secret, path = path != shown, str(project.path(path))
    return path, shown if has_secret else path


def _mask(project: Project, contract: Contract, text: str) -> re.Pattern[str] | None:
    try:
        return re.compile(project.variables.expand(text, contract.name)) if text else None
    except re.error as error:
        raise ProjectError(
            rf"{contract.name}: the mask {text} is not a regular expression ({error}). Write *.csv as .*\.csv"
        ) from None
