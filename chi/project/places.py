"""Where a project keeps its settings. This is a module apart, as most workers need no more."""

from __future__ import annotations

import os
from pathlib import Path

from chi.core import paths

CONFIG_FILE = ".chi/config.yml"
MCP_FILE = ".mcp.json"


def project_top(cwd: Path) -> Path:
    """Return the top of the checkout or, outside git, the folder itself."""
    return paths.work_tree(cwd) or cwd


def present_files(cwd: Path) -> list[str]:
    top = project_top(cwd)
    return [name for name in (MCP_FILE, CONFIG_FILE) if os.path.lexists(top / name)]
