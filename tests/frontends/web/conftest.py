import pytest

from tests.support.page import RECORD_TOASTS
from tests.support.web import DESK, Web, chromium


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


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def visit(browser, web):
    """Opens a tab. No tab may throw, break the policy, or ask another host for anything."""
    context, problems = browser.new_context(viewport=DESK, reduced_motion="reduce"), []
    context.add_init_script(RECORD_TOASTS)
    context.on("weberror", lambda error: problems.append(error.error))
    context.on("console", lambda said: "Policy" in said.text and problems.append(said.text))
    context.on("request", lambda one: "//127.0.0.1:" in one.url or problems.append(one.url))

    def open_tab(session=None, url=None):
        page = context.new_page()
        page.goto(url or web.link(f"/s/{session}" if session else "/"))
        return page

    yield open_tab
    context.close()
    assert problems == []
