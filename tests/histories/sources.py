"""The sources of a history, and the random rows that they deliver."""

from dataclasses import dataclass, replace
from datetime import timedelta

from lab import day

COLUMNS = {
    "people": ["id", "region", "a", "b", "c"],  # a row for each person
    "staff": ["id", "region", "a", "b", "c"],  # the same, from another system
    "phones": ["id", "region", "kind", "a", "b", "c"],  # several rows for each person
    "events": ["id", "region", "seq", "since", "a", "b", "c"],  # a log of each person's states
    "orders": ["order_id", "line", "buyer", "payer", "region", "sold", "gift", "amount", "a", "b", "c"],
}
TEXTS = ("region", "kind", "a", "b", "c")
BAD = "bad"
"""A value that a number field cannot take."""
REGIONS = ["n", "N", "n ", "a|b", "^^", ""]


@dataclass(frozen=True)
class Source:
    name: str
    identity: tuple[str, ...]
    """The fields that tell its rows apart, as long as the source behaves."""
    snapshot: bool = False
    key: str = ""
    """`enforced` by the table, only `declared` in the contract, or none."""
    view: str = ""
    """It is read through a `plain` view, or through a `join` that doubles the rows of id 1."""
    min_rows: int | None = None
    """The content gate's limit, if not the default."""
    files: str = ""
    """It is `one` CSV file that is overwritten, or a folder in which `each` file is a delivery, which may
    also be `dated` by its name. Otherwise it is a table."""
    rejects: bool = False
    """Rows with a bad value are set aside."""
    texts: tuple[str, ...] = TEXTS
    """Its text fields. Where a source of the history rejects rows, `a` is a number."""

    @property
    def contract_key(self):
        """A view does not show the key of its table."""
        return self.identity if self.key == "declared" or (self.key and not self.view) else ()

    @property
    def file_by_file(self):
        return self.files in ("each", "dated")

    def as_read(self, rows):
        doubled = [row for row in rows if self.view == "join" and row[COLUMNS[self.name][0]] == 1]
        return [*rows, *doubled]


def random_source(rng, name, person_key):
    identity = {
        "people": person_key,
        "staff": person_key,
        "phones": [*person_key, "kind"],
        "events": [*person_key, "seq"],
        "orders": ["order_id", "line"],
    }
    return Source(
        name,
        tuple(identity[name]),
        snapshot=rng.random() < (0.3 if name == "events" else 0.6),
        key=rng.choice(["", "", "declared", "enforced", "enforced"]),
        view=rng.choice(["", "", "", "", "plain", "join"]),
        min_rows=rng.choice([None, None, None, 1, 2, 3]),
    )


def as_files(rng, sources, read, by_file):
    """The sources, of which one that is `read` has become a file or, if it may come `by_file`, a folder."""
    source = sources[rng.choice(read)]
    kinds = ["one"]
    if by_file and source.name != "events" and (source.snapshot or source.name != "orders"):
        kinds += ["each", "dated", "dated", "dated"] if source.snapshot and len(read) == 1 else ["each"]
    files = rng.choice(kinds)
    rejects = rng.random() < (0.8 if files == "one" else 0.25)
    key = "declared" if source.key or rejects else ""
    sources = sources | {source.name: replace(source, files=files, rejects=rejects, key=key, view="")}
    texts = tuple(field for field in TEXTS if field != "a" or not rejects)
    return {name: replace(source, texts=texts) for name, source in sources.items()}


class Deliveries:
    """What one source delivers, time after time. Its rows change, leave, return and come again."""

    def __init__(self, rng, source, regions):
        self.rng, self.source, self.regions = rng, source, regions
        self.rows = {}
        self.gone = {}
        self.before, self.last = [], []

    def next(self):
        rng, before = self.rng, dict(self.rows)
        for _ in range(rng.choice([0, 2, 4, 6]) if before else rng.randint(3, 8)):
            change = rng.choices([self._add, self._change, self._delete, self._bring_back], [4, 4, 1.5, 1])[0]
            (change if self.rows and before else self._add)()
        again = 1 if self.source.snapshot else rng.choice([0, 0, 0.4, 1])
        rows = [row for key, row in self.rows.items() if row != before.get(key) or rng.random() < again]
        self.before, self.last = self.last, self._spoiled(rows)
        rng.shuffle(self.last)
        return self.last

    def mended(self):
        """The last delivery, with other values in the rows that it changed."""
        mends = {self._identity(row): self.value("a") for row in self.last if row not in self.before}
        self.last = [row | {"a": mends.get(self._identity(row), row["a"])} for row in self.last]
        self.rows = {key: row | {"a": mends.get(key, row["a"])} for key, row in self.rows.items()}
        return self.last

    def value(self, field):
        rng = self.rng
        if field in ("sold", "since"):
            moment = day(rng.randint(-2, 8)) + timedelta(hours=rng.choice([0, 0, 12]))
            return None if field == "sold" and rng.random() < 0.04 else moment
        choices = {
            "id": [1, 1, 2, 3] if self.source.name in ("phones", "events") else [1, 2, 3, 4, 5],
            "region": self.regions,
            "kind": ["home", "work", "Work"],
            "seq": range(1, 7),
            "order_id": [1, 2, 3, 4, 5],
            "line": [1, 2],
            "buyer": [1, 1, 2, 3, 4, 5, 6, None],
            "payer": [1, 2, 3, 4, None],
            "gift": [True, False, None],
            "amount": [5, 10, 10, 20, None],
        }
        if field == "a" and field not in self.source.texts:
            return rng.choice([1, 1, 1, 2, 2, 3, None])
        return rng.choice(choices.get(field, ["x", "x", "x", "y", "y", "z", "", None]))

    def _identity(self, row):
        return tuple(row[field] for field in self.source.identity)

    def _add(self):
        row = {field: self.value(field) for field in COLUMNS[self.source.name]}
        if "seq" in row:
            row["since"] = day(2 * row["seq"] - 5)
        if self.rows and self.rng.random() < 0.3:  # much like another row
            other = self.rng.choice(list(self.rows.values()))
            row |= {field: other[field] for field in ("a", "b", "c", "sold", "amount") if field in row}
        self.rows.setdefault(self._identity(row), row)

    def _change(self):
        key = self.rng.choice(list(self.rows))
        if self.source.name == "events" and self.rng.random() < 0.6:  # a log mostly grows
            return self._add()
        field = self.rng.choice([name for name in self.rows[key] if name not in self.source.identity])
        self.rows[key] = self.rows[key] | {field: self.value(field)}
        return None

    def _delete(self):
        key = self.rng.choice(list(self.rows))
        self.gone[key] = self.rows.pop(key)

    def _bring_back(self):
        if self.gone:
            self.rows.setdefault(*self.gone.popitem())

    def _spoiled(self, rows):
        """A bad day: the delivery is cut off, loses a field's values, or has rows that its key forbids."""
        rng = self.rng
        if rng.random() < 0.07:
            rows = rows[: rng.choice([0, 1, 2])]
        if rng.random() < 0.05:
            emptied = {rng.choice("abc"): rng.choice([None, ""])}
            rows = [
                row | {f: v if f in self.source.texts else None for f, v in emptied.items()} for row in rows
            ]
        if self.source.rejects:
            return [row | {"a": BAD} if rng.random() < 0.2 else row for row in rows]
        if self.source.key == "enforced" or not rows:
            return rows
        while rng.random() < 0.25:
            rows = [*rows, rng.choice(rows)]
        while rng.random() < 0.25:
            nulls = rng.sample(self.source.identity, rng.randint(1, len(self.source.identity)))
            rows = [*rows, rng.choice(rows) | {field: None for field in nulls if field != "seq"}]
        if rng.random() < 0.07:
            rows = [
                *rows,
                rng.choice(rows) | {rng.choice([f for f in "abc" if f in self.source.texts]): "other"},
            ]
        return rows
