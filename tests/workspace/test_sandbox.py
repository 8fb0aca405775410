"""Each mechanism, on files and ports that the test made."""

import asyncio
import os
import re
import shutil
import socket
import sys
from contextlib import closing
from pathlib import Path

import pytest

from chi.config.load import Config
from chi.core import paths
from chi.sessions.sidecar import Sidecar
from chi.workspace import foreground
from chi.workspace.process import CommandSpec, shell
from chi.workspace.sandbox import bubblewrap, seatbelt
from chi.workspace.sandbox.bounds import HIDE, READ, WRITE
from chi.workspace.sandbox.choice import sandbox_mode
from chi.workspace.sandbox.confined import Sandbox, UnavailableError
from chi.workspace.sandbox.denials import denials
from chi.workspace.sandbox.git_config import remove_planted
from chi.workspace.sandbox.session_bounds import bounds_of
from chi.workspace.sandbox.shared import SharedResources
from chi.workspace.sandbox.wording import facts, summary
from tests.support.agent import git

COMMIT = "echo x >>f && git add f && git -c user.name=t -c user.email=t@t commit -qm x"
SIDECAR = "sandboxed"


class Shell:
    def __init__(self, level, cwd):
        self.cwd, self.settings = cwd, {"level": level}

    @property
    def sandbox(self):
        return Sandbox(Config({"sandbox": self.settings}), Sidecar(SIDECAR), self.cwd)

    def works(self, script):
        sandbox, said = self.sandbox, bytearray()
        with closing(SharedResources(sandbox, Sidecar(SIDECAR), self.cwd)) as shared:
            confinement = shared.confinement(sandbox)
            command = CommandSpec(shell(script), self.cwd, os.environ, confinement)
            code = asyncio.run(foreground.run(command, 60, said.extend, said.extend)).code
            self.output = said.decode()
            refused = confinement.supervisor.refused if confinement.supervisor else None
            reasons = denials(confinement.bounds, self.output, self.cwd, seen_refused=refused)
            self.notes = " ".join(reasons)
        self.removed = remove_planted(sandbox.bounds.absent)
        return code == 0

    def connects(self, family, address):
        code = f"import socket; socket.socket({int(family)}).connect({address!r})"
        return self.works(f'{sys.executable} -ISc "{code}"')


@pytest.fixture(params=["bubblewrap", "landlock"])
def inside(request, workspace, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    confined = Shell(request.param, workspace)
    try:
        assert confined.sandbox.level == request.param
    except UnavailableError as error:
        pytest.skip(str(error))
    return confined


def plant(path, text="kept"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_it_writes_only_where_it_may(inside, tmp_path):
    outside, listed = plant(tmp_path / "outside/f"), plant(tmp_path / "listed/f")
    inside.settings["writable"] = [str(listed.parent)]
    assert inside.works(f"mkdir d && echo a >d/f && mv d/f g && ln -s g h && echo a >{listed}")
    assert inside.works('echo a >"$(mktemp)" && mkdir -p "$XDG_CACHE_HOME/x" "$npm_config_cache"')
    for script in (f"echo a >{outside}", f"rm {outside}", f"ln -s {outside} way; echo a >./way"):
        assert not inside.works(script)
        assert "$TMPDIR can be written" in inside.notes
    assert outside.read_text() == "kept"


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
@pytest.mark.parametrize("inside", ["bubblewrap"], indirect=True)
def test_npm_does_not_look_for_a_newer_npm(inside):
    assert inside.works("npm config get update-notifier")
    assert "false" in inside.output.split()


def test_a_refusal_that_a_program_keeps_silent_is_told(inside, tmp_path):
    outside = plant(tmp_path / "outside/f")
    before = outside.stat()
    for call in ("open(f, 'a')", "os.chmod(f, 0)", "os.unlink(f)", "os.rename(f, 'here')"):
        plant(inside.cwd / "p.py", f"import os\nf = '{outside}'\ntry: {call}\nexcept OSError: pass")
        assert inside.works(f"{sys.executable} -IS p.py") and not inside.output
        assert inside.notes.endswith(f"can be written, not {outside}"), call
    for script in ("touch -c", "chown 0", "ln -s {} way; chmod 0 way #", "ln {} twin #"):
        assert not inside.works(script.format(outside) + f" {outside}"), script
    assert outside.stat().st_ctime_ns == before.st_ctime_ns
    assert inside.works(
        f"mkdir -p {outside.parent}; rm -f {outside}.gone; : >/dev/null >/dev/stderr"
    )
    assert not inside.notes


def test_an_interrupted_call_is_explained_where_writes_are_watched(workspace):
    bounds, said = bounds_of(Config(), Sidecar(SIDECAR), workspace), "d: Interrupted system call"
    assert "try again" in denials(bounds, said, workspace, seen_refused=[])[0]
    assert denials(bounds, said, workspace) == []


def test_a_file_that_is_hidden_inside_the_project_stays_hidden(inside, workspace):
    hidden = plant(workspace / "hr/pay.csv", "needle")
    inside.settings["hidden"] = ["hr/pay.csv"]
    for script in (
        "cat hr/p*",
        "ln -s hr l; cat l/pay.csv",
        "ln hr/pay.csv x",
        "mv hr y",
        "rm hr/*",
    ):
        assert not inside.works(script) and "needle" not in inside.output, script
    assert hidden.read_text() == "needle" and inside.works("echo a >hr/other; cat hr/other")


def test_state_and_credentials_are_hidden(inside, home, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{home}/.own/bin")
    token, key = plant(paths.state_dir() / "web/token"), plant(home / ".ssh/id")
    output = plant(Sidecar(SIDECAR).path / "full_output/1")
    assert inside.works(f"cat {plant(home / 'notes')} {output}")
    for name in (".claude/skills/a/run.sh", ".gitconfig", ".config/pip/pip.conf", ".own/bin/tool"):
        assert inside.works(f"cat {plant(home / name, '')}")
    assert not inside.works(f"ls {key.parent} | grep id")
    assert not inside.works(f"cat /proc/{os.getpid()}/root{key}")
    private = ".bash_history .config/rclone/rclone.conf .local/share/x/db .claude/x .own/login"
    for secret in (token, key, *(plant(home / name) for name in private.split())):
        assert not inside.works(f"cat {secret}")
        assert "is hidden" in inside.notes
    inside.settings["readable"] = ["~/.ssh"]
    assert inside.works(f"cat {key}")


def test_no_socket_outside_is_reached(inside, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("s") / "s")
    with socket.create_server(("127.0.0.1", 0)) as port, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(path)
        unix.listen()
        assert not inside.connects(socket.AF_INET, port.getsockname())
        assert not inside.connects(socket.AF_UNIX, path)
        inside.settings["network"] = True
        assert inside.connects(socket.AF_INET, port.getsockname())
        assert not inside.connects(socket.AF_UNIX, path)


def test_a_server_of_its_own_and_a_compiler_work(inside):
    if any("loopback" in gap for gap in inside.sandbox.lacks):
        pytest.skip("this user may not make a network namespace")
    serve = "s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname())"
    assert inside.works(f'{sys.executable} -ISc "import socket; {serve}"'), inside.output
    assert inside.works(f'{sys.executable} -ISc "import os; os.openpty()"'), inside.output
    if shutil.which("cc"):
        assert inside.works("echo 'int main(){}' >a.c && cc a.c && ./a.out"), inside.output


def test_git_commits_but_its_hooks_and_config_stay(inside, workspace, tmp_path):
    git(workspace, "init", "-q")
    assert inside.works(COMMIT), inside.output
    assert not inside.works("echo .. >.git/commondir") or inside.removed
    assert not (workspace / ".git/commondir").exists()
    git(workspace, "worktree", "add", "-q", tmp_path / "linked")
    for inside.cwd in (workspace, tmp_path / "linked"):
        assert inside.works(COMMIT), inside.output
        hook = f"touch {workspace}/.git/hooks/pre-commit"
        for script in (hook, "git config a.b c", "mv .git moved"):
            assert not inside.works(script), script
    assert not inside.works(f"touch {workspace}/other")


def test_caches_are_found_and_written_but_not_spoiled(inside, home):
    cached = plant(home / ".cache/pypoetry/virtualenvs/app/python")
    crate = plant(home / ".cargo/registry/crate")
    plant(home / ".npmrc", "registry=http://r.test/\n//r.test/:_authToken=needle\n")
    caches = '"${XDG_CACHE_HOME:-$HOME/.cache}" "${CARGO_HOME:-$HOME/.cargo}" "$npm_config_cache"'
    assert inside.works(f'for at in {caches}; do mkdir -p "$at" && echo a >"$at/new" || exit; done')
    assert inside.works(f'for at in {caches}; do cat "$at/new" || exit; done'), (
        "for the next session"
    )
    assert inside.works('cat "${POETRY_VIRTUALENVS_PATH:-$HOME/.cache/pypoetry/virtualenvs}"/*/*')
    assert inside.works('cat "$NPM_CONFIG_USERCONFIG"')
    assert inside.output == "registry=http://r.test/\n"
    inside.works(f"echo spoiled >{cached}; rm {crate}")
    assert cached.read_text() == crate.read_text() == "kept"
    assert not [*home.glob(".cache/new"), *home.glob(".cargo/new"), *home.glob(".npm")]


def test_a_fallback_names_its_cause(workspace, monkeypatch, tmp_path):
    monkeypatch.setattr(
        bubblewrap, "_trial_without_namespaces", lambda _: "setting up uid map: Permission denied"
    )
    monkeypatch.setattr(bubblewrap, "_KERNEL_SETTINGS", tmp_path)
    plant(tmp_path / "kernel/apparmor_restrict_unprivileged_userns", "1\n")
    session = Sidecar(SIDECAR), workspace
    assert re.search("AppArmor.*sudo sysctl", summary(facts(Config(), *session)))


def test_read_only_covers_the_project(inside, workspace):
    kept = plant(workspace / "f")
    Sidecar(SIDECAR).set_read_only(True)
    inside.settings["writable"] = [".."]
    assert inside.works('cp f "$TMPDIR"')
    assert not inside.works("echo a >f") and not inside.works("rm f")
    assert kept.read_text() == "kept"


def test_a_git_file_that_a_command_wrote_opens_nothing(workspace, tmp_path):
    git(tmp_path, "init", "-q", "other")
    plant(workspace / ".git", f"gitdir: {tmp_path}/other/.git")
    assert bounds_of(Config(), Sidecar(SIDECAR), workspace).access(tmp_path / "other/.git") == READ


def test_nothing_in_the_work_tree_widens_the_bounds(workspace, home, monkeypatch):
    plant(workspace / "bin/bwrap").chmod(0o755)
    (workspace / "out").symlink_to(home)
    monkeypatch.setenv("PATH", f"{workspace}/bin")
    bounds = bounds_of(Config({"sandbox": {"writable": "out"}}), Sidecar(SIDECAR), workspace)
    assert bounds.program("bwrap") in (None, "/usr/bin/bwrap")
    assert bounds.access(home) == READ


def test_in_the_home_folder_the_innermost_place_decides(home):
    places = plant(home / ".bashrc"), plant(home / ".aws/credentials"), home / "new"
    bounds = bounds_of(Config(), Sidecar(SIDECAR), home)
    assert list(map(bounds.access, places)) == [READ, HIDE, WRITE]
    words = seatbelt.words(bounds)
    assert str(home) not in words[2] and any(word.endswith(f"={home}") for word in words[3:])


@pytest.mark.parametrize(
    ("section", "mode"),
    [
        ({}, "auto"),
        (False, "off"),
        (True, "on"),
        ({"enabled": "auto"}, "auto"),
        ({"enabled": "yess"}, "on"),
    ],
)
def test_only_a_config_that_says_so_is_without_it(section, mode):
    assert sandbox_mode(Config()) == "auto"
    plant(Path(paths.config_file()), "")
    assert sandbox_mode(Config({"sandbox": section})) == mode
