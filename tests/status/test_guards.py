"""The guards that every way into a wave shares."""

from datetime import UTC, datetime, timedelta, timezone

import pytest
from click.testing import CliRunner
from click.testing import _NamedTextIOWrapper as Stdin

from hopcat_core.cli import cli
from hopcat_core.harvest import HarvestRun
from hopcat_core.quality import QualityReport
from hopcat_core.wave import DoubtfulLoadDate, Finished, UpdateOptions, run_wave, update
from hopcat_core.waves import GroupPart, run_parts

WAYS_IN = {
    "update": update,
    "run": run_wave,
    "parts": lambda models, options: (
        event for _, event in run_parts([GroupPart(models, harvest=True)], options)
    ),
}


@pytest.mark.parametrize("wave", WAYS_IN.values(), ids=WAYS_IN)
def test_each_way_in_has_the_same_guards(shop, wave):
    models = shop.models("sales")
    for date in (
        datetime(2072, 1, 2),
        datetime.now() + timedelta(days=1),
        datetime.now(UTC) + timedelta(hours=1),
    ):
        with pytest.raises(DoubtfulLoadDate, match="in the future"):
            next(wave(models, UpdateOptions(load_date=date)))
    assert not (shop.home / "data").exists(), "nothing is recorded"
    shop.sql("UPDATE customer SET name = NULL")
    *_, finished = wave(models, UpdateOptions())
    held = [done.table.name for done in finished.tables if done.result.status == "HELD"]
    assert (finished.passed, held) == (False, ["hub_customer", "sat_customer", "name_history"])
    assert finished.reasons[0].startswith("customer.name breaks the quality rule")


def test_a_date_before_the_last_loads_needs_allowing(shop):
    shop("update", "care", "--no-load")
    shop("update", "care", "--load-date", "2024-03-01")
    same_moment = datetime(2024, 2, 29, 19, tzinfo=timezone(timedelta(hours=-5)))
    assert list(update(shop.models("care"), UpdateOptions(load_date=same_moment)))[-1].passed
    refusal = shop("update", "care", "--load-date", "2024-01-03", exits=1)
    assert "before the last load's, 2024-03-01" in refusal and "--allow-load-date" in refusal
    shop("update", "care", "--load-date", "2024-01-03", "--allow-load-date")
    assert "'' is not a date" in shop("update", "care", "--load-date", "", exits=2)


def test_a_future_date_that_was_allowed_may_be_repeated(shop):
    shop("update", "care", "--load-date", "2072-01-02", "--allow-load-date")
    shop("update", "care", "--load-date", "2072-01-02")


@pytest.mark.parametrize(("answer", "exits", "state"), [("n", 1, "NEVER RUN"), ("y", 0, "OK")])
def test_a_terminal_asks(shop, monkeypatch, answer, exits, state):
    monkeypatch.setattr(Stdin, "isatty", lambda self: self.name == "<stdin>")
    result = CliRunner().invoke(
        cli, ["-C", str(shop.home), "update", "care", "--load-date", "2072-01-02"], answer
    )
    assert "Load with it?" in result.output
    assert (result.exit_code, set(shop.states("care").values())) == (exits, {state})


def test_confirming_an_unknown_source_is_wrong_usage(shop):
    assert "Did you mean 'customer'" in shop("update", "care", "--confirm", "custmer", exits=2)


def test_a_dry_run_records_nothing(shop):
    shop("update", "sales", "--dry-run")
    assert not (shop.home / "data/ops.sqlite").exists()


def test_parts_harvest_first_and_checks_alone_load_nothing(shop):
    sales, care = shop.models("sales"), shop.models("care")
    parts = [
        GroupPart(care, harvest=True, tables=["hub_caller"]),
        GroupPart(sales, True, (), measure=list(sales.sources)),
    ]
    events = [(part.models.name, type(event)) for part, event in run_parts(parts, UpdateOptions())]
    assert events[:2] == [("care", HarvestRun), ("sales", HarvestRun)]
    assert events[-2:] == [("care", Finished), ("sales", QualityReport)]
    assert shop.states("care") == {"hub_caller": "OK", "sat_caller": "NEVER RUN"}
    assert set(shop.states("sales").values()) == {"NEVER RUN"}
