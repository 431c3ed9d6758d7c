"""Which files a contract means, on disk or in S3, and what CSV and Parquet do with them alike."""

import hashlib
import os
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from msgspec.structs import replace

from hopcat_core.base.errors import Forbidden, ProjectError, SourceError, SourceGone, Unreachable
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.text import one_line
from hopcat_core.catalog import Contract
from hopcat_core.catalog.conversions import converted_layout
from hopcat_core.catalog.locations import S3, as_glob
from hopcat_core.project import Project
from hopcat_core.sources.earlier import layout_of_file, name_order
from hopcat_core.sources.kinds import DELIVERY, Discovery, Rows, bind, match_columns, with_declared_lengths

if TYPE_CHECKING:
    import pyarrow as pa

WRITER_SECONDS = 5.0
QUIET_SECONDS = 2.0
_HIDDEN = re.compile(r"(^|/)(\.|_[^/=]*/)")
"""Also folders such as `_temporary`, where Spark keeps what it has not committed."""
_S3_VARIABLES = {
    "endpoint_override": "AWS_ENDPOINT_URL",
    "region": "AWS_REGION",
    "access_key": "AWS_ACCESS_KEY_ID",
    "secret_key": "AWS_SECRET_ACCESS_KEY",
    "session_token": "AWS_SESSION_TOKEN",
}


@dataclass(frozen=True)
class File:
    name: str
    """Relative to the contract's folder."""
    path: str
    store: Any = field(default=None, compare=False)
    """An Arrow file system; None for the local one."""
    shown_folder: str = ""

    @property
    def label(self) -> str:
        """Its path for messages, where a secret variable is only named."""
        return f"{self.shown_folder}/{self.name}" if self.shown_folder else self.path

    def open(self) -> IO[bytes]:
        file: IO[bytes] = self.store.open_input_file(self.path) if self.store else Path(self.path).open("rb")  # noqa: SIM115
        return file

    def open_for_arrow(self) -> "pa.NativeFile":
        """Arrow reads ahead in threads. One that holds a Python file as the program ends aborts it."""
        import pyarrow as pa

        return self.store.open_input_file(self.path) if self.store else pa.OSFile(os.fsencode(self.path))

    def version(self) -> object:
        if self.store:
            info = self.store.get_file_info(self.path)
            return info.size, info.mtime_ns
        status = Path(self.path).stat()
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino

    def wait_until_closed(self) -> None:
        """A half-written snapshot would read as deletions. An object in S3 appears whole."""
        deadline = time.monotonic() + WRITER_SECONDS
        while not self.store and self._has_writer():
            if time.monotonic() > deadline:
                raise SourceError(f"{self.label} is still being written. Run again when it is complete.")
            time.sleep(0.05)

    def _has_writer(self) -> bool:
        """Linux gives no lease on a file with a writer. Where it cannot be asked, a recent change tells."""
        if sys.platform == "linux":
            import fcntl

            with self.open() as file:
                try:
                    fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # so that a broken lease kills nothing
                    fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
                except BlockingIOError:
                    return True
                except OSError:  # another user's file, or a file system without leases
                    pass
                else:
                    return False
        return abs(time.time() - Path(self.path).stat().st_mtime) < QUIET_SECONDS

    def digest(self) -> str:
        digest = hashlib.sha256()
        with self.open() as file:
            while chunk := file.read(2**22):
                digest.update(chunk)
        return digest.hexdigest()


@contextmanager
def explained(where: str) -> Iterator[None]:
    """Turns the errors of file systems and of Arrow into gone, forbidden, unreachable or unreadable."""
    try:
        yield
    except FileNotFoundError:
        raise SourceGone(f"{where} does not exist.") from None
    except (OSError, ValueError, NotImplementedError) as error:
        cause = one_line(getattr(error, "strerror", None) or error)
        kind = SourceError
        if isinstance(error, PermissionError) or re.search("ACCESS_DENIED|SIGNATURE|ACCESS_KEY", cause):
            kind = Forbidden
        elif "AWS Error" in cause:
            kind = SourceGone if re.search("NO_SUCH|NOT_FOUND", cause) else Unreachable
        raise kind(f"Cannot read {where}: {cause}.") from None


def files_of(project: Project, contract: Contract) -> list[File]:
    """In name order, with numbers compared as numbers. Hidden files and folders never count."""
    place = contract.files
    single = place.single_file
    if not (single or place.folder):
        raise SourceError(f"{contract.name} names no folder. Add one to its physicalFile.")
    variables, written = project.variables, single or place.folder
    folder, shown = variables.expand(written, contract.name), variables.shown(written, contract.name)
    if folder.startswith(S3):
        folder, shown = folder.rstrip("/"), shown.rstrip("/")
    else:
        has_secret, folder = folder != shown, str(project.path(folder))
        shown = shown if has_secret else folder
    include, exclude = (_mask(project, contract, m) for m in (place.include_mask, place.exclude_mask))
    pattern = as_glob(variables.shown(place.include_mask or ".*", contract.name))
    if single:
        folder, _, name = folder.replace(os.sep, "/").rpartition("/")
        shown, _, pattern = shown.replace(os.sep, "/").rpartition("/")
        include, exclude = re.compile(re.escape(name)), None
    with explained(shown):
        try:
            listed = _list(project, folder, shown, place.include_subfolders and not single)
        except FileNotFoundError:
            if place.required:
                raise
            listed = []
    found = [
        file
        for file in listed
        if not _HIDDEN.search(file.name)
        and (include is None or include.fullmatch(file.name.rpartition("/")[2]))
        and not (exclude and exclude.fullmatch(file.name.rpartition("/")[2]))
    ]
    if not found and place.required:
        raise SourceGone(f"No file in {shown} matches {pattern}.")
    found.sort(key=lambda file: name_order(file.name))
    return found[-1:] if contract.files.mode == "latest" else found


def _mask(project: Project, contract: Contract, text: str) -> re.Pattern[str] | None:
    try:
        return re.compile(project.variables.expand(text, contract.name)) if text else None
    except re.error as error:
        raise ProjectError(
            rf"{contract.name}: the mask {text} is not a regular expression ({error}). Write *.csv as .*\.csv"
        ) from None


def _list(project: Project, folder: str, shown: str, deep: bool) -> list[File]:
    if folder.startswith(S3):
        from pyarrow import fs

        settings = {
            key: value for key, name in _S3_VARIABLES.items() if (value := project.variables.get(name))
        }
        store = fs.S3FileSystem(connect_timeout=10, request_timeout=30, **settings)
        root = folder.removeprefix(S3)
        listed = store.get_file_info(fs.FileSelector(root, recursive=deep))
        return [File(each.path[len(root) + 1 :], each.path, store, shown) for each in listed if each.is_file]

    def refuse(error: OSError) -> None:
        raise error

    found = []
    for parent, subfolders, names in os.walk(folder, onerror=refuse):
        subfolders[:] = [each for each in subfolders if deep and not each.startswith(".")]
        inside = Path(parent).relative_to(folder)
        found += [File((inside / name).as_posix(), str(Path(parent, name)), None, shown) for name in names]
    return found


def with_declared(live: Layout, contract: Layout) -> Layout:
    """A file's layout with what only its contract can say: keys, and the lengths of text."""
    matched = match_columns(contract.columns, live.columns)
    places = {matched[c.name].name: c.key_position for c in contract.columns if c.name in matched}
    columns = with_declared_lengths(live, contract).columns
    if not live.primary_key:
        columns = tuple(replace(column, key_position=places.get(column.name, 0)) for column in columns)
    keys = tuple(
        replace(key, columns=tuple(matched[name].name for name in key.columns))
        for key in contract.foreign_keys
        if all(name in matched for name in key.columns)
    )
    return Layout(columns, keys)


def discover_files(
    project: Project, contracts: Sequence[Contract], look: Callable[[Contract, File], Layout]
) -> dict[str, Discovery]:
    """Looks at every file. The layout is that of the last file that fits the contract, else of the last."""
    found = {}
    for contract in contracts:
        own, layouts = contract.layout, {}
        try:
            for file in files_of(project, contract):
                with explained(file.label):
                    layout = converted_layout(contract, look(contract, file))
                then = layout_of_file(contract, file.name, layout.names)
                if then is own or len(match_columns(then.columns, layout.columns)) < len(then.columns):
                    layouts[file.name] = with_declared(layout, own)
        except SourceError as error:
            found[contract.key] = Discovery(error=error)
            continue
        promised = Layout(tuple(replace(c, name=c.physical, source_name="") for c in own.columns))
        fitting = [each for each in layouts.values() if alike(each, promised)]
        main = (fitting or list(layouts.values()) or [with_declared(promised, own)])[-1]
        odd = {name: each for name, each in layouts.items() if not alike(each, main)}
        found[contract.key] = Discovery(main, odd_files=odd)
    return found


def alike(a: Layout, b: Layout) -> bool:
    """Whatever the order and case of their columns."""
    return {(c.name.casefold(), c.type) for c in a.columns} == {
        (c.name.casefold(), c.type) for c in b.columns
    }


def bind_file(
    contract: Contract, file: File, columns: Sequence[Column], live: Sequence[Column]
) -> list[Column | None]:
    """As `bind`, where None stands for a field that the file is too early for."""
    then = layout_of_file(contract, file.name, (column.name for column in live))
    own = {column.name: column for column in then.columns}
    had = [own[column.name] for column in columns if column.name in own]
    found = iter(bind(file.label, had, live, then.columns))
    return [next(found) if column.name in own else None for column in columns]


def picked(batch: "pa.RecordBatch", live: Sequence[Column | None]) -> "pa.RecordBatch":
    import pyarrow as pa

    arrays = [batch[column.name] if column else pa.nulls(len(batch)) for column in live]
    return pa.RecordBatch.from_arrays(arrays, list(map(str, range(len(live)))))


def settled_files(project: Project, contract: Contract) -> dict[File, object]:
    """The files to read, each with its version from before anything of it is read."""
    versions = {}
    for file in files_of(project, contract):
        with explained(file.label):
            file.wait_until_closed()
            versions[file] = file.version()
    return versions


def read_files(
    project: Project,
    contract: Contract,
    files: Mapping[File, object],
    columns: tuple[Column, ...],
    read: "Callable[[File], Iterator[pa.RecordBatch]]",
) -> Rows:
    """The rows of the `settled_files`. The last batch is followed by an error if they changed meanwhile."""
    import pyarrow as pa

    from hopcat_core.sources.arrow import text_scalar

    digests = {}
    for file in files if contract.files.mode == "each" else ():
        with explained(file.label):
            digests[file.name] = file.digest()

    def refuse_changed(file: File) -> None:
        with explained(file.label):
            if file.version() != files[file]:
                raise SourceError(f"{file.label} changed while it was read. Run again when it is complete.")

    def batches() -> "Iterator[pa.RecordBatch]":
        for file in files:
            try:
                with explained(file.label):
                    for batch in read(file):
                        if digests:
                            names = pa.repeat(text_scalar(file.name), len(batch))
                            batch = batch.append_column(DELIVERY, names)
                        yield batch
            except SourceError:
                refuse_changed(file)  # that is the cause, whatever the reader met
                raise
        for file in files:
            refuse_changed(file)
        if contract.is_snapshot and contract.files.mode == "all":
            for file in files_of(project, contract):
                if file not in files:
                    raise SourceError(
                        f"{file.label} arrived while its folder was read. Run again when it is complete."
                    )

    latest = next((file.name for file in files), "") if contract.files.mode == "latest" else ""
    return Rows(columns, batches(), digests, latest)
