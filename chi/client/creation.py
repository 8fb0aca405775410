"""New sessions, forks, and changes to a session that no worker has open."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from chi.client.launch import new_session_id
from chi.config.hosts import ModelRef, resolve_model, resolve_stored
from chi.config.load import load_config
from chi.config.settings import SCAFFOLDS, THINKING_LEVELS
from chi.core import paths
from chi.core.approval_mode import checked_mode
from chi.core.errors import SessionError, UsageError
from chi.core.messages import USER, Message
from chi.sessions import store
from chi.sessions.record import Record, distinct_names, preview
from chi.sessions.sidecar import Sidecar

# These options are stored unchanged under the record's `chi` key, unless they are None.
_STORED = (
    *("thinking", "scaffold", "system", "append_system", "tools"),
    *("check", "attempts", "escalate"),
)
# A delegate and a fork each inherit these keys from the parent's `chi` key.
_FOR_DELEGATES = ("tools",)
_FOR_FORKS = (*_STORED, "bare_host", "bundles_on", "opening", "plan")

_MAX_ATTEMPTS = 100
_SANDBOX_MODES = {True: "on", False: "off", None: None}


class SessionOptions(NamedTuple):
    """Options for creating or changing a session. A default value changes nothing."""

    dir: str | os.PathLike[str] | None = None
    model: str | ModelRef | None = None
    thinking: str | None = None
    memories: Sequence[str] = ()
    mutes: Sequence[str] = ()
    # These three are unparsed, as the user typed them.
    llm_context: str | None = None
    llm_context_apply: str | None = None
    llm_context_budget: str | None = None
    read_only: bool = False
    # Bundles to turn on for this session alone.
    bundles: Sequence[str] = ()
    scratch: bool = False
    parent_id: str | None = None
    delegate: bool = False
    system: str | None = None
    append_system: str | None = None
    # Tool names or patterns. None allows every tool, and an empty list allows none.
    tools: Sequence[str] | None = None
    approve: str | None = None
    scaffold: str | None = None
    sandbox: bool | None = None
    check: str | None = None
    attempts: int | None = None
    escalate: str | None = None
    # The name of a git worktree to work in. An empty name is replaced by the session's id.
    worktree: str | None = None


def create_session(
    options: SessionOptions,
    say: Callable[[str], None] = lambda _: None,
    messages: Sequence[Message] = (),
) -> Sidecar:
    """Create a session. `say` receives warnings and the progress of first-run set-up."""
    record = Record(
        new_session_id(),
        model_name="",
        working_directory="",
        test_run=paths.in_test_run(),
        scratch=options.scratch,
        parent_id=options.parent_id,
        delegate=options.delegate,
    )
    if prompts := [one.content for one in messages if one.starts_turn]:
        record.first_preview, record.last_prompt = preview(prompts[0]), prompts[-1]
    record.messages = list(messages)
    if options.delegate and options.parent_id:
        record.chi |= _inherited(store.load(Sidecar(options.parent_id)), _FOR_DELEGATES)
    _apply(options._replace(dir=options.dir or "."), record, say)
    _set_model(options.model, record, say)
    if options.worktree is not None:
        from chi.workspace.worktrees import open_worktree

        folder, name = Path(record.working_directory), options.worktree or record.id[:8]
        record.working_directory = str(open_worktree(folder, name))
    with store.creating(sidecar := Sidecar(record.id)):
        _set_modes(sidecar, options)
        return store.create(record)


def carried_over(options: SessionOptions, previous: Sidecar) -> SessionOptions:
    """Return `options` with the folder, model, thinking level and modes of `previous`."""
    record = store.load(previous)
    return options._replace(
        dir=record.working_directory,
        worktree=None,
        model=resolve_stored(load_config(), *record.stored_model),
        thinking=record.thinking,
        check=record.check,
        approve=previous.approval_mode,
        sandbox=previous.sandbox_mode == "on" if previous.sandbox_mode else None,
    )


def check_options(options: SessionOptions, say: Callable[[str], None]) -> None:
    """Validate every option but the model as `create_session` does, and create nothing."""
    _apply(options._replace(dir=options.dir or "."), Record("", "", ""), say)


def amend_session(sidecar: Sidecar, options: SessionOptions, say: Callable[[str], None]) -> None:
    """Change a session's options. An idle worker is stopped first, and a busy one raises."""
    from chi.client.control import without_worker
    from chi.sessions.owned import OwnedSession

    if options.worktree is not None:
        raise UsageError("--worktree is for a new session; to move this one, use --dir FOLDER")
    with without_worker(sidecar), closing(OwnedSession(sidecar)) as session:
        _apply(options, session.record, say)
        if options.model:
            _set_model(options.model, session.record, say)
        _set_modes(sidecar, options)
        session.save()


def _set_modes(sidecar: Sidecar, options: SessionOptions) -> None:
    if options.read_only:
        sidecar.set_read_only(True)
    sidecar.set_approval_mode(options.approve and options.approve.lower())
    sidecar.set_sandbox_mode(_SANDBOX_MODES[options.sandbox])


def _apply(options: SessionOptions, record: Record, say: Callable[[str], None]) -> None:
    if options.dir:
        folder = existing_folder(options.dir)
        root = paths.project_root(folder)
        record.working_directory, record.project_root = str(folder), str(root) if root else None
    if options.worktree is not None:
        from chi.workspace.worktrees import check_worktree

        check_worktree(Path(record.working_directory), options.worktree or "unnamed")
    if options.sandbox:
        from chi.workspace.sandbox.confined import Sandbox

        # The constructor raises if this machine has no sandbox.
        Sandbox(load_config(), Sidecar(record.id or "new"), Path(record.working_directory))
    strategy, rule = options.llm_context, options.llm_context_apply
    if (strategy, rule, options.llm_context_budget) != (None, None, None):
        from chi.window.settings import apply_typed

        record.llm_context = apply_typed(
            record.llm_context, strategy=strategy, apply=rule, budget=options.llm_context_budget
        )
    if options.thinking and options.thinking not in THINKING_LEVELS:
        raise UsageError(f"thinking is one of {', '.join(THINKING_LEVELS)}")
    if options.scaffold not in (None, *SCAFFOLDS):
        raise UsageError(f"scaffold is one of {', '.join(SCAFFOLDS)}")
    if options.tools is not None:
        names = [options.tools] if isinstance(options.tools, str) else options.tools
        options = options._replace(tools=distinct_names(",".join(names).split(",")))
    if options.attempts is not None or options.escalate:
        options = options._replace(escalate=_checked_attempts(options, record))
    chosen = options._replace(thinking=options.thinking or None)._asdict()
    record.chi |= {key: chosen[key] for key in _STORED if chosen[key] is not None}
    if options.approve is not None:
        checked_mode(options.approve)
    if options.bundles:
        record.chi["bundles_on"] = sorted({*record.bundles_on, *options.bundles})
    if options.memories or options.mutes:
        _add_memories(options, record, say)


def _checked_attempts(options: SessionOptions, record: Record) -> str | None:
    """Validate `attempts` and `escalate`, and return the latter as `host:model`."""
    from chi.project.setup import config_in

    config = config_in(Path(record.working_directory), load_config())
    checks = (options.check, record.check, config.text("check"))
    if not next(check for check in checks if check is not None):
        raise UsageError("--attempts and --escalate need a check to pass: add --check COMMAND")
    least = 2 if options.escalate else 1
    if options.attempts is not None and not least <= options.attempts <= _MAX_ATTEMPTS:
        beside = " with --escalate" if options.escalate else ""
        raise UsageError(f"--attempts is from {least} to {_MAX_ATTEMPTS}{beside}")
    return resolve_model(config, options.escalate).qualified if options.escalate else None


def _inherited(parent: Record, keys: Sequence[str]) -> dict[str, Any]:
    return {key: parent.chi[key] for key in keys if key in parent.chi}


def _set_model(model: str | ModelRef | None, record: Record, say: Callable[[str], None]) -> None:
    if not isinstance(model, ModelRef):
        from chi.models.setup.first_run import choose_model

        model = choose_model(load_config(), model, interactive=False, say=say)
    record.model_name, record.model_typed = model.name, model.typed
    record.chi |= {"bare_host": model.bare_host} if model.bare_host else {}


def _add_memories(options: SessionOptions, record: Record, say: Callable[[str], None]) -> None:
    from chi.memory.launch import launch_warnings
    from chi.memory.library import listed, muted_names

    for line in launch_warnings(record.working_directory, options.memories, options.mutes):
        say(line)
    preloads = [*record.preloaded_memory_names, *listed(options.memories)]
    record.preloaded_memory_names = distinct_names(preloads)
    mutes = [*record.muted_memory_names, *muted_names(options.mutes)]
    record.muted_memory_names = distinct_names(mutes)


def existing_folder(name: str | os.PathLike[str]) -> Path:
    try:
        folder = Path(os.path.expanduser(name)).resolve()
        str(folder).encode()
    except FileNotFoundError:
        raise SessionError("the current folder is gone; go to another, or pass --dir") from None
    except (OSError, RuntimeError, ValueError) as error:
        raise UsageError(f"the folder {os.fspath(name)!r} can't be used: {error}") from error
    if not os.path.isdir(folder):
        raise UsageError(f"{os.fspath(name)} is not a folder")
    return folder


def fork_session(
    parent: Sidecar,
    *,
    turn: int | None = None,
    messages: Sequence[Message] | None = None,
    title: str | None = None,
) -> Sidecar:
    """Create a child session with the parent's settings.

    Its history is `messages` if given, else the parent's first `turn` turns, else all of them.
    """
    from chi.sessions.titles import checked_title, title_of
    from chi.sessions.tree import copy_images, first_turns
    from chi.window.settings import readable

    given = {} if title is None else {"given": checked_title(title)}
    source = store.load(parent)
    if source.scratch:
        raise SessionError("a scratch session can't be forked")
    if messages is None:
        messages = source.messages if turn is None else first_turns(source.messages, turn)
    prompts = [one.content for one in messages if one.starts_turn and one.role == USER]
    child = Sidecar(new_session_id())
    preloads = [name for name in source.preloaded_memory_names if name != "system/delegated"]
    naming = {"from": len(messages), "inherited": title_of(source) if prompts else ""}
    record = Record(
        child.id,
        source.model_name,
        source.working_directory,
        model_typed=source.model_typed,
        last_prompt=prompts[-1] if prompts else "",
        first_preview=preview(prompts[0]) if prompts else "",
        test_run=source.test_run,
        project_root=source.project_root,
        preloaded_memory_names=preloads,
        muted_memory_names=source.muted_memory_names,
        parent_id=source.id,
        llm_context=readable(source.llm_context),
        chi=_inherited(source, _FOR_FORKS) | {"title": naming | given},
    )
    with store.creating(child):
        child.set_read_only(parent.read_only)
        child.set_approval_mode(parent.approval_mode)
        child.set_sandbox_mode(parent.sandbox_mode)
        child.set_folders(parent.folders)
        record.messages = copy_images(messages, parent, child)
        return store.create(record)
