"""`chi desktop`."""

from __future__ import annotations

import subprocess
import sys
from contextlib import suppress

import click

from chi.cli.output import say, warn
from chi.cli.piped import read_stdin
from chi.client import web_access
from chi.core.errors import ChiError
from chi.core.paths import abbreviate
from chi.services.desktop import clips
from chi.services.desktop.installation import Installation
from chi.services.desktop.launchers import NAME
from chi.sessions.inbox import MAX_MESSAGE_BYTES

_NO_READER = "none; install wl-clipboard, xclip or xsel, or paste into the panel"
_force = click.option("--force", is_flag=True, help="Even if you have edited its files.")


@click.group("desktop", epilog="Example: chi desktop install")
def command() -> None:
    """Send text that is selected in any application to a session."""


@command.command(epilog="Example: chi desktop install --login")
@_force
@click.option("--login", is_flag=True, help="Also start chi web when you log in.")
def install(force: bool, login: bool) -> None:
    """Add the launcher: a .desktop entry, or on macOS a Quick Action (untested)."""
    web_access.require_extra()
    (installation := Installation()).install(login=login, force=force)
    for path in installation.files:
        say(f"Wrote {abbreviate(path)}")
    if sys.platform == "darwin":
        say(f'Select text, and choose "{NAME}" under Services. This is untested on macOS.')
    else:
        say(f'Select text, and start "{NAME}". Your desktop\'s settings can give it a shortcut.')
    if not clips.readers():
        warn(f"Warning: clipboard reader: {_NO_READER}")


@command.command(epilog="Example: chi desktop upgrade")
@_force
def upgrade(force: bool) -> None:
    """Point the launcher at this chi."""
    if (installation := Installation()).state == "not installed":
        raise ChiError("the launcher is not installed; run chi desktop install")
    installation.install(login=installation.login, force=force)
    say("The launcher is up to date.")


@command.command(epilog="Example: chi desktop uninstall")
@_force
def uninstall(force: bool) -> None:
    """Remove the launcher."""
    (installation := Installation()).uninstall(force=force)
    say("Removed the launcher." if installation.files else "The launcher is not installed.")


@command.command(epilog="Example: chi desktop status")
def status() -> None:
    """Show the launcher's state, and what it relies on."""
    installation, server = Installation(), web_access.running_server()
    fixes = {"not installed": "; run chi desktop install", "outdated": "; run chi desktop upgrade"}
    say(f"launcher: {installation.state}{fixes.get(installation.state, '')}")
    for path in installation.files:
        say(f"  {abbreviate(path)}")
    say(f"clipboard reader: {next((words[0] for words in clips.readers()), _NO_READER)}")
    say(f"chi web: {server['url'] if server else 'not running; the launcher starts it'}")


@command.command("open", epilog="Example: git diff | chi desktop open --stdin")
@click.option("--clipboard", is_flag=True, help="Take the clipboard, even if text is selected.")
@click.option("--stdin", "piped", is_flag=True, help="Take the text from stdin.")
def open_(clipboard: bool, piped: bool) -> None:
    """Open the panel with the selection, or else the clipboard. The launcher runs this."""
    from chi.services.desktop.panel import open_panel

    try:
        web_access.require_extra()
        text = read_stdin("chi desktop open", MAX_MESSAGE_BYTES, "selection") if piped else None
        say(open_panel(text or clips.selected_text(clipboard_only=clipboard)))
    except ChiError as error:
        # Started by the launcher, so nobody would see an error on stderr.
        if not sys.stderr.isatty():
            with suppress(OSError, subprocess.SubprocessError):
                subprocess.run(
                    ["notify-send", "--", NAME, str(error)], capture_output=True, timeout=2
                )
        raise
