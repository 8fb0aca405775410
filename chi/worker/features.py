# ruff: noqa: E501
"""What a worker is made of besides the turn loop. Modules load when they are first needed."""

from __future__ import annotations

from importlib import import_module

from chi.engine.agent import Host
from chi.engine.commands import Command, CommandResult

# Each has `attach(host)`, called once as the worker starts.
_FEATURES = (
    "chi.features.stats.feature",
    "chi.features.recap.feature",
    "chi.features.reminders",
    "chi.features.delegates.reporter",
    "chi.features.attached.start",
    "chi.plugin._loader",
)

# fmt: off
# Name and usage, `module:function` under chi.worker.commands, anytime, description.
COMMANDS = (
    ("/help", "worker.session_commands:show_help", True, "list the commands"),
    ("/model [MODEL] [--default] [--alias NAME]", "features.models:model", False, "show or set the model"),
    ("/models [TEXT]", "features.models:models", True, "list each host's models"),
    ("/thinking [LEVEL]", "features.models:thinking", False, "show or set the thinking level"),
    ("/continue [yes|no|no, REASON]", "worker.session_commands:go_on", True, "answer the step limit"),
    ("/retry", "worker.session_commands:retry", False, "send a rolled-back message again"),
    ("/fork [TURN]", "worker.session_commands:fork", False, "go on in a copy of this session"),
    ("/tree", "worker.session_commands:tree", True, "show this session's fork tree"),
    ("/undo", "features.undo.feature:undo", False, "take back the last turn and its file changes"),
    ("/redo", "features.undo.feature:redo", False, "bring back what /undo took"),
    ("/diff", "features.undo.feature:diff", True, "show the last turn's file changes"),
    ("/children", "features.safety:children", True, "list this session's delegates"),
    ("/guardrails [revoke N]", "features.safety:guardrails", False, "show rules and stored approvals"),
    ("/read-only [on|off]", "features.safety:read_only", False, "forbid or allow changes to files"),
    ("/memory [NAME]", "features.memory.commands:memory", True, "list memories, or show one"),
    ("/mute NAME", "features.memory.commands:mute", False, "hide a memory from this session"),
    ("/unmute NAME", "features.memory.commands:unmute", False, "show it again"),
    ("/reload", "features.memory.commands:reload", False, "build the system prompt again"),
    ("/llm-context [FIELD VALUE…|reset]", "features.history.feature:llm_context", False, "show or set what is sent"),
    ("/compact [FOCUS]", "features.history.feature:compact", False, "summarise older turns now"),
    ("/context", "features.history.feature:context", True, "show what fills the window, and attached context"),
    ("/stats", "features.history.feature:stats", True, "show tokens, speed and cost"),
    ("/recap", "features.history.feature:recap", False, "sum up this session"),
)
# fmt: on


def attach_all(host: Host) -> None:
    for entry in COMMANDS:
        command = _lazy_command(*entry)
        host.commands[command.name] = command
    for name in _FEATURES:
        import_module(name).attach(host)


def shell_command(line: str) -> tuple[Command, str]:
    """For a line that starts with `!`."""
    if line.strip() == "!rollback":
        return _lazy_command("!rollback", "worker.session_commands:rollback", False, ""), ""
    return _lazy_command("!COMMAND", "worker.session_commands:shell", False, ""), line[1:].strip()


def _lazy_command(synopsis: str, target: str, anytime: bool, description: str) -> Command:
    async def handler(host: Host, arguments: str) -> str | CommandResult:
        module, function = target.split(":")
        run = getattr(import_module(f"chi.{module}"), function)
        result: str | CommandResult = await run(host, arguments)
        return result

    name, _, usage = synopsis.partition(" ")
    return Command(name, description, handler, usage, anytime)
