import json

import pytest

from tests.support.real_model import MODEL, real_server


@pytest.mark.real_model
def test_a_real_server_reuses_the_prompt(chi):
    def usage(session, text):
        lines = chi.run("send", "--wait", "--format", "jsonl", "-m", text, session).out.splitlines()
        events = [json.loads(line) for line in lines]
        first = next(event for event in events if event.get("type") == "generation_finished")
        return first["usage"]["prompt_tokens"], first["usage"]["cached_tokens"]

    with real_server(window=8192) as url:
        chi.configure(
            default={"model": f"real:{MODEL}"},
            hosts={"real": {"url": url, "api": "openai"}},
            models={MODEL: {"sampling": {"temperature": 0}, "max_tokens": 1}},
            retry={"empty_answer": 0},
        )
        session = chi.new()
        size, cold = usage(session, "Hello")
        _, next_turn = usage(session, "Hello again")
        chi.kill(session)
        _, next_worker = usage(session, "And again")

    assert cold < 10
    # A template may write the last few tokens of a prompt differently once it has its reply.
    assert size - 10 < next_turn < next_worker
