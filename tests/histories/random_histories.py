"""A seed's history: where things are, a model, and the steps that follow. It is plain data."""

import json
from dataclasses import dataclass, replace
from datetime import timedelta
from random import Random

from histories.random_models import RandomModel, sources_of
from histories.sources import COLUMNS, REGIONS, Deliveries, as_files, random_source
from histories.steps import (
    Accept,
    Confirm,
    DeleteDay,
    Deliver,
    Discard,
    Edit,
    HarmlessDrift,
    Load,
    RenameColumn,
    Undo,
    Verify,
)
from lab import day

PLACES = {
    ("duckdb", "in place"): 5,
    ("duckdb", "duckdb"): 7,
    ("duckdb", "postgresql"): 1,
    ("postgresql", "in place"): 3,
    ("postgresql", "postgresql"): 1,
    ("postgresql", "duckdb"): 1,
}
"""The engines of the warehouse and of the sources, and how often each pair is drawn."""


@dataclass(frozen=True)
class History:
    warehouse: str
    sources_in: str
    bulk: bool
    """Whether its few rows count as many, so that they are read as those of a large source are."""
    hold: str
    sources: dict
    vault_settings: dict
    tables: dict
    steps: list

    def __str__(self):
        return "\n".join(
            [
                f"warehouse: {self.warehouse}; sources: {self.sources_in}; bulk: {self.bulk}",
                f"hold: {self.hold}",
                *(str(self.sources[name]) for name in sources_of(self.tables)),
                f"vault: {json.dumps(self.vault_settings)}",
                *(f"{name}: {json.dumps(table, default=str)}" for name, table in self.tables.items()),
                *(f"{number}. {step}" for number, step in enumerate(self.steps, 1)),
            ]
        )


def random_history(seed):
    rng = Random(seed)
    [places] = rng.choices(list(PLACES), PLACES.values())
    bulk, hold = rng.random() < 0.5, rng.choice(["wave", "affected"])
    person_key = ["id", "region"] if rng.random() < 0.3 else ["id"]
    model = RandomModel(rng, {name: random_source(rng, name, person_key) for name in COLUMNS}, person_key)
    tables = dict(model.tables)
    if rng.random() < 0.3:
        model.sources = as_files(rng, model.sources, sources_of(tables), "ref_people" not in tables)
    steps = list(_with_plans_and_undos(rng, list(_steps(rng, model))))
    if any(source.files == "each" and not source.snapshot for source in model.sources.values()):
        steps = list(_one_file_a_wave(steps))
    return History(*places, bulk, hold, model.sources, model.vault_settings, tables, steps)


def _with_plans_and_undos(rng, steps):
    for step in steps:
        is_load = isinstance(step, Load)
        yield replace(step, planned=rng.random() < 0.2, full_read=rng.random() < 0.15) if is_load else step
        if is_load and rng.random() < 0.12:
            yield rng.choice([Undo(1, again=True), Undo(1, again=True), Undo(1), Undo(2), Undo(3)])


def _one_file_a_wave(steps):
    """The plain model does not know how several new files of changes are taken in together."""
    for step in steps:
        if isinstance(step, Load):
            yield replace(step, only=())
        else:
            yield Undo(1, again=True) if isinstance(step, Undo) else step


def _steps(rng, model):
    regions = rng.sample(REGIONS, 2)
    deliveries = {name: Deliveries(rng, model.sources[name], regions) for name in sources_of(model.tables)}
    moment, renamed = day(1), None
    for number in range(rng.randint(3, 4)):
        source = rng.choice(list(deliveries))
        may_drift = number and not renamed and not model.sources[source].files
        if renamed and rng.random() < 0.7:
            yield Accept() if rng.random() < 0.7 else renamed
            renamed = None
        elif may_drift and rng.random() < 0.25:
            yield (renamed := RenameColumn(source, rng.choice("abc")))
        elif may_drift and rng.random() < 0.1:
            yield HarmlessDrift(source, rng.choice(["widened", "given a column"]))
            yield from [Accept()] if rng.random() < 0.5 else []
        if number and rng.random() < 0.25 and (edited := model.edit()):
            yield Edit(edited, model.tables[edited])
        for name, delivery in deliveries.items():
            if not number or rng.random() < 0.85:
                yield Deliver(name, delivery.next(), moment - timedelta(hours=6))
            if model.sources[name].files == "dated" and rng.random() < 0.3:
                hours = rng.choice(
                    [3, 33, 57] if "dim_person" not in model.tables or not number else [3]
                )  # a backfill, or one that comes late
                yield Deliver(name, delivery.next(), moment - timedelta(hours=hours, minutes=number))
        only = rng.sample(list(model.tables), min(2, len(model.tables))) if rng.random() < 0.08 else []
        yield Load(moment, "run" if rng.random() < 0.05 else "update", tuple(only))
        may_repeat_date = not any(model.sources[name].file_by_file for name in deliveries)
        if may_repeat_date and number and "satellites" in repr(model.tables) and rng.random() < 0.1:
            yield DeleteDay(source, moment)
            yield Deliver(source, deliveries[source].mended(), moment)
            moment += timedelta(hours=rng.choice([0, 0, 1]))
            yield Load(moment)
        elif may_repeat_date and rng.random() < 0.06:
            yield from [Deliver(source, deliveries[source].next(), moment)] if rng.random() < 0.5 else []
            yield Load(moment)
        if rng.random() < 0.5:
            yield Confirm(moment + timedelta(hours=2))
        if rng.random() < 0.3:
            yield Discard(moment + timedelta(hours=3), source)
        moment = day(moment.day + rng.choice([1, 1, 2, 3]))
    yield Verify()
