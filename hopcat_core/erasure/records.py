"""Takes erased values out of history, reports, logs and data sets from before their field was marked."""

import mmap
import os
import re
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from html import escape
from pathlib import Path

from hopcat_core.base.errors import HopcatError
from hopcat_core.base.files import write_atomically
from hopcat_core.base.sql import quote
from hopcat_core.datasets import read_data_set, write_data_set
from hopcat_core.datasets.store import KIND
from hopcat_core.hop.metadata import metadata_files
from hopcat_core.ops import Ops, harvest_run, loads, looks, quality
from hopcat_core.project import Project

_GONE = "erased"
_SHORTEST = 4
"""A shorter text is in any file by chance."""
_REPORT = re.compile(r"load-[\w-]+\.(md|html)")
_SQLITE = b"SQLite format 3\0"
_OPENS, _CLOSES = r"""['(]|\\"|&#x27;|&#39;|&quot;|= |, """, r"""[')]|\\+"|&#x27;|&#39;|&quot;|,"""
_TABLES = (
    loads.LOADED_TABLE, loads.SOURCE_READ, quality.FINDING, quality.ALERT, quality.OUTCOME,
    harvest_run.SUBJECT, looks.LOOK,
)  # fmt: skip


def _spellings(value: str) -> str:
    """A pattern for it as it is, and as Markdown, HTML, JSON or SQL has escaped it."""

    def character(own: str) -> str:
        if own.isascii() and own.isalnum():
            return own
        others = {own, own * 2 if own == "'" else own, escape(own), f"&#{ord(own)};", f"\\u{ord(own):04x}"}
        return rf"\\*(?:{'|'.join(map(re.escape, sorted(others, reverse=True)))})"

    return "".join(map(character, value))


class Records:
    """`values` are the erased texts, and `own` those of them that nobody else has."""

    def __init__(self, project: Project, values: Collection[str], own: Collection[str]) -> None:
        self.project, self._own = project, {text for text in own if len(text) >= _SHORTEST}
        any_value = "|".join(map(_spellings, sorted(values, key=len, reverse=True))) or "(?!)"
        self._quoted = re.compile(f"({_OPENS})(?:{any_value})(?={_CLOSES})")
        self._in_quotes = re.compile(f'"(?:{any_value})"')
        self._sought = [
            (max(re.split("[^A-Za-z0-9]", text), key=len).encode(), re.compile(_spellings(text).encode()))
            for text in self._own
        ]
        """Each value's longest part that no format escapes, which is quick to find, and its pattern."""

    def without_values(self, message: str) -> str:
        """The message less the values that it quotes. Unquoted ones stay, since they may be words."""
        return self._in_quotes.sub(f'"{_GONE}"', self._in_document(message))

    def _in_document(self, text: str) -> str:
        return self._quoted.sub(rf"\1{_GONE}", text)

    def clean_history(self, ops: Ops) -> None:
        with ops.transaction():
            for table in filter(ops.exists, _TABLES):
                for column in map(quote, table.columns.keys() & {"message", "why", "summary"}):
                    for (text,) in ops.execute(
                        f"SELECT DISTINCT {column} FROM {table.name} WHERE {column} <> ''"
                    ):
                        if (clean := self.without_values(text)) != text:
                            ops.execute(
                                f"UPDATE {table.name} SET {column} = ? WHERE {column} = ?", clean, text
                            )
        if ops.connection.dialect == "sqlite":
            ops.execute("VACUUM")
            ops.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def clean_data_sets(self) -> None:
        import pyarrow as pa
        import pyarrow.compute as pc

        own = pa.array(sorted(self._own), pa.string())
        for name in metadata_files(self.project, KIND):
            with suppress(HopcatError):  # its file is then named among those that are left
                rows = clean = read_data_set(self.project, name)
                for place, cells in enumerate(rows.columns):
                    if cells.type == pa.string():
                        emptied = pc.if_else(pc.is_in(cells, own), pa.scalar(None, pa.string()), cells)
                        clean = clean.set_column(place, rows.schema.field(place), emptied)
                if not clean.equals(rows):
                    write_data_set(self.project, name, clean)

    def clean_files(self, skipped: Collection[Path]) -> list[Path]:
        """Clean the files that hopcat wrote, but not the `skipped`. Returns all that still have a value."""
        project, left = self.project, []
        for path in filter(self._has_value, list(self._files(skipped))):
            if _REPORT.fullmatch(path.name) or any(
                map(path.is_relative_to, (project.work, project.dagster_home))
            ):
                with suppress(OSError, sqlite3.Error, UnicodeError):
                    self._clean(Path(str(path).removesuffix("-wal")))
            left += [path] if self._has_value(path) else []
        return left

    def _files(self, skipped: Collection[Path]) -> Iterator[Path]:
        home, dagster = self.project.home, self.project.dagster_home
        for root in (home, *([] if dagster.is_relative_to(home) else [dagster])) if self._own else ():
            for folder, folders, names in os.walk(root):
                below = ((name, Path(folder, name)) for name in folders if not name.startswith("."))
                folders[:] = [
                    name for name, path in below if path not in skipped and not (path / "pyvenv.cfg").exists()
                ]
                yield from (path for name in sorted(names) if (path := Path(folder, name)) not in skipped)

    def _has_value(self, path: Path) -> bool:
        if not path.is_file():
            return False
        with (
            suppress(OSError, ValueError),  # an empty file cannot be mapped
            path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            return any(content.find(plain) >= 0 and whole.search(content) for plain, whole in self._sought)
        return False

    def _clean(self, path: Path) -> None:
        with path.open("rb") as file:
            is_database = file.read(len(_SQLITE)) == _SQLITE
        if not is_database:
            write_atomically(path, self._in_document(path.read_bytes().decode()).encode())
            return
        with closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as database:
            database.create_function("cleaned", 1, self._in_document)
            for (table,) in database.execute(
                "SELECT name FROM sqlite_master WHERE type = 'table'"
            ).fetchall():
                for (name,) in database.execute("SELECT name FROM pragma_table_info(?)", [table]).fetchall():
                    column = quote(name)
                    is_quoted = f"CASE WHEN typeof({column}) = 'text' THEN cleaned({column}) <> {column} END"
                    database.execute(
                        f"UPDATE {quote(table)} SET {column} = cleaned({column}) WHERE {is_quoted}"
                    )
            database.execute("VACUUM")
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
