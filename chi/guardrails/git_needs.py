"""Finds git commands that need more than the sandbox allows, before they fail halfway."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from chi.guardrails.places import real
from chi.guardrails.plain import split_plain
from chi.guardrails.programs import flags_and_operands, split_git
from chi.guardrails.readers import reads
from chi.guardrails.script import Part, Script
from chi.workspace.git_output import git_output
from chi.workspace.sandbox.bounds import WRITE, Bounds
from chi.workspace.sandbox.git_config import is_harmless_key

_MAY_WRITE_CONFIG = "branch checkout config push remote sparse-checkout submodule switch worktree"
_MOVES_HEAD = ("switch", "checkout", "merge", "rebase", "reset", "cherry-pick", "pull")
_USES_A_REMOTE = ("fetch", "pull", "push", "clone", "ls-remote")
_SSH_ADDRESS = r"ssh://|[\w.-]+@[\w.-]+:|[\w.-]+:(?!//)"


def may_open_config(line: str) -> bool:
    """Whether the line may write git's config, and runs only git and read-only programs."""
    commands = split_plain(line) if "git" in line else None
    subcommands = set()
    for words in (command.words for command in commands or () if not reads(command.words)):
        options, rest = split_git(words)
        if words[0] != "git" or not rest or any(name != "-C" for name, _ in options):
            return False
        subcommands.add(rest[0])
    runs_others = re.search(r"\b(foreach|bisect)\b|\s(-x|--exec|--\w+-pack)\b", line)
    return not (runs_others or subcommands.isdisjoint(_MAY_WRITE_CONFIG.split()))


def reason_to_leave(line: str, cwd: Path, bounds: Bounds, *, sees_keys: bool) -> str | None:
    """Return why the command can only work outside the sandbox, if that is known beforehand.

    `sees_keys` says that commands in this sandbox have the user's logins.
    """
    for part in Script(line, cwd).parts:
        if re.search(r"\b(pre[-_]commit|lefthook|lfs) (un)?install(?!-)", part.text):
            return "it changes git's hooks"
        if part.words and part.words[0] == "git" and part.cwd and not reads(part.words):
            options, rest = split_git(part.words)
            for name, value in options:
                if name == "-C":
                    part = part._replace(cwd=part.locate(value))
            if not (rest and part.cwd and part.cwd.is_dir()):
                continue
            call = _GitCall(part, part.cwd, rest, bounds)
            if why := call.beyond_bounds() or (None if sees_keys else call.needs_login()):
                return why
            if not may_open_config(line) and call.writes_config():
                return "git changes its config, beside other programs"
    return None


class _GitCall:
    def __init__(self, part: Part, cwd: Path, words: Sequence[str], bounds: Bounds) -> None:
        self._part, self._cwd, self._bounds = part, cwd, bounds
        self._name = words[0]
        self._flags, self._operands = flags_and_operands(words[1:])
        self._first = next(iter(self._operands), "")

    def _ask(self, *arguments: str) -> str:
        return git_output(self._cwd, *arguments)

    def _is_writable(self, word: str) -> bool:
        path = None if word.startswith(("$TMPDIR", "${TMPDIR")) else self._part.locate(word)
        return path is None or self._bounds.access(real(path)) == WRITE

    def _is_guarded(self) -> bool:
        """Whether the sandbox protects the config.

        It doesn't for a repository that a command made.
        """
        config = self._ask("rev-parse", "--path-format=absolute", "--git-path", "config")
        return bool(config) and self._bounds.access(real(config)) != WRITE

    def beyond_bounds(self) -> str | None:
        name, first = self._name, self._first
        if name == "worktree":
            leaves = first == "add" and not all(map(self._is_writable, self._operands[1:]))
            if leaves or first in ("remove", "move", "prune", "repair"):
                return "git changes another worktree"
        if name == "config" and self._flags & {"--global", "--system"}:
            return "git changes your own config"
        sets_more = name == "config" and not any(map(is_harmless_key, self._operands[:2]))
        moves_remote = name == "remote" and first == "set-url"
        if (sets_more or moves_remote) and self._is_guarded():
            return "git changes a setting that can run programs or redirect a push"
        if name in _MOVES_HEAD and self._changes_hooks():
            return "git changes the project's hooks"
        return None

    def _changes_hooks(self) -> bool:
        # The last value is the one with which chi switches hooks off for its own calls of git.
        configured = self._ask("config", "--get-all", "core.hooksPath").splitlines()[:-1]
        if not configured or (hooks := configured[-1]).startswith(("/", "~")):
            return False
        named = ["@{upstream}"] if self._name == "pull" else self._operands
        if "-" in self._part.words:
            named = ["@{-1}"]
        for name in named:
            for target in (name, *self._remote_branches(name)):
                if self._ask("diff", "--name-only", "HEAD", target, "--", f":/{hooks}"):
                    return True
        return False

    def _remote_branches(self, name: str) -> list[str]:
        patterns = f"refs/remotes/*/{name}", f"refs/remotes/{name}"
        return self._ask("for-each-ref", "--format=%(refname)", *patterns).split()

    def needs_login(self) -> str | None:
        if self._name not in _USES_A_REMOTE:
            return None
        named = [self._first] if self._first else []
        address = self._ask("ls-remote", "--get-url", *named)
        if re.match(_SSH_ADDRESS, address):
            return "git needs your SSH key"
        if self._name == "push" and re.match(r"https?://[^/@]+/", address):
            return "git needs your login"
        folder = address.removeprefix("file://")
        if self._name == "push" and "://" not in folder and not self._is_writable(folder or "."):
            return "git writes to another repository"
        return None

    def writes_config(self) -> bool:
        name, flags = self._name, self._flags
        if name in ("switch", "checkout", "branch"):
            is_local = self._ask("for-each-ref", f"refs/heads/{self._first}")
            tracks = not is_local and any(map(self._remote_branches, self._operands))
            renames = name == "branch" and flags & {"-m", "-M", "-u", "--set-upstream-to"}
            writes = bool(tracks or renames or flags & {"-t", "--track"})
        elif name == "remote":
            writes = self._first in ("add", "remove", "rm", "rename")
        else:
            writes = name in ("config", "sparse-checkout")
        return writes and self._is_guarded()
