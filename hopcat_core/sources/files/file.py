"""One file, on disk or in S3: its bytes, and how to tell that it changed without opening it."""

import hashlib
import io
import os
import re
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote

from hopcat_core.base import personal
from hopcat_core.base.errors import Forbidden, SourceError, SourceGone, Unreachable
from hopcat_core.base.text import one_line

if TYPE_CHECKING:
    import pyarrow as pa

WRITER_SECONDS = 5.0
QUIET_SECONDS = 2.0
CHUNK_BYTES = 4 * 2**20
COMPRESSIONS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd", "lz4": "lz4"}
_FINE_TICK, _COARSE_TICK = 0.02, 2.0
"""Seconds within which a file system may give two writes the same time."""
_S3_TICK = 60.0
"""S3 counts whole seconds, on a clock that is not ours."""
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class Version(NamedTuple):
    stamp: str
    """Size, times and inode. Any write changes it, unless it falls within `tick` of the write before."""
    written: float
    tick: float

    @property
    def is_young(self) -> bool:
        """Whether a write at this moment might leave the stamp as it is."""
        return abs(time.time() - self.written) < self.tick


def version_in_s3(info: Any) -> Version:
    return Version(f"{info.size} {info.mtime_ns}", (info.mtime_ns or 0) / 1e9, _S3_TICK)


@dataclass(frozen=True, slots=True)
class File:
    name: str
    """Relative to the contract's folder."""
    path: str
    store: Any = field(default=None, compare=False)
    """An Arrow file system; None for the local one."""
    shown_folder: str = ""
    listed: Version | None = field(default=None, compare=False)
    """Its version, where the listing of its folder gave that."""

    @property
    def label(self) -> str:
        """The file's path for messages, in which a secret variable is only named."""
        return f"{self.shown_folder}/{self.name}" if self.shown_folder else self.path

    @property
    def compression(self) -> str | None:
        return COMPRESSIONS.get(self.name.rpartition(".")[2].lower())

    @property
    def partitions(self) -> dict[str, str | None]:
        """What the names of its folders say: `country=BE/a.csv` gives {"country": "BE"}."""
        pairs = (folder.split("=", 1) for folder in self.name.split("/")[:-1] if "=" in folder[1:])
        return {unquote(name): None if value in ("", _HIVE_NULL) else unquote(value) for name, value in pairs}

    def open(self, chunk_bytes: int = CHUNK_BYTES) -> IO[bytes]:
        """The file's content, decompressed. Each request to S3 fetches at least `chunk_bytes`."""
        if self.store or self.compression:
            return io.BufferedReader(self.stream(chunk_bytes))
        return self.open_as_stored()

    def stream(self, chunk_bytes: int = CHUNK_BYTES) -> "pa.NativeFile":
        """The file's content, decompressed, as an Arrow stream."""
        import pyarrow as pa

        return pa.input_stream(self.open_for_arrow(), self.compression, chunk_bytes if self.store else 0)

    def open_as_stored(self) -> IO[bytes]:
        file: IO[bytes] = self.store.open_input_file(self.path) if self.store else Path(self.path).open("rb")  # noqa: SIM115
        return file

    def open_for_arrow(self) -> "pa.NativeFile":
        """The file as stored, opened by Arrow itself.

        Arrow reads ahead in threads, and one that holds a Python file as the program ends aborts it.
        """
        import pyarrow as pa

        return self.store.open_input_file(self.path) if self.store else pa.OSFile(os.fsencode(self.path))

    def version(self) -> Version:
        if self.store:
            return version_in_s3(self.store.get_file_info(self.path))
        status = os.stat(self.path)  # noqa: PTH116  (a folder may have many thousands of files)
        modified, changed = status.st_mtime_ns, status.st_ctime_ns
        written = modified if sys.platform == "win32" else changed  # on Windows, ctime is the creation
        tick = _FINE_TICK if written % 10**9 else _COARSE_TICK
        return Version(f"{status.st_size} {modified} {changed} {status.st_ino}", written / 1e9, tick)

    def settled(self) -> Version:
        """The file's version once nothing writes it. A half-written snapshot would read as deletions."""
        if self.store:  # an object in S3 appears whole
            return self.listed or self.version()
        deadline = time.monotonic() + WRITER_SECONDS
        while self._has_writer():
            if time.monotonic() > deadline:
                raise SourceError(f"{self.label} is still being written. Run again when it is complete.")
            time.sleep(0.05)
        version = self.version()
        if version.is_young and version.tick == _FINE_TICK:
            time.sleep(_FINE_TICK)
        return version

    def _has_writer(self) -> bool:
        """Whether a program has the file open for writing.

        Linux gives no lease on a file with a writer. Where it cannot be asked, a recent change tells.
        """
        if sys.platform == "linux":
            import fcntl

            with self.open_as_stored() as file:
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
        with self.open_as_stored() as file:
            while chunk := file.read(CHUNK_BYTES):
                digest.update(chunk)
        return digest.hexdigest()

    def proof(self) -> str:
        """What tells two contents apart that have one stamp: the ETag in S3, else the digest."""
        if self.store:
            with self.open_for_arrow() as stream:
                if tag := stream.metadata().get("ETag"):
                    return str(tag.decode())
        return self.digest()


@contextmanager
def explained(where: str) -> Iterator[None]:
    """Turns the errors of file systems and of Arrow into gone, forbidden, unreachable or unreadable."""
    try:
        yield
    except FileNotFoundError:
        raise SourceGone(f"{where} does not exist.") from None
    except (OSError, ValueError, NotImplementedError) as error:
        cause = one_line(getattr(error, "strerror", None) or error)
        cause = cause if isinstance(error, OSError) else personal.said(error, cause)
        kind = SourceError
        if isinstance(error, PermissionError) or re.search("ACCESS_DENIED|SIGNATURE|ACCESS_KEY", cause):
            kind = Forbidden
        elif "AWS Error" in cause:
            kind = SourceGone if re.search("NO_SUCH|NOT_FOUND", cause) else Unreachable
        raise kind(f"Cannot read {where}: {cause}.") from None
