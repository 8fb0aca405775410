"""The table of `chi`'s commands, each loaded when it is used."""

from __future__ import annotations

from importlib import import_module

import click

# Each command's module in this package, and its line in `chi --help`.
COMMANDS = {
    "send": ("send", "Send a message, and wait for the answer if you like."),
    "answer": ("answer", "Answer a question that a session waits on."),
    "note": ("note", "Give sessions a note, without starting a turn."),
    "broadcast": ("broadcast", "Give a note to the sessions that it concerns."),
    "sessions": ("sessions", "List, show, search, fork, stop and delete sessions."),
    "restore": ("restore", "List a file's kept versions, and bring one back."),
    "web": ("web", "Serve every session to a browser."),
    "scratch": ("scratch", "Chat in a session that is deleted when you leave."),
    "map": ("mapping", "Ask the same of each file or line."),
    "acp": ("acp", "Serve an editor over the Agent Client Protocol."),
    "mcp": ("mcp", "Add, list and remove MCP servers, or serve as one."),
    "desktop": ("desktop", "Send selected text from any application."),
    "config": ("config", "Read and change settings."),
    "trust": ("trust", "Review a project's own settings, and trust them."),
    "models": ("models", "List each host's models."),
    "bootstrap": ("bootstrap", "Add a model server to config.yml."),
    "memory": ("memory", "List, show, search, edit and remove memories."),
    "prompt": ("prompt", "Print the system prompt, or explain it."),
    "context": ("context", "Attach outside text that chi keeps current."),
    "bundle": ("bundle", "Install, write and manage plugins."),
    "guardrails": ("guardrails", "Show the verdict on a command, without running it."),
    "self": ("diagnose", "Show or check this installation."),
    "update": ("update", "Upgrade chi and its bundles."),
    "completion": ("completion", "Print a shell's completion script."),
}


def find_command(name: str) -> click.Command | None:
    if name in COMMANDS:
        command: click.Command = import_module(f"chi.cli.{COMMANDS[name][0]}").command
        return command
    from chi.plugin._subcommands import find

    return find(name)
