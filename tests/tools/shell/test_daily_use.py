"""What users of other agents expect of a command."""

import asyncio

from chi.client.view.items import Call
from chi.client.view.outputs import full_output
from chi.client.view.stored import read_page
from chi.client.view.transcript import Transcript
from chi.tools.shell.live_output import LiveOutput
from tests.support.agent import Agent, git


def test_bash_a_timeout_no_editor_and_a_true_count_of_lines(agent, workspace):
    assert "exit: 1" in agent.run("source /dev/null && mkdir {a,b} && false &> log")
    assert (workspace / "b").is_dir()

    git(workspace, "init")
    for key in ("core.editor", "sequence.editor", "core.pager"):
        git(workspace, "config", key, "sleep 600;")
    result = agent.run("git -c user.name=t -c user.email=t@t commit --allow-empty", timeout=30)
    assert "empty commit message" in result

    assert "timed out after 1s" in agent.run("sleep 600", timeout=1)
    assert "timeout is in seconds" in agent.run("true", timeout=120_000)

    assert "total_lines=20000" in agent.run("seq 1 20000; echo late >&2")
    last = [item for item in read_page(agent.id).items if isinstance(item, Call)][-1]
    numbers = "\n".join(map(str, range(1, 20_001)))
    assert last.lines == 20_001
    assert full_output(last) == f"stdout:\n{numbers}\nstderr:\nlate\nexit: 0"


def test_live_output_splits_no_word_or_character_and_thins_a_flood():
    async def told(*pieces):
        heard = asyncio.Queue()
        add, texts = LiveOutput(heard.put_nowait).tee(len), []
        for piece in pieces:
            add(piece)
            texts.append(await heard.get())
        return texts

    pieces = b"key sk-ab", b"cd caf\xc3", b"\xa9 \x1b[3", b"1m..", b"line\n" * 100_000
    *texts, flood = asyncio.run(told(*pieces))
    assert texts == ["key ", "sk-abcd ", "café ", ".."]
    assert "bytes skipped]\nline\n" in flood and len(flood) < 70_000


def test_a_client_that_joins_late_gets_the_output_so_far_without_a_key(chi, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-" + "k" * 40)
    agent = Agent(chi)
    (chi.workspace / "start").write_text(f"one {key[:20]}")
    (chi.workspace / "end").write_text(f"{key[20:]} two\n")

    def printed(stream):
        transcript = Transcript()
        for event in stream:
            transcript.apply(event)
            calls = [item for item in transcript.items if isinstance(item, Call)]
            if calls and calls[0].text.endswith("two\n"):
                return calls[0].text
        return None

    with chi.client.events(agent.id) as early:
        agent.start(("execute", {"command": "cat start; sleep 0.3; cat end; sleep 600"}))
        assert printed(early) == "one [key hidden] two\n"
    with chi.client.events(agent.id) as late:
        assert printed(late) == "one [key hidden] two\n"
