"""Some fields of one table, and the statements that read them into a contract's types."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TYPE_CHECKING, TypeVar

import msgspec

from hopcat_core.base.layout import Column
from hopcat_core.base.types import BIGINT
from hopcat_core.catalog import Contract
from hopcat_core.sources.database.session import Batches, Database, Name, Table, spooled
from hopcat_core.sources.kinds import Rows
from hopcat_core.sources.rejects import without_rejected

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")
ALIAS = "s"
"""The table's name in every statement."""
_PACKED_KINDS = ("integer", "text", "uuid")


@dataclass(frozen=True)
class Selection:
    database: Database
    contract: Contract
    name: Name
    table: Table
    columns: Sequence[Column]
    """As the contract has them."""
    live: Sequence[Column]
    """The table's column for each."""
    values: Sequence[str]
    """The SQL for each."""
    parents: Mapping[Name, Table]
    """The tables in which `values` look up the spelling of a foreign key."""
    zero_dates: Counter[str] = field(default_factory=Counter)
    """How many values of each field were MySQL's 0000-00-00, in the rows read so far."""

    def place(self, name: str) -> int | None:
        """The index of a field in `columns`, if it is selected."""
        column = self.contract.layout.column(name)
        names = [own.name for own in self.columns]
        return names.index(column.name) if column and column.name in names else None

    @property
    def key_places(self) -> list[int]:
        """The indexes of the contract's key in `columns`. Empty unless the whole key is selected."""
        places = list(map(self.place, self.contract.layout.primary_key))
        return [] if None in places else [place for place in places if place is not None]

    def premises(self) -> dict[str, object]:
        """What must stay as it is for rows that were read before to stand, under the doubt that it raises."""
        contract = self.contract
        fields = [
            (own.name, str(own.type), own.key_position, contract.formats.get(own.name), found.native, sql)
            for own, found, sql in zip(self.columns, self.live, self.values, strict=True)
        ]
        return {
            "the source's location or login changed": (self.database.connection.place, self.name),
            "the fields, their types or their formats changed": fields,
            "the limit of rejected rows changed": str(contract.deliveries.rejects),
        }

    def only(self, places: Sequence[int]) -> "Selection":
        return replace(
            self,
            columns=[self.columns[place] for place in places],
            live=[self.live[place] for place in places],
            values=[self.values[place] for place in places],
        )

    def with_numbers(self, numbers: Mapping[str, str]) -> "Selection":
        """This selection with further BIGINT columns, each given by its name and its SQL."""
        added = [Column(name, BIGINT) for name in numbers]
        return replace(
            self,
            columns=[*self.columns, *added],
            live=[*self.live, *added],
            values=[*self.values, *numbers.values()],
        )

    @property
    def relation(self) -> str:
        """What the statements read from."""
        return self.database.relation(self.name, self.table)

    @property
    def tables(self) -> Mapping[Name, Table]:
        """The tables that the statements are known to read."""
        return {**self.parents, self.name: self.table}

    def select(self, values: Sequence[str], condition: str = "") -> str:
        quote = self.database.quote
        named = (f"{value} AS {quote(f'c{place}')}" for place, value in enumerate(values))
        sql = f"SELECT {', '.join(named)} FROM {self.relation} {quote(ALIAS)}"
        return f"{sql} WHERE {condition}" if condition else sql

    def rows(self, condition: str = "", limit: int | None = None) -> Rows:
        sql = self.select(self.values, condition)
        return self.query([sql if limit is None else self.database.limited(sql, limit)])

    def query(self, statements: Sequence[str], *, packed: bool = False) -> Rows:
        """The rows of statements on the table that each give `columns`; if `packed`, as arrays of values."""
        return converted_rows(
            self.database,
            self.contract,
            statements,
            self.tables,
            self.columns,
            self.live,
            self.zero_dates,
            packed=packed,
        )

    def without_faults(self) -> "Selection":
        """This selection without `FAULT`, for rows that are not the source's own, such as a summary."""
        settings = msgspec.structs.replace(self.contract.deliveries, rejects=0)
        return replace(self, contract=msgspec.structs.replace(self.contract, deliveries=settings))

    def keys(self, slices: Sequence[str] = ()) -> Rows:
        """The key of each row, less those that are bad values.

        `slices` are conditions that divide the table. Each is then sent as arrays, which is far faster.
        """
        key = self.only(self.key_places)
        if not (slices and all(column.type.kind in _PACKED_KINDS for column in key.live)):
            return without_rejected(self.contract, key.rows())
        arrays = [f"array_agg({value})" for value in key.values]
        return without_rejected(
            self.contract, key.query([key.select(arrays, own) for own in slices], packed=True)
        )

    def notes(self) -> list[str]:
        return [
            f"{self.contract.name}.{name}: 0000-00-00 was read as NULL in {count:,} of the rows read."
            for name, count in self.zero_dates.items()
        ]


def converted_rows(
    database: Database,
    contract: Contract,
    statements: Sequence[str],
    tables: Mapping[Name, Table],
    columns: Sequence[Column],
    live: Sequence[Column],
    zero_dates: Counter[str],
    *,
    packed: bool = False,
) -> Rows:
    """The rows of statements that give the `live` columns, in the types of `columns`."""
    from hopcat_core.sources.arrow import schema_of
    from hopcat_core.sources.conform import conformed

    dates = {
        place: own.name
        for place, (own, found) in enumerate(zip(columns, live, strict=True))
        if database.connection.dialect == "mysql"
        and {own.type.kind, found.type.kind} <= {"date", "timestamp"}
        and not own.key_position  # a key cannot be NULL
    }

    def keys_of(sql: str) -> "list[pa.RecordBatch]":
        with database.reading(sql, tables) as batches:
            return list(map(_unpacked, batches))

    def raw() -> Batches:
        if packed:
            yield from chain.from_iterable(_two_at_a_time(keys_of, statements))
            return
        for sql in statements:
            with database.reading(sql, tables) as batches:
                yield from (_without_zero_dates(batch, dates, zero_dates) for batch in batches)

    def batches() -> "Iterator[pa.RecordBatch]":
        with database.explained(contract.name), closing(found):
            yield from rows.batches

    found = raw()
    rows = conformed(contract, columns, list(map(database.enforced, live)), found)
    schema = schema_of(rows.columns)
    return Rows(rows.columns, spooled(batches(), schema) if database.one_stream else batches())


def _two_at_a_time(read: Callable[[str], T], statements: Sequence[str]) -> Iterator[T]:
    """The statements' results, in order. The server gathers one slice while another is sent and decoded."""
    with ThreadPoolExecutor(2) as threads:
        reading = deque[Future[T]]()
        for sql in statements:
            reading.append(threads.submit(read, sql))
            if len(reading) > 3:
                yield reading.popleft().result()
        yield from (future.result() for future in reading)


def _unpacked(batch: "pa.RecordBatch") -> "pa.RecordBatch":
    import pyarrow as pa

    return pa.RecordBatch.from_arrays([column.flatten() for column in batch.columns], batch.schema.names)


def _without_zero_dates(
    batch: "pa.RecordBatch", dates: Mapping[int, str], counts: Counter[str]
) -> "pa.RecordBatch":
    """The batch with NULL for each date 0000-00-00, which is counted in `counts`.

    `dates` has the place and name of each column that may hold one, as text.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    for place, name in dates.items():
        is_zero = pc.starts_with(batch[place], "0000-00-00")
        if is_zero.true_count:
            counts[name] += is_zero.true_count
            mended = pc.if_else(is_zero, pa.nulls(len(batch), pa.string()), batch[place])
            batch = batch.set_column(place, batch.schema[place], mended)
    return batch
