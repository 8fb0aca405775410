import pytest

from tests.support.agent import Agent


@pytest.fixture
def agent(chi):
    return Agent(chi)
