import json
import math
import subprocess
import threading

import pytest

from chi.core.errors import ConfigError
from chi.core.ids import new_id
from chi.core.messages import Message
from chi.services.broadcast.tags import tags_in
from chi.sessions import store
from chi.sessions.inbox import note_files, read_note
from chi.sessions.record import Record
from chi.sessions.sidecar import Sidecar
from tests.support.model_server import Reply


@pytest.fixture
def stored(chi, tmp_path):
    def make(project, prompt, branch="main", **fields):
        folder = tmp_path / project
        subprocess.run(["git", "init", "-qb", branch, folder], check=True, capture_output=True)
        messages = [Message("system", "s"), Message("user", prompt, turn_id=new_id())]
        return store.create(
            Record(new_id(), "test:mock", str(folder), messages=messages, **fields)
        ).id

    return make


def notes(session):
    return [read_note(file) for file in note_files(Sidecar(session))]


def results(chi):
    (entry,) = chi.here("broadcast", "log", "--last", 1, "--format", "json").json
    return {one["session"]: (one["result"], one["by"]) for one in entry["recipients"]}


def test_tags():
    text = "PAY-12, UTF-8, PR #07, (https://www.Git.example/o/r/pull/9/). https://x.example/ a-1"
    assert tags_in(text, "", branch="fix/ops-3-login") == {
        *("PAY-12", "OPS-3", "PR #7", "PR #9", "git.example/o/r/pull/9")
    }
    assert tags_in("PAY-12 T45", r"T\d+") == {"T45"}
    with pytest.raises(ConfigError, match="ticket_pattern"):
        tags_in("", "(")


def test_a_tag_delivers_a_named_project_skips_and_a_model_judges_the_rest(chi, server, stored):
    tagged, other = stored("api", "Fix it", "pay-7-refunds"), stored("blog", "Write a post")
    yes, no = stored("shop", "Refunds"), stored("shop", "Fonts")
    stored("shop", "Scratch", scratch=True)
    old = stored("shop", "Old", updated_at="2020-01-01T00:00:00Z")
    server.script = lambda request: f'{{"related": "{"no" if "Fonts" in request.last else "yes"}"}}'

    rehearsal = chi.here("broadcast", "--dry-run", "-m", "shop: PAY-7 is on hold")
    assert "First request: Fonts" in rehearsal.out and "would deliver 2 · skip 2" in rehearsal.out
    assert (notes(tagged), chi.here("broadcast", "log").out) == ([], "nothing has been broadcast\n")

    sent = chi.run("broadcast", stdin="shop: PAY-7 is on hold")
    assert (sent.code, sent.out.splitlines()[-1]) == (0, "delivered 2 · skipped 2")
    assert results(chi) == {
        tagged: ("delivered", "tag"),
        other: ("skipped", "project"),
        yes: ("delivered", "model"),
        no: ("skipped", "model"),
    }
    assert "json_schema" in server.requests[0].json["response_format"]
    (note,) = notes(tagged)
    assert note.source == "broadcast" and "shares PAY-7" in note.text and not chi.pid(tagged)

    late = chi.here("broadcast", "deliver", sent.out.split()[1], no[:8], no, old)
    assert (late.code, len(notes(no)), "was not considered" in late.err) == (1, 1, True)
    assert results(chi)[no] == ("delivered", "user")


@pytest.mark.parametrize(
    "reply", ["Perhaps", "yes and no", Reply(status=400), Reply(hold=threading.Event())]
)
def test_an_unclear_failed_or_late_verdict_delivers(chi, server, stored, reply):
    session = stored("shop", "Refunds")
    chi.configure(broadcast={"triage_deadline": 0.5})
    server.script = [reply]
    assert chi.here("broadcast", "-m", "Lunch").code == 0
    assert results(chi) == {session: ("delivered", "unchecked")}


def test_a_model_that_cannot_stop_thinking_gets_room(chi, server, stored):
    session = stored("shop", "Refunds")
    server.script = [Reply(thinking="Let me see", finish="length"), '{"related": "no"}']
    chi.here("broadcast", "-m", "Lunch")
    assert results(chi) == {session: ("skipped", "model")}
    assert server.requests[1].json["max_tokens"] > 1000


@pytest.mark.parametrize(("threshold", "result"), [(0.25, "delivered"), (0.3, "skipped")])
def test_the_odds_outrank_the_word(chi, server, stored, threshold, result):
    session = stored("shop", "Refunds")
    chi.configure(broadcast={"threshold": threshold})
    top = [{"token": word, "logprob": math.log(p)} for word, p in (("no", 0.6), (" Yes", 0.2))]
    logprobs = {"content": [{"token": '"'}, {"token": "no", "top_logprobs": top}]}
    choice = {"delta": {"content": '"no"'}, "logprobs": logprobs, "finish_reason": "stop"}
    server.script = [Reply(raw=f"data: {json.dumps({'choices': [choice]})}\n\n")]
    chi.here("broadcast", "-m", "Lunch")
    assert results(chi) == {session: (result, "model")}


def test_all_needs_no_model_and_a_session_may_not_broadcast(chi, server, stored):
    assert "no session is live" in chi.here("broadcast", "-m", "Hi").err
    session = stored("shop", "Refunds")
    assert chi.run("broadcast", "--all", "-m", "Hi", env={"CHI_PARENT_SESSION": session}).code == 1
    assert chi.here("broadcast", "--all", "-m", "Hi").code == 0
    assert (len(notes(session)), server.requests) == (1, [])


def test_a_provider_is_shown_only_its_own_sessions_unless_it_is_chosen(chi, server, stored):
    chi.configure(
        hosts={"test": {"url": server.url}, "cloud": {"url": server.url, "remote": True}},
        default={"model": "cloud:mock"},
    )
    private = stored("shop", "Refunds")
    server.script = ['{"related": "no"}']

    chi.here("broadcast", "-m", "news")
    assert results(chi) == {private: ("delivered", "unchecked")} and not server.requests

    chi.configure(broadcast={"triage_model": "cloud:mock"})
    chi.here("broadcast", "-m", "news")
    assert results(chi) == {private: ("skipped", "model")}
