import os
import stat

import pytest

from chi.core import paths
from chi.core.events import GenerationFinished
from chi.core.files import make_dir
from chi.models.embedded.lease import stop_engines
from chi.models.embedded.saved import SavedCaches
from chi.models.types import ChatMessage
from tests.support.long_chat import yes_model
from tests.support.model_calls import Caller

LONG = "Be straightforward. " * 45


def saved_files():
    return sorted(paths.prompt_cache_dir().iterdir(), key=lambda file: len(file.name))


@pytest.mark.real_model
def test_a_new_engine_restores_the_fixed_messages_of_each_kind_of_side_request(tmp_path):
    reference = f"embedded:{yes_model(tmp_path)}"

    def read(question):
        """The tokens that a new engine reads for each of two kinds, asked in turn twice."""
        counts = []
        with Caller("http://unused", model=reference) as model:
            for example in (LONG, LONG.upper()) * 2:
                fixed = ChatMessage("user", example), ChatMessage("assistant", "yes")
                asked = ChatMessage("user", question)
                usage = model.ask(*fixed, asked, tools=(), fixed_messages=2, max_tokens=1).usage
                counts.append(usage.prompt_tokens - usage.cached_tokens)
        stop_engines()
        return counts

    try:
        read("One?")
        written = {file: file.stat().st_ino for file in saved_files()}
        assert max(read("Two?")) <= 30
    finally:
        stop_engines()
    assert len(written) == 2 and written == {file: file.stat().st_ino for file in saved_files()}


@pytest.mark.real_model
def test_a_new_engine_restores_the_prefix_and_the_conversation(chi, tmp_path):
    def read(session, text):
        """The tokens that the turn's own request made the engine read."""
        with chi.client.events(session) as events:
            chi.ask(session, text)
            usage = next(each for each in events if isinstance(each, GenerationFinished)).usage
        return usage["prompt_tokens"] - usage["cached_tokens"]

    chi.configure(default={"model": f"embedded:{yes_model(tmp_path)}", "max_tokens": 1})
    try:
        session = chi.new(tools=[], append_system=LONG)
        assert read(session, "Say hello, " + "please, " * 170) > 200
        stop_engines()
        prefix, conversation = saved_files()
        assert session in conversation.name
        assert {stat.S_IMODE(file.stat().st_mode) for file in saved_files()} == {0o600}
        written = prefix.stat().st_ino

        assert read(chi.new(tools=[], append_system=LONG), "Hello") <= 30
        assert read(session, "Again") <= 30
        chi.ask(session, "/recap")
        assert prefix.stat().st_ino == written and len(saved_files()) == 2

        assert chi.run("sessions", "delete", "--force", session).code == 0
        stop_engines()
        assert saved_files() == [prefix]
    finally:
        stop_engines()


class Engine(SavedCaches):
    """Its slot holds ten tokens in a hundred bytes."""

    def _post(self, path, body, seconds=0):
        (make_dir(paths.prompt_cache_dir()) / body["filename"]).write_bytes(b"x" * 100)
        return {"n_saved": 10}


def test_a_damaged_file_is_dropped():
    caches = Engine("", "", 1000)
    caches.save("a", 11)
    file = caches.find("a")
    file.write_bytes(b"x" * 99 + b"y")
    assert (caches.find("a"), saved_files()) == (None, [])


@pytest.mark.parametrize("tokens", [0, 9, 13])
def test_a_slot_that_holds_something_else_is_not_kept(tokens):
    assert not Engine("", "", 1000).save("a", tokens)
    assert saved_files() == []


def test_the_least_recently_used_go_beyond_the_limit():
    caches = Engine("", "", 250)
    for age, name in enumerate("ab"):
        caches.save(name, 10)
        os.utime(caches.find(name), (age, age))
    caches.find("a")
    caches.save("c", 10)
    assert sorted(file.name[0] for file in saved_files()) == ["a", "c"]
