"""Where a project keeps its set-up. Every worker loads this, and most need no more."""

from __future__ import annotations

import os
from pathlib import Path

from chi.core import paths

CONFIG_FILE = ".chi/config.yml"
MCP_FILE = ".mcp.json"


def project_top(cwd: Path) -> Path:
    """The top of the checkout; outside git, the folder itself."""
    return paths.work_tree(cwd) or cwd


def present_files(cwd: Path) -> list[str]:
    top = project_top(cwd)
    return [name for name in (MCP_FILE, CONFIG_FILE) if os.path.lexists(top / name)]
