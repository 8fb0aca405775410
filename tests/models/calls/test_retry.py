"""Retries, timeouts, the gate and the shared cooldown."""

import asyncio
import socket
import threading
import time
from contextlib import suppress

import pytest

from chi.core.errors import ModelError
from chi.core.events import TextDiscarded, Waiting
from chi.models.calls.cooldown import Cooldown
from tests.support.model_calls import Caller
from tests.support.model_server import Reply
from tests.support.streams import chat

LIMITED = Reply(status=429)


def failure(model):
    with pytest.raises(ModelError) as raised:
        model.ask()
    return raised.value


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)


def test_transient_faults_are_retried_and_partial_text_is_dropped(server):
    text = "a long answer that breaks " * 9
    server.script = [Reply(status=503), Reply(text, cut="drop"), Reply(text, cut="end"), "whole"]
    with Caller(server.url) as model:
        assert model.ask().text == "whole"

    assert [wait.reason for wait in model.seen(Waiting)] == ["retrying"] * 3
    assert model.seen(TextDiscarded) == [TextDiscarded("retry")] * 2
    assert len({request.body for request in server.requests}) == 1


def test_delays_double_up_to_the_cap_and_retry_after_replaces_them(server):
    server.script = [*[Reply(status=500)] * 4, Reply(status=503, headers={"Retry-After": 0}), "ok"]
    with Caller(server.url, retry={"base_delay": 0.002, "max_delay": 0.01}) as model:
        model.ask()

    delays = [wait.seconds for wait in model.seen(Waiting)]
    assert delays == pytest.approx([0.0022, 0.0044, 0.0088, 0.01, 0], rel=0.1)


@pytest.mark.parametrize(
    ("reply", "retries", "requests", "kind", "retryable"),
    [
        (Reply(status=500), 2, 3, "server", True),
        (Reply("x" * 99, cut="end"), 2, 3, "connection", False),
        (LIMITED, 1, 8, "rate_limited", True),
        (LIMITED, 0, 1, "rate_limited", True),
        (Reply(status=500), 0, 1, "server", True),
        (Reply(status=400), 5, 1, "bad_request", False),
        (Reply(status=401), 5, 1, "auth", False),
        (Reply(status=402), 5, 1, "credits", False),
        (Reply(status=402, headers={"Retry-After": 0}), 5, 8, "credits_held", True),
    ],
)
def test_allowances(server, reply, retries, requests, kind, retryable):
    server.script = [reply]
    with Caller(server.url, retry={"max": retries, "base_delay": 0.0001}) as model:
        error = failure(model)

    assert (len(server.requests), error.kind, error.retryable) == (requests, kind, retryable)


def test_rate_limits_do_not_spend_the_ordinary_allowance(server):
    server.script = [LIMITED, Reply(status=500), LIMITED, LIMITED, "ok"]
    with Caller(server.url, retry={"max": 1}) as model:
        assert model.ask().text == "ok"

    endings = [wait.detail[-10:] for wait in model.seen(Waiting) if wait.reason == "retrying"]
    assert endings == [
        "429) (1/7)",
        "500) (1/1)",
        "429) (2/7)",
        "429) (3/7)",
    ]


def test_a_very_long_retry_after_fails_at_once_and_says_when(server):
    server.script = [Reply(status=429, headers={"Retry-After": 900})]
    with Caller(server.url) as model:
        assert "900 s, so try again at " in str(failure(model))

    assert len(server.requests) == 1


def test_a_refused_connection_is_not_retried_and_names_the_address():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with Caller(f"http://{address}/v1") as model:
            error = failure(model)

    assert str(error) == f"the server at {address} refused the connection (is it running?)"
    assert (error.kind, error.retryable, model.events) == ("connection", False, [])


def test_silence_is_a_timeout_that_is_retried(server):
    server.script = [Reply("x" * 99, pause=threading.Event())]
    with Caller(server.url, server={"read_timeout": 0.05}, retry={"max": 1}) as model:
        assert "silent for 0.05 s (server.read_timeout); gave up after 2" in str(failure(model))


def test_the_first_token_timeout_ignores_empty_events_and_is_not_retried(server):
    server.script = [Reply("late", pause=threading.Event(), after=1)]
    with Caller(server.url, {"first_token_timeout": 0.1}) as model:
        assert failure(model).kind == "first_token_timeout"

    assert model.seen(Waiting) == []


def test_a_finished_reply_stands_if_the_connection_then_breaks(server):
    server.script = [Reply("hi", cut="drop", after=3)]
    with Caller(server.url, retry={"max": 0}) as model:
        assert model.ask().text == "hi"


def test_a_server_that_holds_the_body_open_after_the_end_does_not_hang():
    async def handle(reader, writer):
        if await reader.read(4) == b"POST":
            writer.write(b"HTTP/1.0 200 OK\r\n\r\n" + chat("hi").encode())
            with suppress(ConnectionError):
                await reader.read()
        writer.close()

    async def scenario():
        async with await asyncio.start_server(handle, sock=listener):
            return await model.complete()

    listener = socket.create_server(("127.0.0.1", 0))
    with Caller(f"http://127.0.0.1:{listener.getsockname()[1]}/v1") as model:
        assert model.run(scenario()).text == "hi"


def test_the_gate_holds_calls_back(server):
    release = threading.Event()
    server.script = [Reply("ok", hold=release)]

    async def scenario():
        calls = asyncio.gather(*(model.complete() for _ in range(5)))
        await until(lambda: len(server.requests) == 2 and len(model.events) == 3)
        assert {(wait.reason, wait.seconds) for wait in model.events} == {("queued", None)}
        release.set()
        return await calls

    with Caller(server.url, {"max_concurrency": 2}) as model:
        assert [reply.text for reply in model.run(scenario())] == ["ok"] * 5

    assert len({request.peer for request in server.requests}) == 2


def test_a_429_parks_another_pool_until_it_is_canceled(server):
    server.script = [Reply(status=429, headers={"Retry-After": 50}), "ok"]

    async def parked(model):
        call = asyncio.create_task(model.complete())
        await until(lambda: model.events)
        call.cancel()
        await asyncio.wait([call])
        assert call.cancelled()

    for _ in range(2):
        with Caller(server.url) as model:
            model.run(parked(model))
        wait = model.events[-1]
        assert (wait.reason, 0 < wait.seconds <= 50) == ("queued", True)

    assert len(server.requests) == 1


def test_a_burst_of_429s_loses_no_call(server):
    server.script = lambda request: LIMITED if request.index < 24 else "ok"

    async def scenario():
        return await asyncio.gather(*(model.complete() for _ in range(40)))

    with Caller(server.url, {"max_concurrency": 8}) as model:
        assert [reply.text for reply in model.run(scenario())] == ["ok"] * 40


def test_the_cooldown_doubles_per_strike_and_a_success_clears_it(tmp_path, monkeypatch):
    now = [1000.0]
    monkeypatch.setattr(time, "time", lambda: now[0])
    cooldown, pauses = Cooldown(tmp_path / "host.json"), []
    for _ in range(7):
        sent_at = now[0]
        now[0] += 1
        for _ in range(3):  # Calls that were in flight together.
            cooldown.strike(sent_at, 2, None)
        cooldown.clear(sent_at)
        pauses.append(cooldown.remaining())
        now[0] += pauses[-1]
    cooldown.clear(now[0])
    cooldown.strike(now[0], 2, None)

    assert [*pauses, cooldown.remaining()] == [2, 4, 8, 16, 32, 60, 60, 2]


def test_the_cooldown_holds_without_a_usable_folder(tmp_path):
    (tmp_path / "file").touch()
    cooldown = Cooldown(tmp_path / "file/host.json")
    cooldown.strike(time.time(), 2, 50)

    assert cooldown.remaining() > 0
