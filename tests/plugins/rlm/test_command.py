import os
import signal
import subprocess
import threading

import pytest

from tests.plugins.rlm.sandboxes import sandbox_pids
from tests.support.documents import pdf
from tests.support.harness import CHI, eventually
from tests.support.model_server import Reply, call
from tests.support.rlm import (
    block,
    guided,
    is_leaf,
    scripted,
    submit,
    temporary_files,
    write,
)
from tests.support.terminal import Terminal


def test_it_answers_about_the_folder_and_replays(chi, workspace, server, home):
    write(workspace, {"a.txt": "tea", ".env": "KEY=1"})
    server.script = scripted([submit('llm_query(context[0]["content"])')])

    first = chi.run("rlm", "-m", "What?", "--model", "test:big", "--leaf-model", "test:small")
    flags = ("--model=test:big", "--leaf-model=test:small", "--format=json")
    again = chi.run("rlm", "-m", "What?", *flags, stdin="").json

    assert first == (0, "TEA\n", "rlm> left out 1 file: .env (secret)\n")
    assert [request.json["model"] for request in server.requests] == ["big", "small"]
    assert again | {"seconds": 0} == {
        "status": "answered",
        "text": "TEA",
        "turns": 0,
        "tokens": 0,
        "cost": None,
        "seconds": 0,
        "replayed": True,
        "reason": None,
        "failed_calls": 0,
        "mode": "code",
        "tokens_read": 0,
        "unread": [{"path": ".env", "reason": "secret", "partly": False}],
        "session": None,
    }
    assert not chi.run("rlm", "-m", "What?", *flags, "--no-replay").json["replayed"]
    assert not sandbox_pids() and not temporary_files(home)


def test_stdin_is_a_string_and_a_partial_answer_fails(chi, server):
    server.script = [block('answer["content"] = repr(context) + search("two")[0]["snippet"]')]

    result = chi.run("rlm", "-m", "What?", "--max-turns", "1", stdin="\ufeffone\r\ntwo")

    assert result[:2] == (1, "'one\\ntwo'two\n")
    assert result.err == "chi rlm: the answer is partial: the limit of 1 turn was reached\n"


def test_a_pipe_given_by_name_is_read(chi, workspace, server):
    write(workspace, {"a.txt": "file"})
    server.script = [submit('{entry["path"]: entry["content"] for entry in context}')]
    gate = ("--set", "providerMaxConcurrent.test=2")

    result = chi.run("rlm", "-m", "What?", *gate, "a.txt", "/dev/stdin", stdin="piped")

    assert result.json == {"a.txt": "file", "/dev/stdin": "piped"}


@pytest.mark.parametrize(
    ("arguments", "code", "complaint"),
    [
        (["missing.txt"], 2, "there is no file or folder"),
        (["--max-depth", "0"], 2, "max_depth must be a whole number of at least 1"),
        (["id_rsa"], 1, "secret"),
        ([], 2, "there is no text to read"),
    ],
)
def test_bad_input_is_refused_before_any_call(chi, server, arguments, code, complaint):
    result = chi.run("rlm", "-m", "What?", *arguments)

    assert result.code == code and complaint in result.err and not server.requests


def test_without_confinement_a_script_needs_the_flag(chi, workspace, server):
    write(workspace, {"a.txt": "x"})
    server.script = [submit("1")]
    command = ("rlm", "-m", "What?", "--set", "sandbox=bubblewrap")

    refused = chi.run(*command, env={"PATH": str(workspace)})

    assert refused.code == 1 and "--no-sandbox" in refused.err and not server.requests
    assert chi.run(*command, "--no-sandbox", env={"PATH": str(workspace)})[:2] == (0, "1\n")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_sandbox_outlives_the_command(chi, workspace, server, home, number):
    write(workspace, {"a.txt": "x"})
    spin = block('llm_query("started")\nwhile True: pass')
    runs = {"What?": [block('answer["content"] = "so far"'), submit('rlm_query("b")')], "b": [spin]}
    server.script = scripted(runs, lambda _: Reply(hold=threading.Event()))
    process = chi.start("rlm", "-m", "What?")
    eventually(lambda: any(map(is_leaf, server.requests)))
    assert len(sandbox_pids()) >= 3

    os.kill(process.pid, number)

    result = chi.finish(process)
    eventually(lambda: not sandbox_pids())
    if number == signal.SIGINT:
        assert result[:2] == (130, "so far\n")
    else:
        chi.run("rlm", "-m", "What?", "missing.txt")
    assert not temporary_files(home)


def test_ctrl_c_ends_a_wait_for_stdin(chi, home):
    process = chi.start("rlm", "-m", "What?", stdin=subprocess.PIPE)
    assert b"waiting for stdin" in process.stderr.readline()

    process.send_signal(signal.SIGINT)

    assert process.wait(30) == 130 and not temporary_files(home)


def test_a_terminal_shows_the_tree_and_is_asked_for_approval(chi, workspace, tmp_path, server):
    write(tmp_path, {"work/a.txt": "x", "other.txt": "y"})
    release = threading.Event()
    root = 'add_context("../other.txt")\nanswer.update(content=map_files(context, "q"), ready=True)'
    server.script = scripted([block(root)], lambda _: Reply("read", hold=release))
    terminal = Terminal([CHI, "rlm", "-m", "What?"], cwd=workspace, columns=120)
    try:
        terminal.sees("Let the model read")
        terminal.send("y")
        terminal.sees("waiting · test:mock", times=2)
        release.set()
        terminal.sees('"a.txt": "read"')
        assert "2 of 2" in terminal.text and "tokens" in terminal.text
    finally:
        terminal.close()


@pytest.mark.real_model
def test_leaves_run_on_a_real_server_under_a_scripted_root(chi, workspace, server):
    from tests.support.real_model import MODEL, REAL_MODELS, real_server

    write(workspace, {"a.txt": "Paris is in France.", "b.txt": "Rome is in Italy."})
    server.script = [Reply(submit('map_files(context, "Name the city.")'), usage=(1, 1))]
    with real_server(window=2048) as url:
        chi.configure(hosts={"real": {"url": url, "api": "openai"}}, models=REAL_MODELS)
        limit = ("--set", "leaf_output_tokens=12", "--format", "json")
        outcome = chi.run("rlm", "-m", "Cities?", "--leaf-model", f"real:{MODEL}", *limit).json

    assert outcome["status"] == "answered" and outcome["tokens"] > 40
    assert '"a.txt": "' in outcome["text"] and "Error" not in outcome["text"]
    assert len(server.requests) == 1


def test_a_terminal_of_80_columns_gets_the_whole_tree_and_markdown(chi, workspace, server):
    write(workspace, {"a.txt": "x"})
    server.script = [submit(repr("A **bold** <tag>\nnext"))]
    terminal = Terminal([CHI, "rlm", "-m", "Why? " * 30], cwd=workspace, columns=80)
    try:
        terminal.sees("next")
        assert "A bold <tag>" in terminal.text and " tokens" in terminal.text
    finally:
        terminal.close()


def test_the_time_limit_covers_the_reading_of_sources(chi, server):
    process = chi.start("rlm", "-m", "Why?", "--timeout", "0.2", stdin=subprocess.PIPE)

    assert process.wait(30) == 1
    assert b"limit of 0.2 s was reached while reading the sources" in process.stderr.read()


def test_a_guided_run_tells_its_leaves_its_gaps_and_its_replay(chi, workspace, server):
    write(workspace, {"a.pdf": pdf("The Oster mill dates from 1820.", ""), "b.pdf": pdf("")})
    server.script = guided(answer="1820")
    command = ("rlm", "--mode=guided", "-m", "How old is the Oster mill?")

    first, again = chi.run(*command, "-v"), chi.run(*command)

    answer = "1820\n\n- a.pdf:3: The Oster mill dates from 1820.\n\nNot read, or read only in part"
    assert first.out == again.out and first.out.startswith(answer)
    assert "b.pdf (it has no text" in first.err and "a.pdf (1 page with no text" in first.err
    assert "→ 1820" in first.err and "replayed" in again.err
    assert "replayed" not in first.err


def test_a_kept_run_answers_follow_ups_from_the_same_sources(chi, workspace, server, home):
    write(home, {"mills.txt": "The Oster mill dates from 1820."})
    server.script = guided(answer="1820")
    command = ("rlm", "--mode=guided", "--session", "--format=json", str(home / "mills.txt"), "-")
    piped = "The Oster mill is run by Ines."
    session = chi.run(*command, "-m", "What date has the Oster mill?", stdin=piped).json["session"]
    server.script = [
        call("rlm", prompt="Who runs it?"),
        '{"answer": "Who runs the Oster mill?"}',
        "Ines",
        "Done",
    ]

    chi.say(session, "Who runs it?")

    asked, _, _, retold = server.requests[-4:]
    (tool,) = (
        t["function"] for t in asked.json["tools"] if t["function"]["name"] in ("rlm", "repl")
    )
    assert list(tool["parameters"]["properties"]) == ["prompt"] and "1820" in str(asked.messages)
    assert f"Ines\n\n- stdin:1: {piped}" in retold.last
