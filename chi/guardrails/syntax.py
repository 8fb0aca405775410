"""Finding the commands in a line that isn't plain, with tree-sitter's bash grammar."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Protocol

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from chi.guardrails.plain import unquote

_COMMANDS = ("command", "declaration_command", "unset_command")
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_SUBSTITUTIONS = ("command_substitution", "process_substitution")
_SEQUENCES = ("list", "pipeline", "negated_command")


class Shell(Protocol):
    """The receiver of the commands that `walk` finds."""

    def read(self, line: str) -> None: ...

    def run(
        self,
        words: Sequence[str],
        *,
        piped: bool,
        writes: Sequence[str] = (),
        empties: Sequence[str] = (),
        reads: Sequence[str] = (),
        stdin: str | None = None,
    ) -> None: ...

    def bind(self, name: str, value: str) -> None: ...

    def subshell(self) -> AbstractContextManager[None]: ...

    def substitution(self) -> AbstractContextManager[None]: ...


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


def walk(line: str, script: Shell) -> None:
    """Tell `script` of each simple command in `line`, in order."""
    # The grammar takes a continuation for a break between words, and a backslash at the start
    # of a line for part of the word before.
    line = re.sub(r"\\\\|\\\n", lambda found: found[0].replace("\\\n", ""), line)
    line = line.replace("\n\\", "\n''\\")
    root = _parser().parse(line.encode(errors="replace")).root_node
    _Walker(script).visit(root)
    if root.has_error:
        # The line's meaning is in doubt, so anything that looks like a command counts as one.
        with script.substitution():
            for joint, piece in re.findall(r"([;&|(){}`\n]*)([^;&|(){}`\n]*)", line):
                words = re.sub(r"""["'\\]|^\s*(then|do|else|if|while|!)\s""", "", piece).split()
                script.run(words, piped=joint == "|")


class _Walker:
    def __init__(self, script: Shell) -> None:
        self._script = script
        self._piped = False

    def visit(self, node: Node, redirects: Sequence[Node] = ()) -> None:
        """Visit a node. The grammar attaches a last command's `redirects` to its whole sequence."""
        if node.type in ("|", "|&"):
            self._piped = True
        elif node.type in _COMMANDS:
            self._command(node.children, redirects)
        elif node.type == "variable_assignment":
            self._command([node], redirects)
        elif node.type == "redirected_statement":
            own = [child for child in node.children if child.type in _REDIRECTS]
            if body := node.child_by_field_name("body"):
                self.visit(body, [*own, *redirects])
            else:
                self._command([], own)
        elif node.type in _SEQUENCES:
            self._sequence(node, redirects)
        else:
            self._enter(node)
            if redirects:
                self._command([], redirects)

    def _sequence(self, node: Node, redirects: Sequence[Node]) -> None:
        # `a && b && c` nests to the left; a long chain must not use up the stack.
        steps = node.children[::-1]
        while steps[-1].type == "list":
            steps += steps.pop().children[::-1]
        while steps:
            step = steps.pop()
            self.visit(step, () if steps else redirects)

    def _enter(self, node: Node) -> None:
        text = _text(node)
        if node.type == "subshell":
            with self._script.subshell():
                self._visit_all(node.children)
        elif node.type == "for_statement" and node.child_by_field_name("value"):
            self._loop(node)
        elif node.type in _SUBSTITUTIONS and not text.startswith("`"):
            with self._script.substitution():
                _Walker(self._script)._visit_all(node.children)
        elif "`" in text and node.type in ("command_substitution", "word", "heredoc_body"):
            # The grammar misses backticks in these, or runs two pairs together.
            for code in re.findall(r"(?s)\\.|`((?:\\.|[^`\\])*)`", text):
                with self._script.substitution():
                    self._script.read(code.replace("\\`", "`"))
            if node.type == "heredoc_body":
                self._visit_all(node.children)
        else:
            self._visit_all(node.children)

    def _loop(self, node: Node) -> None:
        """Follow a loop's body once for each value, but only once for all plain names."""
        name, body = node.child_by_field_name("variable"), node.child_by_field_name("body")
        followed_a_name = False
        for value in node.children_by_field_name("value"):
            self._enter(value)
            is_name = bool(re.fullmatch(r"[\w-][\w.-]*", word := unquote(_text(value))))
            if name and body and not (is_name and followed_a_name):
                self._script.bind(_text(name), word)
                self.visit(body)
            followed_a_name |= is_name

    def _visit_all(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            self.visit(node)

    def _command(self, children: Sequence[Node], redirects: Sequence[Node]) -> None:
        piped, self._piped = self._piped, False
        words = [child for child in children if child.type not in (*_REDIRECTS, "comment")]
        flow = _Redirection([*(c for c in children if c.type in _REDIRECTS), *redirects])
        words += flow.arguments
        for node in (*words, *flow.expanded):
            self._enter(node)
        texts = [unquote(_text(word)) for word in words]
        self._script.run(
            texts,
            piped=piped,
            writes=flow.writes,
            empties=flow.empties,
            reads=flow.reads,
            stdin=flow.stdin,
        )
        self._visit_all(flow.afterwards)


class _Redirection:
    """A command's redirects, and the parts of the line that the grammar files under them."""

    def __init__(self, redirects: Sequence[Node]) -> None:
        self.writes: list[str] = []
        self.empties: list[str] = []
        self.reads: list[str] = []
        self.stdin: str | None = None
        # Words that the shell expands, and that may therefore hold commands.
        self.expanded: list[Node] = []
        # Arguments that follow a redirect, such as `push` in `git >log push`.
        self.arguments: list[Node] = []
        # Commands that follow a here-document's start, such as `| sh` in `cat <<EOF | sh`.
        self.afterwards: list[Node] = []
        for redirect in redirects:
            self._add(redirect)

    def _add(self, redirect: Node) -> None:
        if redirect.type == "heredoc_redirect":
            self._add_heredoc(redirect)
        elif redirect.type == "herestring_redirect":
            self.expanded += redirect.named_children
            self.stdin = unquote(_text(redirect.children[-1]))
        elif destinations := redirect.children_by_field_name("destination"):
            self.expanded.append(destinations[0])
            self.arguments += destinations[1:]
            operator = next(child.type for child in redirect.children if not child.is_named)
            target = unquote(_text(destinations[0]))
            if ">" in operator and not (operator == ">&" and target.isdigit()):
                self.writes.append(target)
                self.empties += [target] if ">>" not in operator else []
            elif operator == "<":
                self.reads.append(target)

    def _add_heredoc(self, redirect: Node) -> None:
        literal = False
        for at, child in enumerate(redirect.children):
            if child.type == "heredoc_start":
                literal = unquote(_text(child)) != _text(child)
            elif child.type == "heredoc_body":
                self.stdin = _text(child)
                self.expanded += [] if literal else [child]
            elif child.type in _REDIRECTS:
                self._add(child)
            elif redirect.field_name_for_child(at) == "argument":
                self.arguments.append(child)
            else:
                self.afterwards.append(child)


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")
