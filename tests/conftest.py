import gc
import os
import signal
import sys
from contextlib import nullcontext
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

from tests.support.agent import Agent
from tests.support.forker import forked_workers, without_syncing
from tests.support.harness import Chi, end_workers, isolated_environment
from tests.support.model_server import ModelServer

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, and what the tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection():
    """Importing the tests and three SDKs makes many objects, and next to no garbage."""
    gc.disable()


def pytest_collection_finish():
    gc.freeze()
    gc.enable()


@pytest.fixture(autouse=True, scope="session")
def quick_workers(tmp_path_factory):
    """Only on Linux does chi run a worker that was loaded ahead."""
    environment = isolated_environment(tmp_path_factory.mktemp("forker"))
    forking = forked_workers(environment) if sys.platform == "linux" else nullcontext()
    with forking, without_syncing():
        yield


@pytest.fixture(autouse=True)
def home(tmp_path):
    """An empty HOME, for this process and all that it starts."""
    folder = tmp_path / "home"
    folder.mkdir()
    with mock.patch.dict(os.environ, isolated_environment(folder), clear=True):
        yield folder
        end_workers(folder)


@pytest.fixture
def workspace(tmp_path):
    folder = tmp_path / "work"
    folder.mkdir()
    return folder


@pytest.fixture
def server():
    with ModelServer() as model_server:
        yield model_server


@pytest.fixture
def chi(home, workspace, server):
    """chi with `server` as its host `test`, and `test:mock` as its default model."""
    driver = Chi(home, workspace, server)
    yield driver
    driver.close()


@pytest.fixture
def agent(chi):
    return Agent(chi)
