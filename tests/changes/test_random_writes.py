"""Whatever a writer does, each method that needs no setting finds what a full read finds."""

import os

import pytest
from changes.play import METHODS, play
from support import crm_project

pytestmark = pytest.mark.slow
SEEDS = range(int(os.environ.get("HOPCAT_TEST_WRITERS", "1")))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("dialect", METHODS)
def test_a_copy_that_takes_each_look_equals_a_full_read(database, home, dialect, seed):
    db = database(dialect)
    play(db, crm_project(home, db.url), seed)
