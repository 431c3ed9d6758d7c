"""Whatever a writer does, each method that needs no setting finds what a full read finds."""

import os
from collections import Counter

import pytest
from changes.plain_copy import PlainCopy
from changes.writer import Writer
from support import crm_project

from hopcat_core import sources
from hopcat_core.definitions import discover_tables
from hopcat_core.sources.database import expect

SEEDS = range(int(os.environ.get("HOPCAT_TEST_WRITERS", "1")))
METHODS = {"postgresql": "row versions", "mysql": "checksums"}


def steps(writer, between):
    """Yields after each change: every upheaval once, with so many rounds of writes before each."""
    names = list(writer.upheavals())
    writer.random.shuffle(names)
    for name in names:
        for _ in range(between):
            writer.write(writer.random.randrange(12))
            yield
        writer.upheave(name)
        yield


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("dialect", METHODS)
def test_a_copy_that_takes_each_look_equals_a_full_read(database, home, dialect, seed):
    db, scopes = database(dialect), Counter()
    project = crm_project(home, db.url)
    with Writer(db, seed) as writer:
        contracts = discover_tables(project, "crm")
        copies = [PlainCopy(project, contract) for contract in contracts if contract.name in writer.tables]
        for _ in steps(writer, between=3):
            with sources.Session(project) as session:
                expect(session, contracts)
                for copy in copies:
                    copy.take(session, meanwhile=lambda: writer.write(2))
                    assert copy.look.method == METHODS[dialect]
                    scopes[type(copy.look.scope).__name__] += 1
                for copy in copies:
                    assert copy.values() == copy.full_read(session), "\n".join(writer.log[-60:])
    assert scopes["Whole"] < scopes.total() / 3
