"""Kills a worker somewhere in a multi-step turn, and checks that nothing was lost."""

import os
import signal
import time
from collections import Counter
from itertools import takewhile

from chi.sessions import store
from chi.sessions.sidecar import Sidecar
from tests.support.model_server import Reply
from tests.support.records import check_schema
from tests.support.strict import check_strict

STEPS = 4
# About how many events such a turn has.
_EVENTS = 9 * STEPS


def last_typed_line(message):
    """After a kill, chi's note on the work so far follows the prompt."""
    return message["content"].partition("\n\n[SYSTEM: work so far")[0].splitlines()[-1]


def marking_model(request):
    """`work N` gets calls that each leave a mark; `check N` gets an answer."""
    last_line, since_prompt = "", []
    for message in reversed(request.messages):
        if message["role"] == "user" and "extra" not in last_typed_line(message):
            last_line = last_typed_line(message)
            break
        since_prompt.append(message["role"])
    if not last_line.startswith("work") or since_prompt.count("tool") >= 2 * STEPS:
        return f"answer to {last_line}"
    names = (f"mark-{request.index}-{side}" for side in "ab")
    return Reply(tools=[("execute", {"command": f"echo {name} | tee -a marks"}) for name in names])


def kill_once(chi, session_id, number, chance):
    """Returns the killed turn's status, and the seconds from the kill to the waiter's outcome."""
    finished = []
    with chi.client.events(session_id) as events:
        pid = chi.pid(session_id)
        accepted = [f"work {number}"]
        sent = chi.client.send(session_id, accepted[0])
        if chance.random() < 0.3:
            accepted.append(f"extra {number}")
            chi.client.send(session_id, accepted[1])
        countdown, killed_at = chance.randrange(_EVENTS), None
        for event in events:
            if event.type == "tool_finished":
                finished.append(event.output)
            if killed_at is None and (countdown == 0 or event.type == "turn_ended"):
                time.sleep(chance.random() * 0.004)
                os.kill(pid, signal.SIGKILL)
                killed_at = time.monotonic()
            countdown -= 1
    outcome = chi.client.wait(sent, timeout=60)
    delay = time.monotonic() - killed_at

    assert outcome.status in ("worker_gone", "answered"), outcome
    messages = store.load(Sidecar(session_id)).messages
    start = next(at for at, one in enumerate(messages) if one.content == accepted[0])
    own = list(
        takewhile(lambda one: not one.starts_turn and one.role != "system", messages[start + 1 :])
    )
    ends_in_answer = bool(own) and own[-1].role == "model" and not own[-1].tool_calls
    assert ends_in_answer == (outcome.status == "answered"), outcome
    if outcome.status == "worker_gone":
        # The next worker may have closed the calls that were in flight.
        steps = sum(one.role == "tool_response" and "interrupted" not in one.content for one in own)
        assert outcome.kept_steps == steps >= len(finished)

    accepted.append(f"check {number}")
    assert chi.say(session_id, accepted[-1], queue=True) == f"answer to check {number}"
    check_strict(chi.server.requests[-1].messages)
    record = chi.saved(session_id)
    check_schema(record)
    texts = Counter(message["content"] for message in record["messages"])
    assert [texts[text] for text in accepted] == [1] * len(accepted)
    assert all(texts[f"[execute]\n{output}"] == 1 for output in finished)
    calls = [call["id"] for one in record["messages"] for call in one.get("tool_calls", ())]
    assert calls == [one["tool_call_id"] for one in record["messages"] if "tool_call_id" in one]
    marks = chi.workspace / "marks"
    assert set(Counter(marks.read_text().split() if marks.exists() else ()).values()) <= {1}
    assert not list(chi.sessions_dir.glob(f".{session_id}*"))
    return outcome.status, delay
