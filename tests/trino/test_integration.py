"""Key prefixes, effectivity, transactions, current views and comments, as on the other engines."""

# ruff: noqa: F401
import pytest
from warehouse import test_effectivity, test_fittings
from warehouse.test_key_prefixes import (
    Firm,
    test_a_key_of_several_parts_keeps_its_system_though_the_first_is_null,
    test_each_system_keeps_its_keys_in_every_layer,
)
from warehouse.test_transactions import (
    shop,
    test_a_feed_with_repeats_deletions_orphans_and_rows_without_a_key,
)
from warehouse.test_two_histories import test_a_key_ends_when_it_is_gone_from_all


@pytest.fixture
def apart(lab):
    return lab


@pytest.fixture
def firm(home, database, hopcat):
    return Firm(home, database, hopcat, database("trino"))


def test_effectivity_from_snapshots(lab):
    test_effectivity.test_snapshots_through_a_b_a_and_deletions(lab, "PRIMARY KEY")


def test_effectivity_from_operations(lab):
    test_effectivity.test_operations_in_steps_as_at_once(lab, ["15", "24", "3"])


def test_comments(lab):
    test_fittings.test_descriptions_flow_from_the_contract_to_every_copy(lab)
