import pytest
from drift.helpers import open_shop


@pytest.fixture
def shop(home, database, hopcat):
    """On SQLite. Call it to run a command."""
    return open_shop(home, database("sqlite"), hopcat)
