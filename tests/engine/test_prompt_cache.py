import pytest

from chi.core.events import GenerationFinished
from tests.support.long_chat import yes_model
from tests.support.real_model import MODEL, real_server


@pytest.mark.real_model
def test_a_real_server_reuses_the_prompt(chi, tmp_path):
    def tokens(session, text):
        """How many the request had, and how many of them the server found in its cache."""
        with chi.client.events(session) as events:
            chi.ask(session, text)
            usage = next(each for each in events if isinstance(each, GenerationFinished)).usage
        return usage["prompt_tokens"], usage["cached_tokens"]

    with real_server(window=8192, model=yes_model(tmp_path)) as url:
        chi.configure(
            default={"model": f"real:{MODEL}"},
            hosts={"real": {"url": url, "api": "openai"}},
            models={MODEL: {"sampling": {"temperature": 0}, "max_tokens": 1}},
            scaffold="full",
            retry={"empty_answer": 0},
        )
        session = chi.new()
        size, cold = tokens(session, "Hello")
        _, next_turn = tokens(session, "Hello again")
        chi.kill(session)
        _, next_worker = tokens(session, "And again")
        second_size, next_session = tokens(chi.new(), "What is two plus two?")

    assert "Project memories:" in chi.saved(session)["messages"][0]["content"]
    assert cold < 10
    # A template may write the last few tokens of a prompt differently once it has its reply.
    assert size - 10 < next_turn < next_worker
    assert second_size - next_session <= 30
