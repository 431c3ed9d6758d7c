"""Tests of the other engines, as they are, on Trino."""

# ruff: noqa: F401
import re

import pytest
from hop import test_corpus_cases as cases
from warehouse.test_business_vault import (
    test_a_column_that_leaves_an_scd2_keeps_its_values_and_versions,
    test_weekly_and_monthly_snapshots,
)
from warehouse.test_changed_models import (
    loaded,
    test_a_pit_equals_a_rebuild_whatever_changes,
    test_an_appended_fact_that_gains_columns_is_not_doubled,
    test_an_end_date_that_comes_later_is_given_to_the_earlier_rows,
    test_status_tracking_that_starts_later_finds_the_keys_that_are_gone,
)
from warehouse.test_content_gate import test_a_file_that_is_cut_off_is_held_until_it_is_whole
from warehouse.test_ddl import (
    test_names_stay_text,
)
from warehouse.test_dimensional import (
    test_a_bridge_and_a_query_on_another_connection,
    test_members_keep_their_keys_when_a_dimension_gets_versions,
    test_the_first_replace_of_rows_that_came_another_way_keeps_a_backup,
)
from warehouse.test_satellites import (
    test_declared_order_and_a_repeated_batch,
    test_each_file_is_a_delivery_taken_once,
)
from warehouse.test_vault import (
    test_a_null_reference_points_at_the_unknown_row,
    test_values_are_stored_exactly,
)


@pytest.mark.parametrize("name", cases.CASES or ["none"])
def test_corpus_case(name, corpus, corpus_project, database, hopcat):
    vault = database("trino")
    run = vault.sql  # Trino does not compare a timestamp with text
    vault.sql = lambda query: run(re.sub(r"= ('\d{4}-\d\d-\d\d )", r"= TIMESTAMP \1", query))
    both = iter((database("duckdb"), vault))
    cases.test_case(name, "", corpus, corpus_project, lambda _: next(both), hopcat)
