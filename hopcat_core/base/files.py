"""Reading project files, atomic writes, and locks whose waits end."""

import getpass
import hashlib
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from hopcat_core.base.errors import HopcatError, ProjectError

T = TypeVar("T")

MAX_FILE_BYTES = 32 * 2**20


def lock_timeout() -> float:
    """Seconds to wait for any lock."""
    return float(os.environ.get("HOPCAT_LOCK_TIMEOUT", "600"))


def read_project_file(path: Path | str) -> bytes:
    """The bytes of a model, contract or settings file."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - a Path costs as much as the read
            if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                raise ProjectError(
                    f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB, the limit for a project file."
                )
            return file.read()
    except OSError as error:
        raise ProjectError(f"Cannot read {path}: {error.strerror}.") from error


def read_json(path: Path, type_: type[T], what: str) -> T:
    try:
        return msgspec.json.decode(read_project_file(path).decode("utf-8-sig"), type=type_)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ProjectError(f"{path} is not {what}: {error}.") from error


def as_json(value: object) -> bytes:
    """Indented, as the content of a file. A path becomes its text."""
    return msgspec.json.format(msgspec.json.encode(value, enc_hook=os.fspath), indent=2) + b"\n"


def digest(value: object) -> str:
    """A hash of a value's JSON. History stores these hashes, so the recipe must never change."""
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:32]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write. It takes the place of `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.urandom(6).hex()}.tmp")
    try:
        yield draft
        with suppress(FileNotFoundError):  # a file that only its owner may read stays so
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def remove_drafts(folder: Path) -> None:
    """Delete the drafts that a killed `replacing` left. The caller holds a lock that keeps writers out."""
    for draft in folder.glob(f".{'?' * 12}.tmp"):
        draft.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes | str) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return ""


def this_process() -> str:
    """How this process is named to someone who waits for it."""
    return f"{Path(sys.argv[0]).name} (process {os.getpid()} on {socket.gethostname()})"


@contextmanager
def locked(path: Path, what: str) -> Iterator[None]:
    """Hold the lock file `path`. The operating system frees it if the holder dies."""
    import filelock

    path.parent.mkdir(parents=True, exist_ok=True)
    holder = path.with_name(path.name + ".holder")
    lock = filelock.FileLock(path)
    try:
        lock.acquire(timeout=lock_timeout())
    except filelock.Timeout:
        who = holder.read_text() if holder.exists() else "another process"
        raise HopcatError(
            f"{what} is still locked by {who} after {lock_timeout():g} s. "
            "Try again when it ends, or raise HOPCAT_LOCK_TIMEOUT."
        ) from None
    try:
        holder.write_text(this_process())
        yield
    finally:
        holder.unlink(missing_ok=True)
        lock.release()
