"""Having the model say what a message asks for, and checking that against the project.

A weak model is poor at picking from a list of labels, but good at writing the command that a
person would type. So it writes one, the host takes its first words as the action, and the action's
arguments are then chosen from what the message and the project really hold.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from chi.features.scaffold.guided.asking import Asker
from chi.features.scaffold.guided.message import UserMessage
from chi.features.scaffold.guided.project import Project

# Other spellings of the commands in the examples.
_SAME = {
    "git mv": "mv",
    "git rm": "rm",
    "touch": "add",
    "find": "ls",
    "cat": "grep",
    "git diff": "git status",
    "git show": "git log",
    "git checkout": "git switch",
}
_QUESTION, _INSTRUCTION = '"question"', '"instruction"'


class Route(NamedTuple):
    # `chat`, `debug`, or a key of one of the tables in `guide`.
    action: str
    # The rest of the command. It tends to be in English, whatever the message's language.
    topic: str
    is_question: bool = False


async def route(asker: Asker, message: UserMessage, project: Project, *, checked: bool) -> Route:
    """`checked` is whether the session has a check, which a vague instruction is then about."""
    command = await asker.line("command", message.text)
    action, topic = re.findall(r"(git \S+|\S*) *(.*)", command)[0]
    action, topic = _SAME.get(action, action), topic.strip("'\" ")
    looks, acts = _ways_to_look(message, project), _ways_to_act(message, project)
    if action in looks and action not in ("git branch", "git tag"):
        return Route(action, topic, is_question=True)
    # To take a question for an instruction would do harm, so that needs a second opinion.
    if await asker.choose("kind", message.text, (_QUESTION, _INSTRUCTION)) == _QUESTION:
        if action == "debug" and checked:
            return Route(action, topic)
        if action == "git commit" and "git log" in looks:
            return Route("git log", "-1", is_question=True)
        return Route(action if action in looks else looks[0], command, is_question=True)
    if action == "rename" and _starts_with_file(topic, message):
        action = "mv"
    action = "git switch" if action == "git branch" else action
    if known := [each for each in (action, f"git {action}") if each in acts]:
        return Route(known[0], topic)
    return Route("debug" if checked and not message.files else acts[0], command)


def _starts_with_file(topic: str, message: UserMessage) -> bool:
    first = topic.partition(" ")[0]
    return any(f"/{file}".endswith(f"/{first}") for file in message.files)


def _ways_to_look(message: UserMessage, project: Project) -> list[str]:
    """The first is for a command that is none of them."""
    if message.has_data or not project.files:
        return ["chat"]
    git = ["git log", "git status", "git branch", "git tag", "git rev-list"]
    return ["grep", "chat", "ls", *(git if project.is_git else [])]


def _ways_to_act(message: UserMessage, project: Project) -> list[str]:
    """The first is for a command that is none of them."""
    if message.has_data and not (message.files or message.new_paths):
        return ["chat", "debug"]
    acts = ["edit", "add", "define", "remove", "rename", "debug", "run", "mkdir"]
    if message.files or message.folders:
        acts += ["mv", "cp", "rm"]
    return acts + (["git switch", "git commit", "git tag"] if project.is_git else [])
