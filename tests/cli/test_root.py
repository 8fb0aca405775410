import os
import signal
import subprocess
import threading

import pytest

import chi as package
from chi.cli.commands import COMMANDS
from chi.cli.main import run
from tests.support.harness import CHI, eventually
from tests.support.model_server import Reply
from tests.support.model_server import run as run_tool
from tests.support.plugins import install_plugin
from tests.support.records import plant, transcript


def only_session(chi):
    [path] = chi.sessions_dir.glob("*.json")
    return chi.saved(path.stem)


def test_version(chi):
    assert chi.run("--version").out == f"chi {package.__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("hello", "Error: unknown command hello (see chi --help)"),
        ("sesions", "did you mean chi sessions?"),
        ("undo", "run chi send --last --wait -m /undo"),
        ("--model m hello", "unknown command hello"),
        ("--no_shared", "--no_shared"),
        ("--attach a --resume b", "can't be used together"),
        ("--attach a --shared", "can't be used together"),
        ("--shared -v", "can't be used together"),
        ("--non-interactive", "needs a prompt"),
        ("--retry-max many -p hi", "--retry-max must be a whole number"),
        ("--thinking on -p hi", "thinking is one of"),
        ("--resume nothing", "no session nothing"),
        ("scratch --resume a", "No such option '--resume'"),
    ],
)
def test_refusals_exit_1(chi, capsys, arguments, cause):
    assert run(arguments.split()) == 1
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("command", [*COMMANDS, "sessions list", "sessions delete"])
@pytest.mark.parametrize("word", ["help", "-h"])
def test_help(capsys, command, word):
    assert run([*command.split(), word]) == 0
    out = capsys.readouterr().out
    assert out.startswith(f"Usage: chi {command}") and "Example" in out


def test_bad_yaml_names_the_file_the_line_and_the_cause(chi):
    (chi.config_dir / "config.yml").write_text("default:\n\tmodel: x\n")

    result = chi.run("send", "--new", "-m", "hi")

    assert result.code == 1
    assert "config.yml, line 2: not valid YAML: a tab indents this line" in result.err


def test_one_turn_in_process_leaves_no_worker_and_only_the_answer_on_stdout(chi, tmp_path):
    install_plugin(tmp_path, "chatty", "def register(chi):\n    print('hello')\n")
    chi.configure(turn={"max_iterations": 1})
    chi.server.script = [run_tool("true"), run_tool("echo 2"), "Paris."]

    result = chi.run("-p", "Capital?", "--non-interactive", "--default-max-tokens", "77")

    assert result == (0, "Paris.\n", f"Session: {only_session(chi)['id']}\nhello\n")
    assert chi.server.requests[0].json["max_tokens"] == 77
    assert not chi.pid(only_session(chi)["id"])


@pytest.mark.parametrize("reply", [Reply("no", status=400), ""])
def test_a_failed_or_empty_one_exits_1_and_keeps_its_prompt(chi, reply):
    chi.server.script = [reply]

    result = chi.run("-p", "Capital?", "--non-interactive")

    assert (result.code, result.out) == (1, "")
    kept = transcript(only_session(chi))
    assert (kept[0], kept[-1][0]) == (("user", "Capital?"), "turn_note")


def test_an_in_process_session_refuses_others_and_ctrl_c_cancels_it(chi):
    chi.server.script = [Reply("never", hold=threading.Event())]
    process = chi.start("-p", "slow", "--non-interactive")
    chi.server.wait_for(1)
    session_id = only_session(chi)["id"]

    refusals = [
        chi.here(*arguments, session_id)
        for arguments in (("send", "-m", "x"), ("note", "-m", "x"), ("sessions", "delete", "-f"))
    ]
    process.send_signal(signal.SIGINT)

    for refusal in refusals:
        assert refusal.code == 1
        assert f"refused: a chi REPL (pid {process.pid}) holds" in refusal.out
    assert chi.finish(process).code == 130
    assert only_session(chi)["last_turn"]["cancel_reason"] == "ctrl_c"


def test_scratch_leaves_nothing_and_a_leftover_is_not_reopened(chi):
    assert chi.run("scratch", "-p", "hi", "--non-interactive").out == "ok\n"
    assert not list(chi.sessions_dir.iterdir())

    leftover = plant(chi, scratch=True)
    for opening in (["--resume"], ["send", "--wait", "-m", "hi"]):
        result = chi.here(*opening, leftover["id"])
        assert result.code == 1 and "leftover scratch session" in result.err


def test_the_repl_discards_a_session_in_which_nothing_was_said(chi):
    assert chi.run(stdin="").code == 0
    eventually(lambda: not list(chi.sessions_dir.iterdir()))

    chi.configure(session={"keep_empty": True})
    assert chi.run("--no-shared", stdin="").code == 0
    assert only_session(chi)["messages"] == []


def test_a_closed_pipe_gives_no_traceback(chi):
    plant(chi)
    reading, writing = os.pipe()
    os.close(reading)

    result = subprocess.run([CHI, "sessions", "list"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)

    assert (result.returncode, result.stderr) == (141, b"")
