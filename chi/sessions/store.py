"""Reading, creating and deleting sessions. To change one, see `chi.sessions.owned`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from chi.core import paths
from chi.core.errors import SessionError, SessionNotFoundError
from chi.core.files import TEMP_SUFFIX, is_locked, locked, make_dir, storing, write_atomic
from chi.sessions import journal
from chi.sessions.record import Record, render_message
from chi.sessions.sidecar import Sidecar, names_in, resolve

__all__ = ["create", "load", "load_checked", "load_saved", "refuse_scratch", "remove", "resolve"]
_CREATING = ".creating"


def load(sidecar: Sidecar) -> Record:
    """Load a session as it stands now: its record plus its journal."""
    return load_checked(sidecar)[0]


def load_checked(sidecar: Sidecar) -> tuple[Record, list[int]]:
    """Like `load`, but also return the numbers of the journal's unreadable lines."""
    # Read the journal first: if a save comes between the reads, the record has every change.
    changes = b""
    with storing(sidecar.journal, "read"), suppress(FileNotFoundError, NotADirectoryError):
        changes = sidecar.journal.read_bytes()
    record = load_saved(sidecar)
    return record, journal.replay(changes, record)


def load_saved(sidecar: Sidecar) -> Record:
    path = sidecar.record_path
    with storing(path, "read"):
        if not path.exists():
            raise SessionNotFoundError(f"no session {sidecar.id}")
        data = path.read_bytes() if path.is_file() else b""
    try:
        if not data:
            raise ValueError("it is empty")
        record = Record.from_json(json.loads(data.decode(json.detect_encoding(data), "replace")))
        if record.id != sidecar.id:
            raise ValueError(f"it holds the id {record.id[:140]!r}, which is not its name")
    except (ValueError, RecursionError) as error:
        raise SessionError(
            f"{path} is corrupt ({error}); it was left as it is: repair it, or remove it with "
            f"chi sessions delete {sidecar.id}"
        ) from error
    return record


def refuse_scratch(record: Record) -> None:
    """Refuse to reopen a scratch session, which ends with the process that made it."""
    if record.scratch:
        raise SessionError(
            f"{record.id[:8]} is a leftover scratch session; chi sessions clean removes it"
        )


def create(record: Record) -> Sidecar:
    sidecar = Sidecar(record.id)
    make_dir(sidecar.path)
    write_atomic(sidecar.record_path, record.render(list(map(render_message, record.messages))))
    return sidecar


def remove_torn_saves(sidecar: Sidecar) -> None:
    """Delete the temporary files left by an owner that died while saving."""
    path = sidecar.record_path
    for temp in path.parent.glob(f".{path.name[:48]}.*{TEMP_SUFFIX}"):
        with suppress(OSError):
            temp.unlink()


def remove(sidecar: Sidecar) -> None:
    """Delete the record, the sidecar, and what plugins and the engine keep for the session."""
    import shutil

    from chi.sessions.cache import forget

    if sidecar.socket.exists():
        remove_torn_saves(sidecar)
    plugins = paths.state_dir() / "plugins"
    # A task that still runs stops once its folder is gone.
    linked = ((sidecar.tasks / name).resolve() for name in names_in(sidecar.tasks))
    to_delete = [
        task for task in linked if task.is_relative_to(paths.state_dir().resolve() / "tasks")
    ]
    to_delete += [sidecar.record_path, sidecar.path, sidecar.attached_context]
    to_delete += paths.prompt_cache_dir().glob(f"*-{sidecar.id}.*")
    for folder in (plugins / bundle / "sessions" for bundle in names_in(plugins)):
        to_delete += [
            folder / name for name in names_in(folder) if name.split(".")[0] == sidecar.id
        ]
    for path in to_delete:
        with storing(path, "delete"), suppress(FileNotFoundError):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()
    shutil.rmtree(sidecar.temp, ignore_errors=True)
    forget(sidecar.id)


@contextmanager
def creating(sidecar: Sidecar) -> Iterator[None]:
    """Mark a session as being created, so that a half-made folder can be found after a kill."""
    marker = sidecar.path.with_name(f".{sidecar.id}{_CREATING}")
    with locked(marker):
        yield
        marker.unlink(missing_ok=True)


def remove_unfinished() -> None:
    """Delete what is left of sessions whose creation was killed or failed."""
    for marker in paths.sessions_dir().glob(f".*{_CREATING}"):
        if not is_locked(marker):
            sidecar = Sidecar(marker.name[1:].removesuffix(_CREATING))
            if not sidecar.record_path.exists():
                remove_torn_saves(sidecar)
                remove(sidecar)
            marker.unlink(missing_ok=True)
