import pytest

from tests.support.web import Web


@pytest.fixture
def serve(chi):
    started = []

    def start(**options):
        started.append(Web(chi.workspace, **options))
        return started[-1]

    yield start
    for web in started:
        web.close()


@pytest.fixture
def web(serve):
    return serve()
