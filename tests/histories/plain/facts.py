"""Facts and bridges."""

from histories.plain.dimensions import EffectiveDimension, Key
from histories.plain.table import QueryTable, Refused, grouped, picked, values


class Fact(QueryTable):
    """A row holds its stored columns, and under `given` the query's values that it was made from."""

    def __init__(self, name, wave):
        super().__init__(name, wave)
        self.unit = None

    @property
    def mode(self):
        return self.settings.get("mode", "replace")

    def roles(self):
        """The stored column, dimension's name and query's columns of each role."""
        for name, role in self.settings["dimensions"].items():
            settings = self.wave.definitions[role["dimension"]]
            column = name if "bands" in settings else f"{name}_key"
            yield column, role["dimension"], role.get("key") or settings["fields"]

    def copied(self):
        return [name for kind in ("grain", "degenerate", "measures") for name in self.settings.get(kind, [])]

    def used(self):
        as_of = [self.settings["as_of"]] if "as_of" in self.settings else []
        return [*self.copied(), *(field for _, _, fields in self.roles() for field in fields), *as_of]

    def inputs(self):
        return [*super().inputs(), *(name for _, name, _ in self.roles() if name in self.wave.tables)]

    @property
    def mirrors(self):
        return self.mode == "replace"

    @property
    def takes_unknown(self):
        return self.mode == "append" and not any(self.wave.sources[name].snapshot for name in self.fields())

    def _unit(self):
        return getattr(self.settings.get("sql"), "factor", None)

    def refusal(self):
        changed = self.rows and self.mode != "replace" and self._unit() != self.unit
        return "the SQL gives a stored column another meaning" if changed else None

    def load(self):
        """Under `append`, a column that is new is first filled from the undated files that it has had."""
        self.unit, had, delivered = self._unit(), self.columns, self.wave.delivered
        self.keep_columns(*self.copied(), *(column for column, _, _ in self.roles()))
        for file in self.files_taken() if self.mode == "append" and self.columns != had else ():
            if file.source.files == "each":
                self.wave.delivered = delivered | {file.source.name: file.rows}
                self._take()
        self.wave.delivered = delivered
        self._take()

    def _take(self):
        delivered = [self._row(self._given(row)) for row in self.query_rows()]
        keys = [column for column, _, _ in self.roles()] if self.settings["section"] == "bridges" else []
        grain = self.settings.get("grain", keys)
        if grain and self.mode != "replace":  # exact repeats collapse
            delivered = [row for n, row in enumerate(delivered) if row not in delivered[:n]]
        if grain and len(grouped(delivered, grain)) < len(delivered):
            raise Refused("two rows for one grain")
        kept = [self._repointed(row) for row in self.rows]
        if self.mode == "replace":
            names = self.settings.get("grain") or list(kept[0]["given"] if kept else [])
            self.refuse_loss(*([values(row["given"], names) for row in rows] for rows in (kept, delivered)))
            self.rows = delivered
        elif self.mode == "merge":
            self.rows = [rows[-1] for rows in grouped([*kept, *delivered], grain).values()]
        else:
            self.rows = self._appended(kept, delivered)
            if grain and len(grouped(self.rows, grain)) < len(self.rows):
                raise Refused("another row for a stored grain")

    def _appended(self, kept, delivered):
        """Each query row is there as often as any one load returned it.

        A stored row from before a column was added is the query's row that agrees in the other columns.
        """
        rows, unmatched = [], list(delivered)
        moment = self.settings.get("as_of") if "grain" in self.settings else None  # it may be corrected
        for row in sorted(kept, key=lambda row: -len(row["given"])):
            given = {name: value for name, value in row["given"].items() if name != moment}
            alike = (new for new in unmatched if picked(new["given"], given) == given)
            again = next((new for new in alike if self._days(new) == self._days(row) or not moment), None)
            if again:
                unmatched.remove(again)
            rows.append(self._repointed(again | row | {"given": again["given"]}) if again else row)
        return [*rows, *unmatched]

    def _days(self, row):
        """A corrected `as_of` must not move the row to another day of its calendar."""
        moments = (row["given"].get(fields[0]) for _, name, fields in self.roles() if name == "dim_date")
        return [moment and moment.date() for moment in moments]

    def _given(self, row):
        """The values that make a query's row the fact that it is. `as_of` is one if it chooses a version."""
        fields = [field for _, _, fields in self.roles() for field in fields]
        as_of = self.settings.get("as_of")
        if as_of and self.wave.definitions["dim_person"]["type"] == 2:
            member = [row[field] for _, name, own in self.roles() if name == "dim_person" for field in own]
            if row[as_of] is None and any(part is not None for part in member):
                raise Refused("no moment to choose a version by")
            fields.append(as_of)
        return picked(row, [*self.copied(), *fields])

    def _row(self, given):
        row = picked(given, self.copied()) | {"given": given}
        for column, name, fields in self.roles():
            if bands := self.wave.definitions[name].get("bands"):
                row[column] = _label(bands, given[fields[0]])
            else:
                row[column] = self.wave.tables[name].lookup(
                    values(given, fields), given.get(self.settings.get("as_of"))
                )
        return row

    def _repointed(self, row):
        """A stored row keeps its versions, unless its member was unknown, or `as_of` now finds another."""
        fresh = self._row(row["given"])
        moved = [
            column
            for column, _, _ in self.roles()
            if row[column] == 0 or row["given"].get(self.settings.get("as_of")) is not None
        ]
        return row | picked(fresh, moved)

    def comparable(self, row):
        """Where a version may go and no `as_of` names its successor, any version of the member will do."""
        for column, name, _ in self.roles():
            dimension = self.wave.tables.get(name)
            if (
                isinstance(dimension, EffectiveDimension)
                and self.mode != "replace"
                and "as_of" not in self.settings
            ):
                key = row[column]
                row = row | {column: key.member if isinstance(key, Key) else dimension.owners.get(key, key)}
            elif isinstance(row[column], Key):
                row = row | {column: dimension.numbers.get(row[column])}
        return super().comparable(row)


def _label(bands, value):
    for label, band in bands.items():
        if value is not None and band.get("from", value) <= value < band.get("to", value + 1):
            return label
    return "unknown"
