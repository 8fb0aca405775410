"""`chi self --check`.

Each check yields its problems, and returns a summary for when there are none.
"""

from __future__ import annotations

import os
import shlex
import shutil
import tempfile
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from chi.bundles.inspection import bundle_rows
from chi.cli.diagnose_rows import host_text, index_sizes, key_is_set
from chi.cli.diagnose_setup import Setup
from chi.config.host_entries import configured_hosts, disabled_hosts
from chi.config.hosts import TINY, aliases, resolve_model, side_model
from chi.config.model_options import model_warnings
from chi.core import paths
from chi.core.errors import ChiError, ModelError, StorageError, describe
from chi.core.files import sync_file, to_json
from chi.core.log import log_path
from chi.core.text import estimate_tokens, plural
from chi.features.catalogue import builtin_tools
from chi.guardrails.rulebook import RuleBook
from chi.memory.front_matter import stated_description
from chi.memory.notes import note_warnings
from chi.models.setup.probe import missing_api
from chi.plugin._preview import problems as plugin_problems
from chi.project.setup import ProjectSetup
from chi.services.broadcast.tags import tags_in
from chi.sessions.journal import DAMAGED_JOURNAL
from chi.sessions.listing import scan
from chi.sessions.sidecar import Sidecar
from chi.workspace.sandbox import wording


class Diagnosis(NamedTuple):
    check: str
    detail: str
    # How to fix the problem, or None if all is well.
    fix: str | None = None


class Problem(NamedTuple):
    detail: str
    fix: str

    @classmethod
    def of(cls, message: object, fix: str) -> Problem:
        """Split a message of the form `cause; fix`. The argument `fix` is used if it has none."""
        cause, _, own_fix = str(message).partition("; ")
        return cls(cause, own_fix or fix)


Check = Generator[Problem, None, str]
_ROOM_BYTES = 2**18
NOT_CHECKED = "not checked"
_SKIPPED = f"{NOT_CHECKED}: there is no usable model"


def run_checks(setup: Setup) -> list[Diagnosis]:
    return [finding for name, check in _CHECKS.items() for finding in _run(name, check, setup)]


def _run(name: str, check: Callable[[Setup], Check], setup: Setup) -> Iterator[Diagnosis]:
    running, failed = check(setup), False
    try:
        while True:
            yield Diagnosis(name, *next(running))
            failed = True
    except StopIteration as finished:
        if not failed:
            yield Diagnosis(name, finished.value)
    except (ChiError, OSError) as error:
        yield Diagnosis(name, *Problem.of(describe(error), "correct that, then check again"))


def _config(setup: Setup) -> Check:
    path = paths.config_file()
    fix = f"correct it in {path}"
    if setup.config_error:
        yield Problem.of(setup.config_error, fix)
    for warning in setup.config.warnings:
        yield Problem(warning, f"{fix}, or in the CHI_ variable that sets it")
    for problem in RuleBook(setup.config, (), "").problems:
        yield Problem(f"{problem} (so every tool call is denied)", fix)
    try:
        for warning in model_warnings(setup.config):
            yield Problem(warning, fix)
    except ChiError as error:
        yield Problem.of(error, fix)
    for cause in () if setup.config_error else _unusable_values(setup):
        yield Problem.of(cause, fix)
    return str(path) if path.exists() else f"{path} is missing, so the defaults apply"


def _unusable_values(setup: Setup) -> Iterator[str]:
    """Yield the settings that parse, but would fail once a feature used them."""
    config = setup.config
    stand_in = partial(resolve_model, config, TINY)
    uses: dict[str, Callable[[], object]] = {
        "recap": partial(side_model, config, "recap.", stand_in),
        "broadcast triage": partial(side_model, config, "broadcast.triage_", stand_in),
        "broadcast": partial(tags_in, "", config.text("broadcast.ticket_pattern")),
    }
    if not config.flag("recap.enabled"):
        del uses["recap"]
    for name, target in aliases(config).items():
        if target.partition(":")[0].lower() not in disabled_hosts(config):
            uses[f"alias {name}"] = partial(resolve_model, config, name)
    # Stop at a bad host, which is reported once elsewhere, rather than for each use.
    with suppress(ChiError):
        configured_hosts(config)
        for user, use in uses.items():
            try:
                use()
            except ChiError as error:
                yield f"{user}: {error}"
    if (name := config.text("log.file")) and not config.flag("log.disable"):
        place = _nearest_existing(log := log_path(name).absolute())
        if not os.access(place, os.W_OK) or place.is_dir() == (place == log):
            yield f"log.file {log} can't be written"


def _model(setup: Setup) -> Check:
    if setup.config_error:
        return f"{NOT_CHECKED}: the config can't be read"
    if setup.model is None or setup.probe is None:
        fix = "run chi bootstrap to add a server, or set default.model"
        yield Problem.of(setup.model_error or "no model is configured", fix)
        return _SKIPPED
    if setup.probe.unlisted:
        cause, hint = Problem.of(setup.probe.unlisted, "")
        yield Problem(cause, f"set default.model to one that it has; {hint}")
    return setup.model.name + (
        "" if setup.probe.info.tools else ", which gets its tools in the prompt"
    )


def _host(setup: Setup) -> Check:
    if setup.model is None or setup.probe is None:
        return _SKIPPED
    problem = setup.probe.problem
    if not (problem or setup.probe.models or setup.probe.served or setup.model.host.embedded):
        problem = missing_api(setup.config, setup.model)
    if _is_about_the_key(problem):
        return f"{NOT_CHECKED}: it needs a working key"
    if problem:
        entry = f"hosts.{setup.model.host.name} in {paths.config_file()}"
        yield Problem.of(problem, f"start the server, or correct {entry}")
    return host_text(setup.model)


def _key(setup: Setup) -> Check:
    if setup.model is None or setup.probe is None:
        return _SKIPPED
    host = setup.model.host
    variable = host.key_variable
    if variable and not key_is_set(variable):
        yield Problem(f"{variable} is not set", f"export {variable} with the key of '{host.name}'")
    elif _is_about_the_key(setup.probe.problem):
        fix = (
            f"put a valid key in {variable or f'a variable named by hosts.{host.name}.api_key_env'}"
        )
        yield Problem(str(setup.probe.problem).partition("; chi ")[0], fix)
    return f"{variable} is set" if variable else "this host is configured without one"


def _is_about_the_key(problem: ChiError | None) -> bool:
    return isinstance(problem, ModelError) and problem.kind == "auth"


def _window(setup: Setup) -> Check:
    if setup.probe is None:
        return _SKIPPED
    info = setup.probe.info
    specs = () if setup.scaffold.lean else builtin_tools(setup.config).specs()
    schemas = to_json([spec.to_json() for spec in specs])
    rate = setup.config.number("context.chars_per_token")
    used = estimate_tokens(len(setup.prompt.text + schemas), rate)
    detail = f"{info.window_tokens} tokens ({info.window_source}); prompt and tools take ~{used}"
    if used * 2 > info.window_tokens:
        yield Problem(
            f"{detail}, over half of it",
            "serve the model with a larger window (llama.cpp: -c, Ollama: OLLAMA_CONTEXT_LENGTH), "
            "raise window_tokens if that sets it, or cut what chi prompt --explain shows",
        )
    return detail


def _permissions(setup: Setup) -> Check:
    private = (paths.state_dir(), paths.sessions_dir())
    memories = [scope.folder for scope in setup.library.scopes.values()]
    for folder in dict.fromkeys(map(_nearest_existing, (*private, *memories))):
        quoted = shlex.quote(str(folder))
        if not os.path.isdir(folder):
            yield Problem(f"{folder} is not a folder", f"move {quoted} out of the way")
        elif not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
            yield Problem(f"chi can't write in {folder}", f"own it, then: chmod u+rwx {quoted}")
        elif folder in private and folder.stat().st_mode & 0o077:
            yield Problem(f"other users can open {folder}", f"chmod 700 {quoted}")
    for path in (paths.config_dir(), paths.config_file(), *memories):
        if os.path.exists(path) and path.stat().st_mode & 0o002:
            yield Problem(f"other users can change {path}", f"chmod o-w {shlex.quote(str(path))}")
    return "chi's folders are writable, and its sessions private"


def _disk(setup: Setup) -> Check:
    """Check by writing, since free space can look ample under a quota or on a read-only mount."""
    folder = _nearest_existing(paths.sessions_dir())
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        return f"{NOT_CHECKED}: chi can't write there"
    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            for _ in range(2):  # The first write may be cut short without an error.
                file.write(bytes(_ROOM_BYTES // 2))
            sync_file(file.fileno())
    except OSError as error:
        yield Problem(
            f"nothing can be saved in {folder}: {error.strerror}", "free some space there"
        )
    return f"{shutil.disk_usage(folder).free >> 20:,} MiB free for sessions"


def _nearest_existing(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if os.path.lexists(each))


def _notes(setup: Setup) -> Check:
    notes = setup.prompt.notes
    for warning in note_warnings(notes):
        cause, _, fix = warning.rpartition("; ")
        yield Problem(cause, fix) if cause else Problem(warning, "make the file readable")
    return f"{sum(bool(note.text) for note in notes)} of {len(notes)} load for this model"


def _memories(setup: Setup) -> Check:
    library, prompt = setup.library, setup.prompt
    causes = [index.problem for index in library.indexes.values() if index.problem]
    for index in library.indexes.values():
        contents = index.contents
        overlays = [overlay for keyed in contents.overlays.values() for overlay in keyed.values()]
        causes += [
            f"a memory of the same name hides {each.path}; rename one" for each in contents.hidden
        ]
        for memory in (
            *(each for each in contents.memories.values() if not each.is_note),
            *overlays,
        ):
            try:
                if not stated_description(memory.text()) and memory.skill:
                    causes.append(f"{memory.path} has no description; add one to its front matter")
            except StorageError as error:
                causes.append(str(error))
    about_notes = set(note_warnings(prompt.notes))
    causes += [
        warning
        for warning in prompt.warnings
        if warning not in about_notes and not warning.endswith(tuple(causes))
    ]
    for cause in causes:
        yield Problem.of(cause, "create the file or make it readable, or take the name out")
    return f"{plural(len(library.memories), 'memory', 'memories')} can be read"


def _indexes(setup: Setup) -> Check:
    sizes = index_sizes(setup)
    for scope, size in sizes.items():
        if size.over:
            yield Problem(
                f"the {scope} index is {size}, and each request takes what fits of it",
                "shorten descriptions (chi memory edit NAME --description TEXT), remove "
                "memories (chi memory rm NAME), or raise memory.index_warn_tokens",
            )
    return ", ".join(f"{scope} {size}" for scope, size in sizes.items())


def _project(setup: Setup) -> Check:
    project = ProjectSetup.read(setup.cwd, setup.config)
    for problem in project.problems:
        yield Problem(problem, "correct the file, then run chi trust")
    for file in project.untrusted:
        yield Problem.of(project.untrusted_warning(file), "run chi trust")
    trusted = " and ".join(file.name for file in project.in_force)
    return f"you trust {trusted}" if trusted else "it has no settings of its own"


def _bundles(setup: Setup) -> Check:
    bundles = bundle_rows(setup.cwd)
    for bundle in bundles:
        if bundle.state == "broken":
            yield Problem(f"{bundle.name} can't be loaded", f"see chi bundle status {bundle.name}")
    broken = tuple(f"plugin {each.name} " for each in bundles if each.state == "broken")
    for problem in () if setup.config_error else plugin_problems(setup.cwd):
        if not problem.startswith(broken):
            yield Problem.of(problem, "correct the plugin or its settings, or turn its bundle off")
    return f"{sum(bundle.state.startswith('on') for bundle in bundles)} on"


def _sessions(setup: Setup) -> Check:
    listing = scan()
    for problem in listing.problems:
        yield Problem.of(problem, "make the file readable, or move it away")
    for path in sorted(paths.sessions_dir().glob(f"*/{DAMAGED_JOURNAL}*")):
        yield Problem(f"{path} holds a step that could not be read", "look at it, then delete it")
    return f"{plural(len(listing.summaries), 'session')} can be read"


def _checkpoints(setup: Setup) -> Check:
    """Check the checkpoint store. A damaged one is set aside, as the next command would do."""
    from chi.workspace.checkpoints.coverage import Limits
    from chi.workspace.checkpoints.database import DAMAGED_SUFFIX
    from chi.workspace.checkpoints.pruning import used_bytes
    from chi.workspace.checkpoints.store import Checkpoints, checkpoints_dir

    if checkpoints_dir().exists():
        with Checkpoints(Limits.of(setup.config)) as checkpoints:
            checkpoints.check()
    for path in sorted(checkpoints_dir().glob(f"*{DAMAGED_SUFFIX}")):
        fix = "/undo still reads what it can from it; delete it when you no longer need that"
        yield Problem(f"{path} is a damaged checkpoint store, and is set aside", fix)
    return f"{used_bytes() / 1e6:.0f} MB kept for /undo"


def _sandbox(setup: Setup) -> Check:
    facts = wording.facts(setup.config, Sidecar(setup.session_id or "none"), setup.cwd)
    if facts["mode"] == "on" and "problem" in facts:
        yield Problem(wording.summary(facts), "install bubblewrap, or set sandbox.enabled to auto")
    return wording.summary(facts)


_CHECKS: dict[str, Callable[[Setup], Check]] = {
    "config": _config,
    "host": _host,
    "model": _model,
    "key": _key,
    "context window": _window,
    "permissions": _permissions,
    "disk": _disk,
    "model notes": _notes,
    "memories": _memories,
    "index sizes": _indexes,
    "project": _project,
    "bundles": _bundles,
    "sessions": _sessions,
    "sandbox": _sandbox,
    "checkpoints": _checkpoints,
}
