import pytest

from tests.support.harness import CHI
from tests.support.terminal import Terminal


@pytest.fixture
def terminal(chi):
    """Starts `chi` with these arguments on a terminal of its own."""
    opened = []

    def start(*arguments, **options):
        opened.append(Terminal([CHI, *arguments], cwd=chi.workspace, **options))
        return opened[-1]

    yield start
    for each in opened:
        each.close()
