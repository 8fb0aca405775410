"""The model files behind `embedded:` references, and where an engine keeps its state."""

from __future__ import annotations

import os
import zlib
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from chi.core import paths
from chi.core.errors import ConfigError, missing_extra
from chi.core.files import storing


class Preset(NamedTuple):
    title: str
    repo: str
    # None when the hub has only safetensors, which chi converts.
    file: str | None
    size: str
    parameters: int
    about: str


PRESETS = {
    "default": Preset(
        "Qwen3 4B Instruct",
        "unsloth/Qwen3-4B-Instruct-2507-GGUF",
        "Qwen3-4B-Instruct-2507-Q4_K_M.gguf",
        "2.5 GB",
        4_022_468_096,
        "recommended; needs about 6 GB of memory",
    ),
    "tiny": Preset(
        "Granite 4.0 350M",
        "ibm-granite/granite-4.0-350m",
        None,
        "710 MB",
        352_379_904,
        "for simple chores; needs about 1 GB of memory",
    ),
}


def hub_file(model_id: str) -> tuple[str, str | None]:
    """The repository and file of a model that isn't a local path."""
    if preset := PRESETS.get(model_id):
        return preset.repo, preset.file
    owner, name, file = model_id.split("/", 2)
    return f"{owner}/{name}", file


def model_path(model_id: str) -> Path:
    """Where the GGUF file is, or will be once downloaded."""
    if os.path.isabs(model_id):
        return Path(model_id)
    repo, file = hub_file(model_id)
    return paths.cache_dir() / "embedded" / repo / (file or f"{repo.partition('/')[2]}-Q8_0.gguf")


def needs_download(model_id: str) -> bool:
    return not (os.path.isabs(model_id) or model_path(model_id).exists())


def check_model_file(path: Path) -> None:
    if not path.is_file():
        raise ConfigError(f"there is no model file at {path}")
    with storing(path, "read"), path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise ConfigError(f"{path} is not a GGUF model file")


def llama_server() -> str | None:
    """The `llama-server` on PATH. Without one the engine is xllamacpp, which must be there."""
    from shutil import which

    program = which("llama-server")
    if not program and not find_spec("xllamacpp"):
        raise missing_extra("embedded", "With no llama-server on PATH, running a model")
    return program and os.path.abspath(program)


def engines_dir() -> Path:
    return paths.state_dir() / "embedded"


class EngineFiles(NamedTuple):
    folder: Path

    @classmethod
    def of(cls, model: Path) -> EngineFiles:
        return cls(engines_dir() / f"{model.stem[:60]}-{zlib.crc32(bytes(model)):08x}")

    @property
    def state(self) -> Path:
        """This file is locked while the engine runs. Once loaded, it holds the pid, URL and key."""
        return self.folder / "engine.json"

    @property
    def in_use(self) -> Path:
        """Each request holds a shared lock on this file, and touches it when done."""
        return self.folder / "in-use"

    @property
    def known(self) -> Path:
        """A folder with an empty file for each prefix and conversation this engine has seen."""
        return self.folder / "known"

    @property
    def slot(self) -> Path:
        """This file names the conversation that the engine's one slot holds."""
        return self.folder / "slot.json"

    @property
    def notice(self) -> Path:
        """This file holds a warning from the engine, for the next session that uses it."""
        return self.folder / "notice.txt"

    def take_notice(self) -> str | None:
        try:
            text = self.notice.read_text()
            self.notice.unlink()
        except OSError:
            return None
        return text

    @property
    def log(self) -> Path:
        return self.folder / "engine.log"
