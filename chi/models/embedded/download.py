"""Fetching a model from the Hugging Face hub."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from chi.core.errors import ChiError, describe, missing_extra
from chi.core.files import locked, make_dir, storing
from chi.core.text import one_line
from chi.models.embedded.files import PRESETS, check_model_file, hub_file, llama_server, model_path


class DownloadError(ChiError):
    """The hub refused a model, or could not be reached."""


def ensure_model(model_id: str, say: Callable[[str], None]) -> None:
    """Make sure that the model can run here, downloading it if it is not on disk."""
    llama_server()
    target = model_path(model_id)
    if not (os.path.isabs(model_id) or target.exists()):
        if not (find_spec("huggingface_hub") and find_spec("gguf")):
            raise missing_extra("embedded", "Downloading a model")
        size = f" ({PRESETS[model_id].size})" if model_id in PRESETS else ""
        say(f"downloading {hub_file(model_id)[0]}{size}")
        with locked(make_dir(target.parent)):
            if not target.exists():
                download(model_id, target)
    check_model_file(target)


def download(model_id: str, target: Path) -> None:
    """The file appears whole or not at all. The hub's own cache resumes a broken download."""
    repo, file = hub_file(model_id)
    if file:
        source = _fetch(repo, file, progress=True)
        with storing(target):
            target.unlink(missing_ok=True)  # A link whose file has left the hub's cache.
            target.symlink_to(source)
        return
    from chi.models.embedded import convert

    for name in convert.SOURCE_FILES:
        source = _fetch(repo, name, progress=name == convert.WEIGHTS)
    with storing(target):
        convert.to_gguf(source.parent, target)


def _fetch(repo: str, file: str, *, progress: bool) -> Path:
    from huggingface_hub import hf_hub_download, logging
    from huggingface_hub.utils.tqdm import disable_progress_bars, enable_progress_bars

    logging.set_verbosity_error()
    if "HF_HUB_DISABLE_PROGRESS_BARS" not in os.environ:
        (enable_progress_bars if progress and sys.stderr.isatty() else disable_progress_bars)()
    try:
        return Path(hf_hub_download(repo, file))
    except Exception as error:  # Its errors come from whichever HTTP library that release uses.
        raise DownloadError(f"could not download {repo}/{file}: {_reason(error)}") from error


def _reason(error: BaseException) -> str:
    cause = error.__cause__ or error
    responses = (getattr(each, "response", None) for each in (error, cause))
    if status := next((each.status_code for each in responses if each is not None), None):
        return f"the hub refused it (HTTP {status})"
    return one_line(describe(cause), 200)
