"""The files that the user's rules deny, for the sandbox to hide from commands too."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from chi.guardrails.path_glob import PathGlob

# These folders hold none of the user's own files, and take long to list.
_SKIPPED = (".git", "node_modules", "site-packages", "__pycache__")


def denied_files(globs: Iterable[str], work_tree: Path) -> Iterator[Path]:
    """Yield the paths that the globs deny. One that starts with `**/` searches the work tree."""
    for glob in globs:
        glob = os.path.expanduser(glob).removeprefix("./")
        fixed = re.split(r"[*?\[{]", glob)[0]
        start = work_tree / (fixed if fixed == glob else os.path.dirname(fixed))
        covers = PathGlob(glob).covers
        # This prefix is cut off each path, so that it is relative if the glob is.
        prefix = "" if glob.startswith(("/", "**/")) else os.path.join(work_tree, "")
        if covers(str(start).removeprefix(prefix)) and start != work_tree:
            yield from filter(os.path.exists, [start])
            continue
        for folder, folders, files in os.walk(start):
            paths = (os.path.join(folder, name) for name in (*folders, *files))
            found = [Path(path) for path in paths if covers(path.removeprefix(prefix))]
            yield from filter(os.path.exists, found)
            skipped = {*_SKIPPED, *(path.name for path in found)}
            folders[:] = [name for name in folders if name not in skipped]
