"""tmux rewraps its rows on a resize, which the emulated screen does not."""

import shutil
import subprocess
import threading

import pytest

from tests.support.harness import CHI, eventually
from tests.support.model_server import Reply


@pytest.mark.skipif(not shutil.which("tmux"), reason="tmux is not installed")
def test_rewrapping_leaves_no_stale_rows_and_keeps_the_scrollback(chi):
    def tmux(*arguments):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", "tmux.sock", *map(str, arguments)]
        return subprocess.check_output(command, cwd=chi.workspace, text=True)

    def shown():
        return tmux("capture-pane", "-p", "-S", "-")

    text = "".join(f"kept {number}\n" for number in range(30)) + "going on " * 8
    chi.server.script = [Reply(text + "END", chunk=len(text), pause=threading.Event(), after=2)]
    tmux("new-session", "-d", "-x", 80, "-y", 24, CHI, "-p", "go")
    try:
        eventually(lambda: shown().count("going") == 8)
        for columns, rows, pairs in [(30, 24, 3), (200, 50, 8), (21, 12, 2), (80, 24, 8)]:
            tmux("resize-window", "-x", columns, "-y", rows)
            first_row = " ".join(["going on"] * pairs)
            eventually(lambda row=first_row: f"kept 29\n{row}\n" in shown())
        final = shown()

        tmux("send-keys", "C-c")
        eventually(lambda: "canceled" in shown() and "Esc stops" not in shown())
        tmux("send-keys", "C-u", "x" * 150 + "!")
        for columns in (80, 50, 30):
            tmux("resize-window", "-x", columns, "-y", 24)
            eventually(lambda size=columns - 2: f"\n  {'x' * (150 % size)}!\n  test" in shown())
        assert shown().count("xx") == 75
    finally:
        tmux("kill-server")
    assert [final.count(word) for word in ("kept", "going", "writing", "›")] == [30, 8, 1, 2]
