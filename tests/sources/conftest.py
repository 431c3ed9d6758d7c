import pytest
from support import crm_project

from hopcat_core.definitions import discover_tables


@pytest.fixture
def crm(database, home):
    """`crm(dialect, *statements)` gives a new database, a project on it, and its contracts by name."""

    def make(dialect, *statements):
        db = database(dialect)
        db.sql(*statements)
        project = crm_project(home, db.url)
        return db, project, {record.name: record for record in discover_tables(project, "crm")}

    return make
