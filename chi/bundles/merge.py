"""Having a session merge a user's edits with a bundle's new version."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from chi.api import Client
from chi.bundles.catalog import bundles_dir
from chi.bundles.sources import BASES, BundleSource
from chi.bundles.trash import TrashFolder
from chi.core.files import decode_text, read_text, write_atomic
from chi.memory.scopes import Scope

_TASK = """\
The user edited the memory {name} of the bundle {bundle}, and the bundle's new version changes \
it too. Merge the two, keeping what each side meant, and save the result with memory_write \
(name {name}, scope {scope}). Do nothing else.

<as first installed>
{base}
</as first installed>

<the user's>
{ours}
</the user's>

<the new version>
{theirs}
</the new version>"""


def merge_in_session(
    source: BundleSource, scope: Scope, conflicts: Sequence[str], say: Callable[[str], None]
) -> list[str]:
    """Have a session merge each conflict, and return the memories that it rewrote.

    The user's versions are copied to the trash first.
    """
    client, bundle = Client(), source.manifest.name
    merged: list[str] = []
    session_id, backups = client.new(), TrashFolder(bundle).path
    say(f"Merging in session {session_id[:8]}; copies of your files are in {backups}")
    for memory in conflicts:
        path, base = scope.folder / memory, bundles_dir() / bundle / BASES / memory
        ours = read_text(path)
        write_atomic(backups / memory, path.read_bytes())
        task = _TASK.format(
            name=path.stem,
            bundle=bundle,
            scope=scope.name,
            base=read_text(base) if base.is_file() else "(not kept)",
            ours=ours,
            theirs=decode_text(source.files[memory].data),
        )
        outcome = client.wait(client.send(session_id, task))
        if outcome.status != "answered":
            why = outcome.detail or outcome.status
            say(f"  The merge stopped ({why}); go on with: chi --resume {session_id[:8]}")
            return merged
        if path.is_file() and read_text(path) != ours:
            merged.append(memory)
            say(f"  Merged: {memory}")
    client.stop(session_id)
    return merged
