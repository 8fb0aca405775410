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

_TEXT_ACTIONS = ("edit", "add", "define", "remove")
_GIT_READERS = ("log", "status", "branch", "tag", "rev-list")
# Other spellings of the commands in the examples.
_SAME = {"git mv": "mv", "git rm": "rm", "touch": "add", "git diff": "git status"}
_SAME |= {"git show": "git log", "git checkout": "git switch", "find": "ls", "cat": "grep"}


class Route(NamedTuple):
    # The command's first word, or two for git: `chat`, `debug`, or a key of a table in `guide`.
    action: str
    # The rest of the command. It tends to be in English, whatever the message's language.
    topic: str
    is_question: bool = False


async def route(asker: Asker, message: UserMessage, project: Project) -> Route:
    kind = await asker.choose("kind", message.text, ("question", "instruction"))
    prompt = "look" if kind == "question" else "act"
    possible = _ways_to_look(message, project) if kind == "question" else _acts(message, project)
    command = await asker.line(prompt, message.text)
    action, topic = re.findall(r"(git \S+|\S*) *(.*)", command)[0]
    action = _SAME.get(action, action)
    if (kind, action) == ("instruction", "git branch"):
        action = "git switch"
    if action == "rename" and message.files and "mv" in possible and _names_file(topic, message):
        action = "mv"
    if action not in possible:
        # Held to what is left, a model that began with "git" would go on with any git command.
        others = [each for each in possible if not each.startswith("git ")]
        unprefixed = f"git {action}"
        action = (
            unprefixed
            if unprefixed in possible
            else await asker.choose(prompt, message.text, others)
        )
    return Route(action, topic.strip("'\" "), kind == "question")


def _names_file(topic: str, message: UserMessage) -> bool:
    first = topic.partition(" ")[0]
    return any(f"/{file}".endswith(f"/{first}") for file in message.files)


def _ways_to_look(message: UserMessage, project: Project) -> list[str]:
    if message.has_data or not project.files:
        return ["chat"]
    git = [f"git {name}" for name in _GIT_READERS] if project.is_git else []
    return ["grep", "chat", "ls", *git]


def _acts(message: UserMessage, project: Project) -> list[str]:
    acts = [*_TEXT_ACTIONS, "chat", "rename", "debug", "run"]
    if message.has_data and not (message.files or message.new_paths):
        return ["chat", "debug"]
    if message.files or message.folders:
        acts += ["mv", "cp", "rm"]
    if project.is_git:
        acts += ["git switch", "git commit", "git tag"]
    return [*acts, "mkdir"]
