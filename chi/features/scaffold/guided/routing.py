"""What a message asks for. The model writes it as a command, of those that the facts allow."""

from __future__ import annotations

import re
import shutil
from pathlib import Path
from typing import NamedTuple

from chi.core.threads import in_thread
from chi.features.scaffold.guided.asking import Asker
from chi.features.scaffold.guided.message import UserMessage
from chi.features.scaffold.guided.project import Project

_QUESTION, _INSTRUCTION = '"question"', '"instruction"'
_ENGLISH_TOKENS = 40
_EDITS = ("edit", "set", "add", "define", "install", "remove", "rename")
_GIT_ACTS = ("commit", "tag", "branch", "restore", "revert", "stash")
_GIT_LOOKS = ("log", "status", "branches", "tags", "total")


class Route(NamedTuple):
    # `chat`, `debug`, or a key of one of the tables in `guide`.
    action: str
    # The rest of the command. It tends to be in English, whatever the message's language.
    topic: str = ""
    is_question: bool = False


async def route(asker: Asker, message: UserMessage, project: Project, *, checked: bool) -> Route:
    """`checked` is whether the session has a check, which a request for a repair is about."""
    is_question = await asker.choose("kind", message.text, (_QUESTION, _INSTRUCTION)) == _QUESTION
    if is_question and checked and not message.points_at_code:
        action, topic = await asker.command("act", message.text, ["debug", *_EDITS, "chat"])
        if action == "debug" and not await _is_asking(asker, message):
            return Route(action, topic)
    if is_question or (message.text.endswith(("?", "？")) and await _is_asking(asker, message)):
        return await _way_to_look(asker, message, project)
    chosen = await _way_to_act(asker, message, project)
    is_about_the_data = message.has_data and not (message.files or message.new_paths)
    return Route("chat") if is_about_the_data and chosen.action != "debug" else chosen


async def _is_asking(asker: Asker, message: UserMessage) -> bool:
    """A request is often put as a question. Editing for a real one would be the worse mistake."""
    return await asker.choose("request", message.text, ("answer", "do")) == "answer"


async def _way_to_look(asker: Asker, message: UserMessage, project: Project) -> Route:
    if message.has_data or not project.files:
        return Route("chat")
    ways = ["grep", "where", "ls"]
    if not (message.files or any(map(project.files_defining, message.identifiers))):
        ways.append("chat")
    git = _GIT_LOOKS if project.is_git else ()
    action, topic = await asker.command("look", message.text, [*ways, *git])
    return Route(action, topic, is_question=True)


async def _way_to_act(asker: Asker, message: UserMessage, project: Project) -> Route:
    ways = [*_EDITS, "rm", "debug", "run", "mkdir", "ignore"]
    if message.files or message.folders:
        ways += ["mv", "cp"]
    if message.is_vague:
        ways.append("chat")
    git = _GIT_ACTS if project.is_git else ()
    action, topic = await asker.command("act", message.text, [*ways, *git])
    if action in git and not await _is_asked_for(asker, message, project, action):
        action, topic = await asker.command("act", message.text, ways)
    if action == "run" and not _is_runnable(topic, message):
        ways.remove("run")
        action, topic = await asker.command("act", message.text, ways)
    if action in ("rename", "remove") and _starts_with_file(topic, message):
        action = "mv" if action == "rename" else "rm"
    elif action == "remove" and _starts_with_hinted_file(topic, message):
        action = "rm"
    elif action in ("edit", "set") and topic in message.new_paths:
        action = "add"
    elif action == "edit" and _is_only_a_file(topic, message):
        action = await asker.choose("whole_file", message.text, ("edit", "rm"))
    return Route(action, topic)


async def _is_asked_for(asker: Asker, message: UserMessage, project: Project, act: str) -> bool:
    """A weak model takes much for a matter of git, so the message must have that act's name."""
    if act == "restore":
        return bool(message.files)
    name = "commit" if act == "revert" else act
    if re.search(rf"(?i)(?<![a-z]){name}", message.text):
        return True
    if act == "branch" and set(message.words) & set(await in_thread(project.branches)):
        return True
    return name in (await asker.line("english", message.text, _ENGLISH_TOKENS)).lower()


def _is_runnable(topic: str, message: UserMessage) -> bool:
    """Whether there is something to run: the tests, a file or a program."""
    programs = (text.partition(" ")[0] for text in (topic, *message.quotations))
    return "test" in topic or bool(message.files) or any(map(shutil.which, programs))


def _is_only_a_file(topic: str, message: UserMessage) -> bool:
    """With no value to put in it, the message may be about the file and not its text."""
    has_value = message.quotations or message.amounts
    return " " not in topic and _starts_with_file(topic, message) and not has_value


def _starts_with_hinted_file(topic: str, message: UserMessage) -> bool:
    first = topic.lower().partition(" ")[0].lstrip(".")
    stems = [Path(file.lstrip(".")).stem.lower() for file in message.hinted_files]
    return not message.files and stems == [first]


def _starts_with_file(topic: str, message: UserMessage) -> bool:
    first = topic.partition(" ")[0]
    return any(f"/{file}".endswith(f"/{first}") for file in message.files)
