"""Opening the panel."""

from __future__ import annotations

import os
import shutil
import subprocess
import threading

from chi.client import web_access
from chi.services.desktop import clips

# These can show a page in a small window with no tabs.
_APP_BROWSERS = ("chromium", "chromium-browser", "google-chrome", "brave-browser", "microsoft-edge")


def open_panel(text: str) -> str:
    """Open the panel with `text`, and return what to tell the user."""
    return web_access.open_page(f"/desktop/{clips.keep(text)}", _open_window)


def _open_window(url: str) -> bool:
    browser = next(filter(None, map(shutil.which, _APP_BROWSERS)), None)
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if os.environ.get("BROWSER") or not (browser and has_display):
        return web_access.open_browser(url)
    nothing, command = subprocess.DEVNULL, [browser, f"--app={url}", "--window-size=520,660"]
    window = subprocess.Popen(
        command, stdin=nothing, stdout=nothing, stderr=nothing, start_new_session=True
    )
    threading.Thread(target=window.wait, daemon=True).start()
    return True
