"""The SQL that random models use, each statement beside the Python that gives its rows."""

from dataclasses import dataclass

from histories.sources import COLUMNS


@dataclass(frozen=True)
class Sales:
    """The orders, in a unit that an edit may change, and perhaps without the small ones."""

    factor: int = 1
    least: int | None = None
    tables = ()
    fields = {"orders": COLUMNS["orders"]}

    def __str__(self):
        columns = [f"amount * {self.factor} AS amount" if c == "amount" else c for c in COLUMNS["orders"]]
        where = "" if self.least is None else f" WHERE amount >= {self.least}"
        return f"SELECT {', '.join(columns)} FROM {{{{ source('orders') }}}} AS o{where}"

    def rows(self, wave):
        return [
            row | {"amount": row["amount"] and row["amount"] * self.factor}
            for row in wave.delivered["orders"]
            if self.least is None or (row["amount"] or 0) >= self.least
        ]


@dataclass(frozen=True)
class Parties:
    """Who bought on whose account."""

    tables = ()
    fields = {"orders": ["buyer", "payer", "region"]}

    def __str__(self):
        return "SELECT DISTINCT buyer, payer, region FROM {{ source('orders') }} AS o"

    def rows(self, wave):
        found = {(row["buyer"], row["payer"], row["region"]) for row in wave.delivered["orders"]}
        return [dict(zip(self.fields["orders"], values, strict=True)) for values in found]


@dataclass(frozen=True)
class Latest:
    """Each person's key, and `a` from that person's latest row in a satellite."""

    satellite: str
    key: tuple[str, ...]
    fields = {}

    @property
    def tables(self):
        return ("hub_person", self.satellite)

    def __str__(self):
        satellite = f"{{{{ ref('{self.satellite}') }}}}"
        return (
            f"SELECT {', '.join(f'h.{name}' for name in self.key)}, s.a FROM {satellite} AS s "
            "JOIN {{ ref('hub_person') }} AS h ON h.person_hk = s.person_hk WHERE s.load_date = "
            f"(SELECT max(t.load_date) FROM {satellite} AS t WHERE t.person_hk = s.person_hk)"
        )

    def rows(self, wave):
        history = sorted(wave.tables[self.satellite].rows, key=lambda row: row["load_date"])
        latest = {row["person_hk"]: row.get("a") for row in history}
        return [
            {name: row.get(name) for name in self.key} | {"a": latest[row["person_hk"]]}
            for row in wave.tables["hub_person"].rows
            if row["person_hk"] in latest
        ]
