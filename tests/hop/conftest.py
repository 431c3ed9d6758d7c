import json

import pytest
from support import write


@pytest.fixture
def hop_home(home):
    """An empty Hop project."""
    write(home, {"project-config.json": json.dumps({"config": {"variables": []}})})
    return home
