"""The files that put chi among a desktop's applications or services."""

from __future__ import annotations

import os
import plistlib
import re
import shlex
import sys
from pathlib import Path

Files = dict[Path, bytes]

NAME = "Send to chi"
_ICON = Path(__file__).parents[2] / "frontends/web/page/icon.svg"


def launcher_files(*, login: bool) -> Files:
    """Return the launcher's files. `login` adds one that starts `chi web` with the desktop."""
    panel, server = _chi("desktop", "open"), _chi("web", "--no-open")
    if sys.platform == "darwin":
        return _quick_action([*panel, "--stdin"]) | (_launch_agent(server) if login else {})
    files = {_xdg("DATA", ".local/share") / "applications/chi-send.desktop": _entry(NAME, panel)}
    if login:
        files[_xdg("CONFIG", ".config") / "autostart/chi-web.desktop"] = _entry("chi web", server)
    return files


def _chi(*arguments: str) -> list[str]:
    """Build a command that runs this chi without the shell's PATH and XDG variables."""
    names = ("XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME")
    folders = [f"{name}={os.environ[name]}" for name in names if os.environ.get(name)]
    return ["/usr/bin/env", *folders, sys.executable, "-P", "-m", "chi", *arguments]


def _xdg(kind: str, fallback: str) -> Path:
    return Path(os.environ.get(f"XDG_{kind}_HOME") or Path.home() / fallback).absolute()


def _entry(name: str, command: list[str]) -> bytes:
    # The format escapes twice: each word for the command line, then the line as a value.
    words = ('"' + re.sub(r'["`$\\]', r"\\\g<0>", word) + '"' for word in command)
    values = {
        "Type": "Application",
        "Name": name,
        "Exec": " ".join(words).replace("%", "%%"),
        "Icon": str(_ICON),
        "Terminal": "false",
        "Categories": "Utility;",
    }
    escapes = str.maketrans({"\\": "\\\\", "\n": "\\n"})
    lines = (f"{key}={value.translate(escapes)}\n" for key, value in values.items())
    return os.fsencode("".join(["[Desktop Entry]\n", *lines]))


def _in_login_shell(command: list[str]) -> str:
    """Run a command in a login shell, since macOS gives a service a bare PATH."""
    return f'exec "${{SHELL:-/bin/zsh}}" -lc {shlex.quote(shlex.join(command))}'


def _quick_action(command: list[str]) -> Files:
    contents = Path.home() / f"Library/Services/{NAME}.workflow/Contents"
    service = {
        "NSMenuItem": {"default": NAME},
        "NSMessage": "runWorkflowAsService",
        "NSSendTypes": ["public.utf8-plain-text"],
    }
    text = {"Container": "List", "Types": ["com.apple.cocoa.string"]}
    action = {
        "ActionBundlePath": "/System/Library/Automator/Run Shell Script.action",
        "ActionName": "Run Shell Script",
        "BundleIdentifier": "com.apple.RunShellScript",
        "Class Name": "RunShellScriptAction",
        "AMAccepts": text | {"Optional": True},
        "AMProvides": text,
        "ActionParameters": {
            "COMMAND_STRING": _in_login_shell(command),
            "CheckedForUserDefaultShell": True,
            "inputMethod": 0,  # 0 passes the text on stdin.
            "shell": "/bin/sh",
            "source": "",
        },
    }
    workflow = {
        "AMDocumentVersion": "2",
        "actions": [{"action": action}],
        "connectors": {},
        "workflowMetaData": {
            "serviceInputTypeIdentifier": "com.apple.Automator.text",
            "serviceOutputTypeIdentifier": "com.apple.Automator.nothing",
            "serviceProcessesInput": 0,
            "workflowTypeIdentifier": "com.apple.Automator.servicesMenu",
        },
    }
    return {
        contents / "Info.plist": plistlib.dumps({"NSServices": [service]}),
        contents / "document.wflow": plistlib.dumps(workflow),
    }


def _launch_agent(command: list[str]) -> Files:
    agent = {
        "Label": "chi.web",
        "ProgramArguments": ["/bin/sh", "-c", _in_login_shell(command)],
        "RunAtLoad": True,
    }
    return {Path.home() / "Library/LaunchAgents/chi.web.plist": plistlib.dumps(agent)}
