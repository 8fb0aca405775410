import pytest

from tests.support.undo import Project


@pytest.fixture
def project(workspace):
    return Project(workspace)
