"""A look at a source of files reads only the files that are new or changed.

The position holds each file's stamp: its size, times and inode. A file with the same stamp is not opened.
A stamp proves nothing about a file that was read within the clock's tick of its last write, so such a file
also gets a proof, its ETag or digest, which the next look compares.

    position: a.csv, b.csv, c.csv      folder: a.csv, b.csv (rewritten), d.csv
    scope: the parts of b, c and d     rows: those of b and d
"""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from hopcat_core.base.layout import Column
from hopcat_core.base.types import BIGINT, parse_type
from hopcat_core.catalog import Contract
from hopcat_core.sources.files.file import File, Version, explained
from hopcat_core.sources.files.listing import files_of, place_of
from hopcat_core.sources.files.moments import moment_in_name
from hopcat_core.sources.files.reading import file_batches, widened
from hopcat_core.sources.kinds import Rows, Session
from hopcat_core.sources.look import PART, Copy, FileSeen, Look, Parts, Whole
from hopcat_core.sources.position import Position, resumed, stored_premises
from hopcat_core.sources.rejects import Tally, with_fault

if TYPE_CHECKING:
    import pyarrow as pa


class _Known(msgspec.Struct, array_like=True, gc=False):
    """A file as it was read."""

    stamp: str
    proof: str = ""
    digest: str = ""
    rows: int = 0
    rejected: int = 0


class _Position(Position, frozen=True, tag="files"):
    types: list[str]
    """In which the fields travelled."""
    files: dict[str, _Known]


def part_of(name: str) -> int:
    """A file's `PART`: 63 bits of a hash, so that a name has the same number in every look."""
    return int.from_bytes(hashlib.sha256(name.encode(errors="surrogateescape")).digest()[:8]) >> 1


def look(session: Session, contract: Contract, columns: Sequence[Column], copy: Copy | None) -> Look:
    project, pattern = session.project, contract.deliveries.as_of_pattern
    premises = stored_premises(contract, columns, place_of(project, contract))
    before, why = resumed(_Position, copy.position if copy else None, premises)
    files = files_of(project, contract)
    moments = {file.name: moment_in_name(file, pattern) for file in files} if pattern else {}
    known, versions, to_read = _compared(contract, files, before.files if before else {})
    if before:
        wanted = tuple(
            replace(column, type=parse_type(type_))
            for column, type_ in zip(columns, before.types, strict=True)
        )
        if to_read and widened(contract, wanted, to_read) != wanted:
            before, why = None, "a new file needs a wider type"
            known, versions, to_read = _compared(contract, files, {})
    if not before:
        wanted = widened(contract, columns, to_read)

    def batches() -> "Iterator[pa.RecordBatch]":
        from hopcat_core.sources.arrow import repeated

        for file, batch in file_batches(project, contract, wanted, to_read, versions):
            known[file.name].rows += len(batch)
            known[file.name].rejected += tally.add(batch)
            yield batch.add_column(len(wanted), PART, repeated(part_of(file.name), len(batch)))
        tally.check()

    def position() -> str:
        """The look's position as JSON, which is ASCII whatever the names of the files."""
        return json.dumps(
            msgspec.to_builtins(_Position(premises, [str(column.type) for column in wanted], known))
        )

    tally = Tally(
        contract, sum(file.rows for file in known.values()), sum(file.rejected for file in known.values())
    )
    if not to_read:
        tally.check()
    touched = [*(file.name for file in to_read), *(before.files.keys() - known.keys() if before else ())]
    return Look(
        "files",
        Parts(tuple(sorted(map(part_of, touched)))) if before else Whole(),
        Rows(with_fault(contract, (*wanted, Column(PART, BIGINT))), batches())
        if to_read or not before
        else None,
        position,
        why,
        {name: FileSeen(part_of(name), file.digest, moments.get(name)) for name, file in known.items()},
    )


def _compared(
    contract: Contract, files: Sequence[File], before: Mapping[str, _Known]
) -> tuple[dict[str, _Known], dict[File, Version], list[File]]:
    """What is known of each file, each one's version, and the files that have to be read."""
    known, versions, to_read = {}, {}, []
    for file in files:
        with explained(file.label):
            old = before.get(file.name)
            version = file.listed or file.version()
            if old and old.stamp == version.stamp and not old.proof:
                known[file.name], versions[file] = old, version
                continue
            version = versions[file] = file.settled()
            is_young, has_same_stamp = version.is_young, bool(old and old.stamp == version.stamp)
            proof = file.proof() if is_young or has_same_stamp else ""
            if not (old and has_same_stamp and old.proof == proof):
                digest = file.digest() if contract.files.mode == "each" else ""
                if not (old and digest and old.digest == digest):  # else it was only touched
                    old = _Known("", digest=digest)
                    to_read.append(file)
            known[file.name] = replace(old, stamp=version.stamp, proof=proof if is_young else "")
    return known, versions, to_read
