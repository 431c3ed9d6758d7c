"""A hold loses nothing where only some of a folder's files have drifted."""

import pytest
from lab import day

VAULT = """
hubs: {hub_s: {key: id, sources: s}}
satellites: {sat_s: {parent: hub_s, source: s, attributes: [city]}}
"""
HISTORY = "SELECT s.load_date, city FROM sat_s s"


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="Such a folder is not read during the hold.")
@pytest.mark.parametrize(
    ("mode", "name"), [("all", "{day}.csv"), ("each", "{day}.csv"), ("all", "today.csv")]
)
def test_each_held_day_keeps_its_rows_and_its_date(quick, hopcat, mode, name):
    cities = {1: "Oslo", 2: "Rome", 3: "Graz", 4: "Linz"}
    quick.files({"1.csv": "id,city\n1,Oslo\n"}, files=mode)
    quick.models(VAULT)
    quick.load(1)
    for number in (2, 3, 4):
        quick.deliver({name.format(day=number): f"id,town\n{number},{cities[number]}\n"})
        if number == 4:
            hopcat(quick.home, "catalog", "refresh", "s", "--rename", "city=town")
        quick.attempt(number)
    assert quick.rows(HISTORY) == [(day(number), city) for number, city in cities.items()]
