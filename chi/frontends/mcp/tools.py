"""The tools' implementations. `FolderScope` checks every path and session that they get."""

from __future__ import annotations

import glob
import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from chi.client.creation import existing_folder
from chi.client.folder_scope import FolderScope
from chi.client.images import check_images
from chi.client.mentions import Outgoing, attach_paths, mentioned_paths
from chi.config.hosts import ModelRef
from chi.core.errors import ChiError, UsageError
from chi.core.text import one_line, well_formed
from chi.frontends.jsonrpc import Json
from chi.frontends.mcp.jobs import BatchRun, Caller, McpJob, RlmRun, SetupJob, TurnJob
from chi.frontends.mcp.nesting import inside_chi
from chi.frontends.mcp.schemas import TOOLS, WAIT_SECONDS
from chi.sessions.inbox import checked_text
from chi.workspace.listing import list_files

_STOP_SECONDS = 10
_MAX_FILES = 10_000
# The limit exists because the question is passed as one command-line argument.
_MAX_QUESTION_BYTES = 100_000


class Tools:
    def __init__(self, scope: FolderScope) -> None:
        self.scope = scope
        self._jobs: dict[str, McpJob] = {}
        self._is_nested = inside_chi()

    def call(self, name: str, arguments: Json, caller: Caller) -> Json:
        if self._is_nested:
            raise ChiError("chi is the caller, and may not call itself; do the work, or delegate")
        arguments = _checked(name, arguments)
        seconds = arguments.pop("timeout", _STOP_SECONDS if name == "cancel" else WAIT_SECONDS)
        job = self._begin(SetupJob(partial(getattr(self, f"_{name}"), **arguments)))
        outcome = job.wait(min(seconds, WAIT_SECONDS), caller)
        if outcome.get("handle") != job.handle:
            del self._jobs[job.handle]
        if caller.canceled.is_set() and name != "wait":  # The caller has no handle to stop it with.
            job.stop()
        return outcome

    def close(self) -> None:
        """Stop RLM runs and batches, whose results would be lost. Sessions keep running."""
        running = [job for job in list(self._jobs.values()) if isinstance(job, RlmRun | BatchRun)]
        for job in running:
            job.stop()
        for job in running:
            job.done.wait(_STOP_SECONDS)

    def _begin(self, job: McpJob) -> McpJob:
        self._jobs[job.handle] = job
        job.start()
        return job

    def _send(
        self,
        message: str,
        session: str = "",
        dir: str = "",
        files: Sequence[str] = (),
        schema: Any = None,
        read_only: bool = False,
    ) -> McpJob:
        scope, remarks = self.scope, list[str]()
        if session and dir:
            raise UsageError("`dir` is for a new session; leave it out, or `session`")
        folder = scope.folder_of(session) if session else existing_folder(scope.path(dir))
        names = map(str, self._paths(files, folder, folders=False))
        text, images = attach_paths(Outgoing(checked_text(message), ()), names)
        outgoing = Outgoing(checked_text(text), images)
        if images:
            check_images(images)
        if schema is not None:
            from chi.core.json_schema import check_schema

            check_schema(schema)
        session = session or scope.new(folder, read_only, remarks.append).id
        return self._begin(
            TurnJob(scope, scope.send(session, outgoing, schema, read_only), remarks)
        )

    def _wait(self, handle: str) -> McpJob:
        job = self._jobs.get(handle)
        if isinstance(job, SetupJob) and job.made:
            return self._wait(job.made.handle)
        # A finished turn is looked up afresh, because the user may have answered its question
        # since.
        if job and (job.chars_given or not (isinstance(job, TurnJob) and job.done.is_set())):
            return job
        if handle.startswith(("rlm-", "map-", "setup-")):
            raise UsageError(f"there is no {handle[:40]}; a run ends with the server that began it")
        return self._begin(TurnJob(self.scope, self.scope.latest(handle)))

    def _answer(
        self, session: str, question: str, options: Sequence[str] = (), text: str = ""
    ) -> McpJob:
        return self._begin(TurnJob(self.scope, self.scope.answer(session, question, options, text)))

    def _cancel(self, handle: str) -> McpJob:
        (job := self._wait(handle)).stop()
        if isinstance(job, TurnJob):
            job.done.wait(_STOP_SECONDS)
        return self._wait(handle)

    def _rlm(self, question: str, sources: Sequence[str] = ()) -> McpJob:
        question, folder = well_formed(question), self.scope.folders[0]
        if len(question.encode()) > _MAX_QUESTION_BYTES or "\0" in question:
            raise UsageError("the question must be text of at most 100 kB; put data in `sources`")
        model = self.scope.options.model
        chosen = (
            [f"--model={model.name if isinstance(model, ModelRef) else model}"] if model else []
        )
        paths = map(str, self._paths(sources or ["."], folder, folders=True))
        return self._begin(RlmRun([f"--message={question}", *chosen, *paths], folder))

    def _map(
        self, prompt: str, files: Sequence[str] = (), items: Sequence[str] = (), schema: Any = None
    ) -> McpJob:
        from chi.services.batch.run import Batch

        scope, folder = self.scope, self.scope.folders[0]
        if not (files or items):
            raise UsageError("give `files` or `items`")
        for path in mentioned_paths(checked_text(prompt), folder):
            scope.path(path)
        every: list[Path | str] = [*self._paths(files, folder, folders=False), *items]
        options = scope.options._replace(tools=[], bundles=())
        batch = Batch(prompt, options, schema, partial(print, file=sys.stderr))
        return self._begin(BatchRun(batch, every, folder))

    def _paths(self, names: Sequence[str], start: Path, *, folders: bool) -> list[Path]:
        found: dict[Path, None] = {}
        for name in names:
            if "://" in name:
                raise UsageError(f"{one_line(name, 80)} is not a file; chi reads no URL for you")
            path = self.scope.path(name, start)
            matches = [path] if os.path.exists(path) else _matches(name, start)
            wanted = [at for at in matches if at.is_file() or (folders and at.is_dir())]
            if not wanted:
                hint = f"; for a folder's files, give {name}/**" if matches else ""
                raise UsageError(f"there is no file {name} in {start}{hint}")
            found |= dict.fromkeys(self.scope.path(at) for at in wanted)
        return list(found)


def _matches(pattern: str, start: Path) -> list[Path]:
    """Expand a glob. `**` skips ignored and installed files, unless the pattern starts in them."""
    pattern, found = os.path.expanduser(pattern), []
    listed = _listed(start / pattern) if "**" in pattern else None
    for name in glob.iglob(pattern, root_dir=start, recursive=True):
        if listed is None or start / name in listed:
            found.append(start / name)
        if len(found) > _MAX_FILES:
            raise UsageError(f"{pattern} matches over {_MAX_FILES:,} files; narrow it")
    return sorted(found)


def _listed(pattern: Path) -> set[Path]:
    """Return the files and folders below the literal folder that `pattern` starts with."""
    folder = next(at for at in pattern.parents if at.is_dir() or not glob.has_magic(str(at)))
    if not folder.is_dir():
        return set()
    files = [folder / name for name in list_files(folder).paths]
    return {*files, *(parent for file in files for parent in file.parents)}


def _checked(name: str, arguments: Json) -> Json:
    """Validate the arguments. Nulls are dropped, since some callers send them for omitted ones."""
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match

    given = {key: value for key, value in arguments.items() if value is not None}
    if error := best_match(Draft202012Validator(TOOLS[name]["inputSchema"]).iter_errors(given)):
        place = "".join(f"`{key}`: " for key in list(error.path)[:1])
        raise UsageError(place + one_line(error.message, 200))
    return given
