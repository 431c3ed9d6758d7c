"""A seed's history: where things are, a model, and the steps that follow. It is plain data."""

import json
from dataclasses import dataclass, replace
from datetime import timedelta
from random import Random

from histories.random_models import RandomModel, sources_of
from histories.sources import COLUMNS, REGIONS, Deliveries, random_source
from histories.steps import (
    Accept,
    Confirm,
    DeleteDay,
    Deliver,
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
    large: bool
    """Whether its few rows count as many, so that loads take the paths of large sources."""
    hold: str
    sources: dict
    vault_settings: dict
    tables: dict
    steps: list

    def __str__(self):
        return "\n".join(
            [
                f"warehouse: {self.warehouse}; sources: {self.sources_in}; large: {self.large}",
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
    large, hold = rng.random() < 0.5, rng.choice(["wave", "affected"])
    person_key = ["id", "region"] if rng.random() < 0.3 else ["id"]
    model = RandomModel(rng, {name: random_source(rng, name, person_key) for name in COLUMNS}, person_key)
    tables = dict(model.tables)
    steps = list(_with_plans_and_undos(rng, list(_steps(rng, model))))
    return History(*places, large, hold, model.sources, model.vault_settings, tables, steps)


def _with_plans_and_undos(rng, steps):
    for step in steps:
        is_load = isinstance(step, Load)
        yield replace(step, planned=True) if is_load and rng.random() < 0.25 else step
        if is_load and rng.random() < 0.12:
            yield rng.choice([Undo(1, again=True), Undo(1, again=True), Undo(1), Undo(2), Undo(3)])


def _steps(rng, model):
    regions = rng.sample(REGIONS, 2)
    deliveries = {name: Deliveries(rng, model.sources[name], regions) for name in sources_of(model.tables)}
    moment, renamed = day(1), None
    for number in range(rng.randint(3, 4)):
        source = rng.choice(list(deliveries))
        if renamed and rng.random() < 0.8:
            yield Accept() if rng.random() < 0.7 else renamed
            renamed = None
        elif number and not renamed and rng.random() < 0.1:
            yield (renamed := RenameColumn(source, rng.choice("abc")))
        elif number and not renamed and rng.random() < 0.1:
            yield HarmlessDrift(source, rng.choice(["widened", "given a column"]))
            yield from [Accept()] if rng.random() < 0.5 else []
        if number and rng.random() < 0.25 and (edited := model.edit()):
            yield Edit(edited, model.tables[edited])
        for name, delivery in deliveries.items():
            if not number or rng.random() < 0.85:
                yield Deliver(name, delivery.next())
        only = rng.sample(list(model.tables), min(2, len(model.tables))) if rng.random() < 0.08 else []
        yield Load(moment, "run" if rng.random() < 0.05 else "update", tuple(only))
        if number and "satellites" in repr(model.tables) and rng.random() < 0.12:
            yield DeleteDay(source, moment)
            yield Deliver(source, deliveries[source].mended())
            moment += timedelta(hours=rng.choice([0, 0, 1]))
            yield Load(moment)
        elif rng.random() < 0.06:
            yield from [Deliver(source, deliveries[source].next())] if rng.random() < 0.5 else []
            yield Load(moment)
        if rng.random() < 0.6:
            yield Confirm(moment + timedelta(hours=2))
        moment = day(moment.day + rng.choice([1, 1, 2, 3]))
    yield Verify()
