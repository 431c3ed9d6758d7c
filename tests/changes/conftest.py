from sources.conftest import crm  # noqa: F401 - a fixture
