"""Installing llm, pi and codex, and pointing each at a local server."""

import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

LLM = "llm==0.36"
NPM = {"pi": "@mariozechner/pi-coding-agent@0.73.1", "codex": "@openai/codex@0.177.3"}
PI_OFFLINE = {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"}

# Everything with which codex would reach past the mock is off.
_CODEX_CONFIG = """\
model = "mock"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"

[features]
plugins = false
remote_plugin = false
apps = false
daemon_updates = false
in_app_updates = false
api_key_model_discovery = false
model_catalog_lookup = false

[model_providers.mock]
name = "mock"
base_url = "{url}"
wire_api = "responses"
"""


class Peer(NamedTuple):
    new: list
    follow_up: list
    variables: dict


def install(folder: Path):
    """Into `folder`, unless they are there."""
    if not (folder / "llm/bin/llm").exists():
        subprocess.run([sys.executable, "-m", "venv", folder / "llm"], check=True)
        subprocess.run([folder / "llm/bin/pip", "install", "--quiet", LLM], check=True)
    for name in NPM:
        install_from_npm(folder, name)


def install_from_npm(folder: Path, name: str):
    if not (folder / name / "node_modules/.bin" / name).exists():
        quietly = ("--silent", "--no-fund", "--no-audit", "--ignore-scripts")
        subprocess.run(
            ["npm", "install", *quietly, "--prefix", folder / name, NPM[name]], check=True
        )


def configure(folder: Path, homes: Path, url: str):
    """Each peer gets a HOME of its own under `homes`."""
    provider = {
        "baseUrl": url,
        "api": "openai-completions",
        "apiKey": "x",
        "models": [{"id": "mock"}],
    }
    model = {"model_id": "mock", "model_name": "mock", "api_base": url, "supports_tools": True}
    for name, text in {
        "llm/.config/io.datasette.llm/extra-openai-models.yaml": json.dumps([model]),
        "pi/.pi/agent/models.json": json.dumps({"providers": {"mock": provider}}),
        "codex/.codex/config.toml": _CODEX_CONFIG.format(url=url),
    }.items():
        (homes / name).parent.mkdir(parents=True)
        (homes / name).write_text(text)
    llm = [folder / "llm/bin/llm", "-m", "mock"]
    pi = [folder / "pi/node_modules/.bin/pi", "--model", "mock/mock"]
    codex = [folder / "codex/node_modules/.bin/codex", "exec"]
    return {
        "llm": Peer([*llm, "hi"], [*llm, "-c", "hi"], {"HOME": str(homes / "llm")}),
        "pi": Peer(
            [*pi, "-p", "hi"], [*pi, "-c", "-p", "hi"], {"HOME": str(homes / "pi")} | PI_OFFLINE
        ),
        "codex": Peer(
            [*codex, "hi"], [*codex, "resume", "--last", "hi"], {"HOME": str(homes / "codex")}
        ),
    }
