"""Each shell that is installed loads the script, and Tab is pressed in it."""

import os
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.harness import CHI
from tests.support.terminal import TAB, Terminal, ctrl

SHELLS = {
    "bash": (["--norc"], 'eval "$(chi completion bash)"'),
    "zsh": (["-f"], 'autoload compinit; compinit -u -D; eval "$(chi completion zsh)"'),
    "fish": (["--no-config", "--features=no-query-term"], "chi completion fish | source"),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_subcommands_flags_ids_paths_and_models(chi, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    session = chi.new()
    (chi.workspace / "notes.md").touch()
    (chi.workspace / "plugin-folder").mkdir()
    flags, setup = SHELLS[shell]
    env = {"PATH": f"{Path(CHI).parent}{os.pathsep}{os.environ['PATH']}"}
    with closing(Terminal([shell, *flags], cwd=chi.workspace, env=env, columns=200)) as screen:
        screen.send(f"{setup}; expr 1200 + 34")
        screen.sees("1234")
        for typed, completed in [
            ("chi sess", "chi sessions"),
            ("chi send --wa", "chi send --wait"),
            (f"chi sessions show {session[:2]}", f"chi sessions show {session[:8]}"),
            (f"chi --attach {session[:2]}", f"chi --attach {session[:8]}"),
            ("chi send --file not", "chi send --file notes.md"),
            ("chi map -m 'a b' not", "chi map -m 'a b' notes.md"),
            ("chi bundle install plugin-", "chi bundle install plugin-folder/"),
            ("chi --system @not", "chi --system @notes.md"),
            ("chi --model test:m", "chi --model test:mock"),
            ("chi send --model embedded:ti", "chi send --model embedded:tiny"),
            ("chi config set cache.ttl 1", "chi config set cache.ttl 1h"),
        ]:
            screen.type(ctrl("u") + typed + TAB)
            screen.sees(completed)
