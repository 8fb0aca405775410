"""Changing a session, which only the process that holds its lock may do."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from chi.config.load import Config
from chi.core.errors import SessionError, StorageError
from chi.core.files import storing, write_atomic
from chi.core.messages import Message
from chi.core.stamps import now, queue_stamp
from chi.secrets.masking import Masker
from chi.sessions import store
from chi.sessions.journal import DAMAGED_JOURNAL, Journal, RecordChange
from chi.sessions.lock import OwnerLock
from chi.sessions.record import CHI_FORMAT, render_message
from chi.sessions.sidecar import Sidecar


class OwnedSession:
    """A session open for writing. It holds the lock until `close`.

    Every change is written to a file before it is applied to `record`.
    """

    def __init__(self, sidecar: Sidecar, kind: str = "worker") -> None:
        self.id, self.sidecar = sidecar.id, sidecar
        # Masks secrets in whatever is added. The worker replaces it with one that knows its config
        # and folder.
        self.mask = Masker(Config)
        # Counts the changes other than appending, so that caches of the history know when to start
        # over.
        self.rewrites = 0
        self._rendered: list[bytes] = []
        self._journal = Journal(sidecar.journal)
        self._batching = self._unsaved = False
        # True if `record` holds changes that are in no file.
        self.diverged = False
        # Warnings for the user about the state in which the session was found.
        self.warnings: list[str] = []
        self._lock = OwnerLock(sidecar, kind)
        try:
            self.record, damaged = store.load_checked(sidecar)
            if self.record.chi.get("format", CHI_FORMAT) != CHI_FORMAT:
                raise SessionError(f"a newer chi wrote {sidecar.record_path}; upgrade to go on")
            # These are left behind when the last owner died.
            if sidecar.journal.exists() or sidecar.socket.exists():
                store.remove_torn_saves(sidecar)
            if damaged:
                self._keep_journal(damaged)
            if sidecar.journal.exists():
                self.save()
        except BaseException:
            self.close()
            raise

    def _keep_journal(self, damaged: list[int]) -> None:
        journal = self.sidecar.journal
        copy = journal.with_name(f"{DAMAGED_JOURNAL}{queue_stamp()}.jsonl")
        with storing(journal, "read"):
            write_atomic(copy, journal.read_bytes())
        self.warnings.append(
            f"line {', '.join(map(str, damaged[:10]))} of the session's journal is damaged, "
            f"so a step may be missing; the file is kept as {copy}"
        )

    @property
    def messages(self) -> list[Message]:
        return self.record.messages

    @property
    def unsaved(self) -> bool:
        """Whether there are changes that are in the journal, but not yet in the saved record."""
        return self._unsaved

    def append(self, *messages: Message, sync: bool = True) -> None:
        """Add messages.

        Without `sync` they survive a kill, but a power cut only after a later sync.
        """
        self.change(RecordChange(append=messages), sync=sync)

    def sync(self) -> None:
        """Flush the journal.

        If that fails, lines may be lost, so the next change saves everything.
        """
        try:
            self._journal.sync()
        except StorageError:
            self.diverged = True
            raise

    def replace(self, index: int, message: Message) -> None:
        self.replace_all({range(len(self.messages))[index]: message})

    def replace_all(self, messages: Mapping[int, Message]) -> None:
        self.change(RecordChange(replace=messages))

    def truncate(self, count: int) -> None:
        self.change(RecordChange(splice=(count, len(self.messages), [])))

    def update(self, **fields: Any) -> None:
        self.change(RecordChange(update=fields))

    def keep(self, key: str, value: Any) -> None:
        """Set a key of the record's `chi` object; None removes it."""
        self.change(RecordChange(keep={key: value}))

    def change(self, change: RecordChange, *, sync: bool = True) -> None:
        """Make several changes as one: a crash leaves all of them or none."""
        change = change._replace(append=self.mask(change.append), update=self.mask(change.update))
        if not self._batching:
            if self.diverged:
                self.save()
            self._journal.write(change, self.record, sync=sync)
        change.apply(self.record)
        self._unsaved = True
        if change.splice or change.replace:
            self.rewrites += 1
        if change.splice:
            start, stop, messages = change.splice
            if stop <= len(self._rendered):
                self._rendered[start:stop] = map(render_message, messages)
            else:
                del self._rendered[start:]
        for index, message in change.replace.items():
            if index < len(self._rendered):
                self._rendered[index] = render_message(message)

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Changes in the block skip the journal, and reach the disk as one save at its end."""
        self._batching = self.diverged = True
        try:
            yield
        finally:
            self._batching = False
        self.save()

    def save(self) -> None:
        record = self.record
        self._rendered += map(render_message, record.messages[len(self._rendered) :])
        before = record.updated_at, record.chi.get("revision")
        record.updated_at, record.chi["revision"] = now(), _next(before[1])
        try:
            write_atomic(self.sidecar.record_path, record.render(self._rendered))
        except BaseException:
            # Restore these, because the journal's header must name the record that is on disk.
            record.updated_at, record.chi["revision"] = before
            raise
        self._journal.discard()
        self._unsaved = self.diverged = False

    def close(self) -> None:
        self._journal.close()
        self._lock.release()


def _next(revision: object) -> int:
    return revision + 1 if isinstance(revision, int) else 1
