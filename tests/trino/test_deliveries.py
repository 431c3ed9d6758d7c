"""Deltas, holds and their undo on Trino. The last tests are those of the other engines, as they are."""

# ruff: noqa: F401
from deliveries.test_backfill import (
    test_a_corrected_file_takes_the_place_of_the_first_and_undo_takes_that_back,
)
from deliveries.test_holds import test_rows_leave_the_copy_once_nothing_can_need_them
from deliveries.test_rejects import test_a_known_row_that_turns_bad_is_counted_even_if_nothing_else_changed
from lab import Lab, day

from hopcat_core import load_group, open_project
from hopcat_core.undo import undo

VAULT = """
    hubs: {hub_c: {key: id, sources: c}}
    satellites: {sat_c: {parent: hub_c, source: c, attributes: [city, note], track_status: true}}
"""
CITIES = "SELECT id, city, s.load_date FROM sat_c s JOIN hub_c USING (c_hk) WHERE id < 4"
DELETED = "SELECT id, s.load_date FROM sts_c s JOIN hub_c USING (c_hk) WHERE record_status = 'DELETED'"


def test_a_delta_a_hold_with_its_catch_up_and_an_undo(home, database):
    def load(number):
        finished = lab.events(number)[-1]
        assert finished.passed, [table.result.message for table in finished.tables]
        return finished.sources[0]

    lab = Lab(home, database("trino"), database("postgresql"))
    lab.table(
        "c",
        "id integer PRIMARY KEY, city text, note text",
        [(id_, "A", "n") for id_ in range(1, 31)],
        delivery_type="FULL_SNAPSHOT",
    )
    lab.models(VAULT)
    load(1)
    lab.source.sql("UPDATE src.c SET city = 'B' WHERE id = 1", "DELETE FROM src.c WHERE id = 2")
    read = load(2)
    assert (read.method, read.rows_read) == ("row versions", 1)
    before = [(1, "A", day(1)), (1, "B", day(2)), (2, "A", day(1)), (3, "A", day(1))]
    assert (lab.rows(CITIES), lab.rows(DELETED)) == (before, [(2, day(2))])

    lab.source.sql("ALTER TABLE src.c RENAME note TO remark", "UPDATE src.c SET city = 'C' WHERE id = 3")
    assert not lab.events(3)[-1].passed
    assert lab.rows(CITIES) == before
    lab.source.sql("ALTER TABLE src.c RENAME remark TO note", "UPDATE src.c SET city = 'D' WHERE id = 3")
    load(4)
    assert lab.rows(CITIES) == [*before, (3, "C", day(3)), (3, "D", day(4))]

    undo(load_group(open_project(home)))
    assert lab.rows(CITIES) == before
    load(5)
    assert lab.rows(CITIES) == [*before, (3, "C", day(3)), (3, "D", day(5))]
