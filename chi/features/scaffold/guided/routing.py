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

# Other commands that a model writes for those in the examples.
_SAME = {
    "git mv": "mv",
    "move": "mv",
    "copy": "cp",
    "git rm": "rm",
    "delete": "rm",
    "drop": "remove",
    "touch": "add",
    "create": "add",
    "install": "add",
    "commit": "git commit",
    "tag": "git tag",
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
    looks, acts = _ways_to_look(message, project), _ways_to_act(message, project)
    is_question = await asker.choose("kind", message.text, (_QUESTION, _INSTRUCTION)) == _QUESTION
    command = await asker.line("look" if is_question else "act", message.text)
    action, topic = re.findall(r"(git \S+|\S*) *(.*)", command)[0]
    action, topic = _SAME.get(action, action), topic.strip("'\" ")
    if is_question or (action == "git log" and action in looks):
        return _as_question(action, topic if action in looks else command, looks)
    if action == "git branch":
        action = "git switch"
    elif action in ("rename", "remove") and _starts_with_file(topic, message):
        action = "mv" if action == "rename" else "rm"
    elif action == "rm" and not (message.files or message.folders):
        action = "remove"
    elif action == "edit" and topic in message.new_paths:
        action = "add"
    elif action == "edit" and "rm" in acts and _is_only_a_file(topic, message):
        action = await asker.choose("whole_file", message.text, ("edit", "rm"))
    if action in acts:
        return Route(action, topic)
    if checked and not message.files:
        return Route("debug", command)
    return Route(await asker.choose("act", message.text, acts[:2]), command)


def _as_question(action: str, topic: str, looks: list[str]) -> Route:
    if action == "git commit" and "git rev-list" in looks:  # Asked about, it is not to be made.
        action = "git rev-list"
    return Route(action if action in looks else looks[0], topic, is_question=True)


def _is_only_a_file(topic: str, message: UserMessage) -> bool:
    """With no value to put in it, the message may be about the file and not its text."""
    has_value = message.quotations or any(word[0].isdigit() for word in message.words)
    return " " not in topic and _starts_with_file(topic, message) and not has_value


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
    """The model picks one of the first two if it wrote a command that is none of them."""
    if message.has_data and not (message.files or message.new_paths):
        return ["chat", "debug"]
    acts = ["edit", "debug", "add", "define", "remove", "rename", "run", "mkdir"]
    if message.files or message.folders:
        acts += ["mv", "cp", "rm"]
    return acts + (["git switch", "git commit", "git tag"] if project.is_git else [])
