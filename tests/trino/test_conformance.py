"""The conformance suite of tests/engines, on Trino."""

# ruff: noqa: F403
import pytest
from engines.test_functions import *
from engines.test_sessions import *
from engines.test_tables import *


@pytest.fixture
def warehouse(database):
    return database("trino")
