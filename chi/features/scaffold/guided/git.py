"""Actions on git. The host forms the commands that the message allows, and the model picks."""

from __future__ import annotations

import re
import shlex

from chi.core.threads import in_thread
from chi.features.scaffold.guided.commands import execute, git_text, restore, shell_path
from chi.features.scaffold.guided.job import Job
from chi.features.scaffold.guided.steps import GiveUpError
from chi.secrets.names import is_secret_file

_REF = r"(?!-)[\w./+-]+"


async def branch(job: Job) -> str:
    branches = await in_thread(job.project.branches)
    if (name := await _ref_name(job, "branch")) not in branches:
        return await _report_of(job, f"git switch -c {name}")
    choices = (f"git switch {name}", f"git branch -d {name}")
    return await _report_of(job, await job.asker.choose("git_command", job.message.text, choices))


async def tag(job: Job) -> str:
    return await _report_of(job, f"git tag {await _ref_name(job, 'tag')}")


async def _ref_name(job: Job, kind: str) -> str:
    """A quotation or a word that no sentence has, or else any word that the model picks."""
    message = job.message
    words = [one for one in (*message.quotations, *message.words) if re.fullmatch(_REF, one)]
    marked = [one for one in words if one in message.quotations or not one.isalpha()]
    if not (names := marked or [word for word in words if word != kind]):
        raise GiveUpError(f"the message has no name for the {kind}")
    return await job.asker.copied("copy", f"{message.text}\nThe name of the {kind}?", names)


async def _report_of(job: Job, command: str) -> str:
    return await execute(job, command) or f"Ran `{command}`."


async def commit(job: Job) -> str:
    """The files that are named, else what is staged, else every change but new secret files."""
    if not (status := await execute(job, "git status --short")):
        raise GiveUpError("there is nothing to commit")
    subject = max(job.message.quotations, key=len, default=job.message.text.partition(": ")[2])
    if not subject:
        subject = await job.asker.line("subject", f"{status[:600]}\n{job.message.text}", 40)
    files = [file for file in job.message.files if file not in subject]
    staging = f"git add -- {' '.join(map(shell_path, files))} && " if files else ""
    if not (files or await git_text(job, "diff", "--cached", "--name-only")):
        new = (await git_text(job, "ls-files", "-z", "--others", "--exclude-standard")).split("\0")
        secret = (shlex.quote(f":!{path}") for path in new if path and is_secret_file(path))
        staging = f"git add -A -- {' '.join(['.', *secret])} && "
    return await execute(job, f"{staging}git commit -m {shlex.quote(subject)}")


async def revert(job: Job) -> str:
    """Neither way loses anything: one adds a commit, and the other keeps the changes staged."""
    if job.message.files:
        return await restore(job)
    choices = ("git revert --no-edit HEAD", "git reset --soft HEAD~1")
    return await _report_of(job, await job.asker.choose("git_command", job.message.text, choices))


async def stash(job: Job) -> str:
    choices = ("git stash push", "git stash pop")
    return await _report_of(job, await job.asker.choose("git_command", job.message.text, choices))
