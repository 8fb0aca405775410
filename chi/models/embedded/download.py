"""Fetching a model from the Hugging Face hub."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from subprocess import DEVNULL, PIPE

from chi.core.errors import ChiError, describe, missing_extra
from chi.core.files import locked, make_dir, storing
from chi.core.proxy import only_proxy_for
from chi.core.text import one_line
from chi.models.embedded.files import (
    PRESETS,
    check_model_file,
    hub_file,
    llama_server,
    model_path,
    needs_download,
)


class DownloadError(ChiError):
    """The hub refused a model, or could not be reached."""


def ensure_model(model_id: str, say: Callable[[str], None]) -> None:
    """Make sure that the model can run here, downloading it if it is not on disk."""
    llama_server()
    target = model_path(model_id)
    if needs_download(model_id):
        if not (find_spec("huggingface_hub") and find_spec("gguf")):
            raise missing_extra("embedded", "Downloading a model")
        say(_announcement(model_id))
        with locked(make_dir(target.parent)):
            if not target.exists():
                download(*hub_file(model_id), target)
    check_model_file(target)


async def ensure_model_in_subprocess(model_id: str, say: Callable[[str], None]) -> None:
    """Like `ensure_model`, but in a child process, which a worker can cancel.

    The memory that a conversion takes is also given back when the child exits.
    """
    import asyncio

    if needs_download(model_id):
        say(_announcement(model_id))
        command = (sys.executable, "-P", "-m", __name__, model_id)
        process = await asyncio.create_subprocess_exec(*command, stdin=DEVNULL, stderr=PIPE)
        try:
            _, errors = await process.communicate()
        finally:
            if process.returncode is None:
                process.kill()
        if process.returncode:
            raise DownloadError(errors.decode(errors="replace").strip().rpartition("\n")[2])
    ensure_model(model_id, say)


def _announcement(model_id: str) -> str:
    size = f" ({PRESETS[model_id].size})" if model_id in PRESETS else ""
    return f"downloading {hub_file(model_id)[0]}{size}"


def download(repo: str, file: str | None, target: Path) -> None:
    """Download a model file atomically. The hub's own cache resumes a broken download.

    With no `file`, the repository's safetensors are converted.
    """
    if file:
        source = _fetch(repo, file, progress=True)
        with storing(target):
            # This may be a dangling link, whose file has left the hub's cache.
            target.unlink(missing_ok=True)
            target.symlink_to(source)
        return
    from chi.models.embedded import convert

    def fetch(name: str) -> Path:
        return _fetch(repo, name, progress=name == convert.WEIGHTS)

    with storing(target):
        convert.to_gguf(repo.partition("/")[2], fetch, target)


def _fetch(repo: str, file: str, *, progress: bool) -> Path:
    from huggingface_hub import constants, hf_hub_download
    from huggingface_hub.utils.tqdm import disable_progress_bars, enable_progress_bars

    # Its failures are also raised, so don't log them.
    logging.getLogger("huggingface_hub").setLevel(logging.CRITICAL)
    if "HF_HUB_DISABLE_PROGRESS_BARS" not in os.environ:
        (enable_progress_bars if progress and sys.stderr.isatty() else disable_progress_bars)()
    try:
        with only_proxy_for(constants.ENDPOINT):
            return Path(hf_hub_download(repo, file))
    except Exception as error:
        # The error's type depends on which HTTP library this release of the hub client uses.
        raise DownloadError(f"could not download {repo}/{file}: {_reason(error)}") from error


def _reason(error: BaseException) -> str:
    cause = error.__cause__ or error
    responses = (getattr(each, "response", None) for each in (error, cause))
    if status := next((each.status_code for each in responses if each is not None), None):
        return f"the hub refused it (HTTP {status})"
    return one_line(describe(cause), 200)


if __name__ == "__main__":
    try:
        ensure_model(sys.argv[1], lambda _: None)
    except ChiError as failure:
        sys.exit(str(failure))
