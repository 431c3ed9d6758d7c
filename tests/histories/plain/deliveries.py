"""What came in from the sources: each look that differs from the one before is a delivery."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

from histories.plain.table import MAX_DELETED, MAX_EMPTIED, emptied, grouped, picked, values
from histories.sources import BAD, COLUMNS, Source


@dataclass(frozen=True, eq=False)
class Delivery:
    source: Source
    moment: datetime
    """The load date of the wave that received it, or the date in its file's name."""
    rows: list[dict]
    columns: dict[str, str]
    """The fields that it has, each with its column's name in the source."""
    adrift: frozenset[str] = frozenset()
    """The fields whose column had another name than the contract said."""
    is_backdated: bool = False
    """Its wave's load date was not after that of the delivery before."""
    layout: int = 0
    """How often the source's layout or contract had changed by then."""
    file: str = ""
    rejected: list[dict] = field(default_factory=list)

    def content(self):
        rows = [*self.rows, *self.rejected]
        return self.columns, Counter(values(row, sorted(self.columns)) for row in rows), len(self.rejected)

    def agrees_with(self, latest):
        """Whether it has about as many rows and values as the latest snapshot, by the gate's shares."""
        lost = len(latest.rows) - len(self.rows)
        fields = emptied(latest.rows, self.rows, self.columns.keys() & latest.columns.keys())
        return lost <= MAX_DELETED * len(latest.rows) and all(n <= MAX_EMPTIED * of for n, of in fields)

    def makes_up_for(self, faulty, key, taken, is_latest):
        """Whether a delivery that is at fault may go, once this one has loaded. `taken` is the last that the
        table took in. Without a `key`, a whole row is one."""
        if self.source.snapshot or self.file:
            return self.source.snapshot
        shared = [name for name in self.columns if name in faulty.columns]
        older = taken.rows if taken and taken.columns.keys() >= set(shared) else []

        def unlike(rows, others):
            return [row for row in rows if values(row, shared) not in grouped(others, shared)]

        new_keys = grouped(unlike(faulty.rows, older), key or shared).keys()
        if all(key and None in parts for parts in new_keys - grouped(self.rows, key or shared).keys()):
            return True
        is_one_row = len(grouped(unlike(faulty.rows, self.rows), key or shared)) == 1
        return is_one_row and is_latest and not self.source.files  # someone has taken the bad row out


class Sources:
    """The sources and their contracts as they are now. An undo changes nothing here."""

    def __init__(self, sources):
        self.sources = sources
        self.rows = {name: [] for name in sources}
        self.files = {name: {} for name in sources}
        """Where each file is a delivery: the moment in its name, and its rows."""
        self.renamed = set()
        """The (source, field) pairs whose column has its other name."""
        self.accepted = set()
        """Those for which the contract says so."""
        self.layouts = Counter()
        """How often each source's layout or contract has changed."""

    def __getitem__(self, name):
        return self.sources[name]

    @property
    def broken(self):
        """The (source, field) pairs whose column is not where the contract says."""
        return self.renamed ^ self.accepted

    def accept(self, pairs):
        self.accepted ^= pairs
        self.layouts.update(list(self.sources))

    def lacking(self, delivery, fields):
        """Those of the fields that a delivery has no values for. An accepted rename finds its values."""
        name = delivery.source.name
        lost = {f for f in delivery.adrift if delivery.columns[f] != _column(name, f, self.accepted)}
        return {field for field in fields if field not in delivery.columns or field in lost}

    def look(self, name, fields, earlier, discarded, moment, may):
        """The deliveries that a look at these fields gives, after the `earlier` ones. `may` is `Wave.may`."""
        source = self.sources[name]
        if source.file_by_file:
            return list(self._new_files(source, fields, {old.file for old in earlier}, moment))
        wanted = {*fields, *source.contract_key}
        columns = {field: _column(name, field, self.renamed) for field in COLUMNS[name] if field in wanted}
        adrift = frozenset(field for field in columns if (name, field) in self.broken)
        rows, rejected = _good_and_bad((picked(row, columns) for row in self.rows[name]), columns)
        reads_anew = earlier and earlier[-1].columns != columns
        before = [one for one in earlier if not (reads_anew and one in discarded)]
        rows += _kept_for(rejected, before[-1].rows if before else [], source.identity)
        is_backdated = bool(earlier) and moment <= earlier[-1].moment
        new = Delivery(
            source, moment, rows, columns, adrift, is_backdated, self.layouts[name], rejected=rejected
        )
        if not earlier or earlier[-1].content() != new.content():
            return [new]
        return [new] if earlier[-1].layout != new.layout and may("take another layout for news") else []

    def _new_files(self, source, fields, known, moment):
        columns = {field: field for field in COLUMNS[source.name]}
        for file, (dated, held) in sorted(self.files[source.name].items()):
            if file not in known:
                rows, rejected = _good_and_bad(held, fields)
                own = dated if source.files == "dated" else moment
                yield Delivery(source, own, rows, columns, file=file, rejected=rejected)


def _column(source, field, renamed):
    return f"{field}_new" if (source, field) in renamed else field


def _kept_for(rejected, before, key):
    """A rejected row's key keeps the row that it had. A field that is read only now has its present value."""
    for row in rejected:
        readable = {name: None if value == BAD else value for name, value in row.items()}
        yield from (picked(readable | old, row) for old in grouped(before, key).get(values(row, key), []))


def _good_and_bad(rows, fields):
    """A value is only bad in a field that is read."""
    good, bad = [], []
    for row in rows:
        (bad if BAD in values(row, fields) else good).append(row)
    return good, bad
