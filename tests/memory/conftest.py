import pytest

from chi.config.load import Config
from chi.memory.scopes import Scope


@pytest.fixture
def project(workspace):
    return Scope.project(workspace)


@pytest.fixture
def system():
    return Scope.system()


@pytest.fixture
def config():
    return Config()
