"""What a worker is made of besides the turn loop. Modules load when they are first needed."""

from __future__ import annotations

from importlib import import_module

from chi.engine.commands import Command, CommandResult
from chi.engine.host import Host

# Each has `attach(host)`, called once as the worker starts.
_FEATURES = (
    "chi.engine.metrics",
    "chi.worker.recaps",
    "chi.tools.reminders",
    "chi.worker.children",
    "chi.worker.attached_context",
    "chi.plugin._loader",
)

# fmt: off
# Name and usage, `module:function` under chi.worker.commands, anytime, description.
COMMANDS = (
    ("/help", "session:show_help", True, "list the commands"),
    ("/model [MODEL] [--default] [--alias NAME]", "models:model", False, "show or set the model"),
    ("/models [TEXT]", "models:models", True, "list each host's models"),
    ("/thinking [LEVEL]", "models:thinking", False, "show or set the thinking level"),
    ("/continue [yes|no|no, REASON]", "session:go_on", True, "answer the step limit"),
    ("/retry", "session:retry", False, "send a rolled-back message again"),
    ("/fork [TURN]", "session:fork", False, "go on in a copy of this session"),
    ("/tree", "session:tree", True, "show this session's fork tree"),
    ("/undo", "changes:undo", False, "take back the last turn and its file changes"),
    ("/redo", "changes:redo", False, "bring back what /undo took"),
    ("/diff", "changes:diff", True, "show the last turn's file changes"),
    ("/children", "safety:children", True, "list this session's delegates"),
    ("/guardrails [revoke N]", "safety:guardrails", False, "show rules and stored approvals"),
    ("/read-only [on|off]", "safety:read_only", False, "forbid or allow changes to files"),
    ("/memory [NAME]", "memory:memory", True, "list memories, or show one"),
    ("/mute NAME", "memory:mute", False, "hide a memory from this session"),
    ("/unmute NAME", "memory:unmute", False, "show it again"),
    ("/reload", "memory:reload", False, "build the system prompt again"),
    ("/llm-context [FIELD VALUE…|reset]", "context:llm_context", False, "show or set what is sent"),
    ("/compact [FOCUS]", "context:compact", False, "summarise older turns now"),
    ("/context", "context:context", True, "show what fills the window, and attached context"),
    ("/stats", "context:stats", True, "show tokens, speed and cost"),
    ("/recap", "context:recap", False, "sum up this session"),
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
        return _lazy_command("!rollback", "session:rollback", False, ""), ""
    return _lazy_command("!COMMAND", "session:shell", False, ""), line[1:].strip()


def _lazy_command(synopsis: str, target: str, anytime: bool, description: str) -> Command:
    async def handler(host: Host, arguments: str) -> str | CommandResult:
        module, function = target.split(":")
        run = getattr(import_module(f"chi.worker.commands.{module}"), function)
        result: str | CommandResult = await run(host, arguments)
        return result

    name, _, usage = synopsis.partition(" ")
    return Command(name, description, handler, usage, anytime)
