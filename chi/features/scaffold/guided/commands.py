"""Actions that are one shell command: on files, or one that the user spelled out.

The host lists the commands that the message's own words allow, and the model picks one.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
from pathlib import Path

from chi.core.threads import in_thread
from chi.core.tool_results import own_lines
from chi.engine.tool import ToolResult
from chi.features.scaffold.guided.asking import fenced
from chi.features.scaffold.guided.job import Job
from chi.features.scaffold.guided.locating import Hit
from chi.features.scaffold.guided.project import Project
from chi.features.scaffold.guided.removing import remove
from chi.features.scaffold.guided.steps import GiveUpError
from chi.features.work.check import brief
from chi.workspace.git_output import git_output
from chi.workspace.search.kinds import is_test

_RUNNERS = {".py": "python3", ".sh": "sh", ".js": "node"}


def printed(result: ToolResult) -> str:
    """A command's own output, without the frame that `execute` puts around it."""
    return "\n".join(own_lines(result.text, result.status, result.exit_code)).strip("\n")


async def execute(job: Job, command: str) -> str:
    """Its output. Gives up if it fails."""
    result = await job.steps.call("execute", command=command)
    if result.exit_code:
        raise GiveUpError(f"`{command}` failed: {brief(printed(result), 400)}")
    return printed(result)


def shell_path(path: str) -> str:
    """The shell must take it neither for several words nor for an option."""
    return shlex.quote(os.path.expanduser(f"./{path}" if path.startswith("-") else path))


async def move(job: Job) -> str:
    return "Moved {} to {}.".format(*await _transfer(job, "mv", "mv -n"))


async def copy(job: Job) -> str:
    return "Copied {} to {}.".format(*await _transfer(job, "cp", "cp -Rn"))


async def _transfer(job: Job, verb: str, program: str) -> tuple[str, str]:
    message, project = job.message, job.project
    paths = [word for word in (*message.quotations, *message.words) if re.search(r"[./]", word)]
    fresh = [path for path in paths if not project.files_named(path)]
    # A new folder or a file without an ending looks like any word, so the model must have said it.
    fresh += [word for word in message.words if word in job.topic.split()[-1:] and not fresh]
    pairs = {
        f"{verb} {source} {target}": (source, target)
        for source in message.files or message.folders
        for target in (*message.folders, *fresh)
        if target.rstrip("/") != source
    }
    if not pairs:
        raise GiveUpError("name both the file and a new place for it; nothing is ever replaced")
    source, target = pairs[await job.asker.choose("act", message.text, list(pairs))]
    is_folder = target.endswith("/") or project.is_folder(target)
    if is_folder or ("." in os.path.basename(source) and "." not in os.path.basename(target)):
        target = os.path.join(target, os.path.basename(source))
    elif "/" not in target:
        target = os.path.join(os.path.dirname(source), target)
    if project.exists(target):
        raise GiveUpError(f"{target} exists already, so nothing was changed")
    command = f"{program} {shell_path(source)} {shell_path(target)}"
    if (parent := os.path.dirname(target)) and not project.exists(parent):
        command = f"mkdir -p {shell_path(parent)} && {command}"
    await execute(job, command)
    return source, target


async def delete(job: Job) -> str:
    """Only what both the user and the model named. What is deleted is never guessed."""
    paths = _paths_to_delete(job)
    hits = [hit for hit in await job.find_lines() if hit.path in paths]
    if not paths or any(_describes(job, hit) for hit in hits[:3]):
        return await remove(job)  # Of the two readings, this one destroys less.
    ways = ["edit", "rm"] if hits or not (job.message.files or job.message.folders) else ["rm"]
    if job.project.is_git and await git_text(job, "diff", "--name-only", "HEAD", "--", *paths):
        ways.append("restore")
    if (way := await job.asker.choose("whole_file", job.message.text, ways)) != "rm":
        return await (remove if way == "edit" else restore)(job)
    for path in paths:
        name = os.path.basename(path)
        if path not in job.message.words and len(job.project.files_named(name)) > 1:
            raise GiveUpError(f"several files are named {name}; give its path")
    option = "-r " if any(map(job.project.is_folder, paths)) else ""
    await execute(job, f"rm {option}{' '.join(map(shell_path, paths))}")
    return f"Deleted {', '.join(paths)}."


def _paths_to_delete(job: Job) -> list[str]:
    message = job.message
    said = {os.path.basename(word.rstrip("/")) for word in job.topic.split()}
    paths = [one for one in message.files or message.folders if os.path.basename(one) in said]
    if not paths:
        stems = [Path(one.lstrip(".")).stem.lower() for one in message.hinted_files]
        return message.hinted_files if len(stems) == 1 and stems[0] in job.topic.lower() else []
    name = os.path.basename(paths[-1])
    for other in (one for one in message.files if one not in paths):
        if name in job.project.texts.get(other, ""):
            return []  # The one file may be an entry that is to go from the other.
        # A model names only the first of several files in a row.
        in_a_row = rf"{re.escape(name)}(,|,? \w{{1,3}}) \S*{re.escape(os.path.basename(other))}"
        if re.search(in_a_row, message.text) and Path(other).suffix == Path(name).suffix:
            paths, name = [*paths, other], os.path.basename(other)
    return paths


async def restore(job: Job) -> str:
    """Only files that are named: what is thrown away is never guessed."""
    if not job.message.files:
        raise GiveUpError("name the files whose changes are to go")
    await execute(job, f"git restore -- {' '.join(map(shell_path, job.message.files))}")
    return f"Restored {', '.join(job.message.files)}."


async def git_text(job: Job, *arguments: str) -> str:
    """For the host's own look at git, of which the model sees nothing."""
    return await in_thread(lambda: git_output(job.project.cwd, *arguments))


def _describes(job: Job, hit: Hit) -> bool:
    """Whether the message singles out this line, by two of its words or by how it starts."""
    first_word = "".join(re.findall(r"[\w.-]+", hit.line.text)[:1])
    is_quoted = any(each in hit.line.text for each in job.message.quotations)
    return len(hit.matched) > 1 or first_word in job.message.words or is_quoted


async def make_folder(job: Job) -> str:
    said = [word for word in job.message.words if word.rstrip("/") in job.topic.rstrip("/").split()]
    if not said:
        raise GiveUpError("name the folder to make")
    await execute(job, f"mkdir -p {shell_path(said[-1])}")
    return f"Made the folder {said[-1]}."


async def run(job: Job) -> str:
    if not (command := _command_in(job) or test_command(job.project)):
        raise GiveUpError("found no command to run; write it in backticks")
    result = await job.steps.call("execute", command=command)
    verdict = f"failed with exit code {result.exit_code}" if result.exit_code else "succeeded"
    output = brief(printed(result)).replace("```", "` ` `")
    return f"`{command}` {verdict}" + (f":\n{fenced([output])}" if output else ".")


def _command_in(job: Job) -> str:
    """Only a command that the user wrote, or a script that they named."""
    for text in (*job.message.quotations, job.topic):
        program = text.partition(" ")[0]
        is_program = shutil.which(program) or os.access(job.project.cwd / program, os.X_OK)
        if text and text in job.message.text and is_program and not job.project.is_folder(program):
            return text
    for file in job.message.files:
        if (runner := _RUNNERS.get(os.path.splitext(file)[1])) and not is_test(file):
            return f"{runner} {shell_path(file)}"
    return ""


def test_command(project: Project) -> str:
    """The usual one for this kind of project. Empty if there is none."""
    if '"test"' in project.texts.get("package.json", ""):
        return "npm test"
    if any(is_test(file) and file.endswith(".py") for file in project.files):
        return "python3 -m pytest -q"
    known = {"Cargo.toml": "cargo test", "go.mod": "go test ./..."}
    return next((command for file, command in known.items() if file in project.files), "")
