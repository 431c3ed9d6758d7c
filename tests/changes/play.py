"""Plays a writer's changes against copies that take one look after another."""

from collections import Counter
from unittest.mock import patch

from changes.plain_copy import PlainCopy
from changes.writer import Writer

from hopcat_core import sources
from hopcat_core.definitions import discover_tables
from hopcat_core.sources.database import expect, mysql_checksums

METHODS = {"postgresql": "row versions", "mysql": "checksums"}


def in_parts():
    """The writer's tables are so small that their checksums would not be compared by part."""
    return patch.object(mysql_checksums, "_TINY_ROWS", 0)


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


def play(db, project, seed, meanwhile=2):
    """`project` reads the database, which is empty at first. `meanwhile` changes fall within each look."""
    scopes = Counter()
    with Writer(db, seed) as writer, in_parts():
        contracts = discover_tables(project, "crm")
        copies = [PlainCopy(project, contract) for contract in contracts if contract.name in writer.tables]
        for _ in steps(writer, between=3):
            with sources.Session(project) as session:
                expect(session, contracts)
                for copy in copies:
                    copy.take(session, meanwhile=lambda: writer.write(meanwhile))
                    assert copy.look.method == METHODS[writer.dialect]
                    scopes[type(copy.look.scope).__name__] += 1
                for copy in copies:
                    assert copy.values() == copy.full_read(session), "\n".join(writer.log[-60:])
    assert scopes["Whole"] < scopes.total() / 3
