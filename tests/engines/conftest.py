"""The conformance suite runs on these engines here, and on Trino from tests/trino/test_conformance.py."""

import pytest


@pytest.fixture(params=["duckdb", "postgresql"])
def warehouse(request, database):
    return database(request.param)
