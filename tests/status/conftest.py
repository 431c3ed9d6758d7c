import pytest
from two_groups import TwoGroups


@pytest.fixture
def shop(home, hopcat):
    return TwoGroups(home, hopcat)
