"""Every setting, once. This table drives config.yml, variables, flags and the reference."""

from __future__ import annotations

from typing import NamedTuple

from chi.core.approval_mode import APPROVAL_MODES

Value = bool | int | float | str | None


class Setting(NamedTuple):
    key: str
    kind: type
    default: Value
    help: str
    flag: bool = False
    file_only: bool = False
    choices: tuple[str, ...] = ()
    # The minimum. A smaller number gets a warning, and the default is used.
    least: float = 0

    @property
    def variable(self) -> str:
        """The environment variable's name, without its prefix `CHI_` or `SAMAGOTCHI_`."""
        return self.key.upper().replace(".", "_")

    @property
    def option(self) -> str:
        return "--" + self.key.replace(".", "-").replace("_", "-")


THINKING_LEVELS = ("off", "low", "medium", "high", "default")
SCAFFOLDS = ("auto", "lean", "full")
_ABOVE_ZERO = 0.001

# fmt: off
_TABLE = (
    Setting("default.model", str, None, "Model for new sessions (`--model`)"),
    Setting("default.max_tokens", int, None,
            "The most tokens that one reply may have", flag=True, least=1),
    Setting("default.input", str, None, "Text that the terminal's input line starts with"),
    Setting("discovery.ports", str, "8080|11434|1234|8000",
            "Ports on this machine where chi looks for a server when no model is set; `off` for "
            "none"),
    Setting("embedded.idle_minutes", float, 10,
            "Minutes without a request before the embedded engine exits", least=_ABOVE_ZERO),
    Setting("embedded.window_tokens", int, 16384,
            "The embedded engine's context window", least=256),
    Setting("embedded.threads", int, None,
            "The embedded engine's CPU threads; unset, chi chooses for the machine", least=1),
    Setting("embedded.cache_mb", int, 2048,
            "Disk space for prompts that the embedded engine has processed; 0 saves none"),
    Setting("server.host", str, "localhost",
            "The model server's address, when config.yml has no `hosts:`", flag=True),
    Setting("server.port", int, 8080,
            "The model server's port, when config.yml has no `hosts:`", flag=True, least=1),
    Setting("server.transport", str, "llama_cpp",
            "Accepted for samagotchi's configs; chi always uses a server's chat API", flag=True),
    Setting("server.open_timeout", float, 10,
            "Seconds allowed to connect to a model server", flag=True, least=_ABOVE_ZERO),
    Setting("server.read_timeout", float, 600,
            "Seconds that a model server may stay silent in a reply", flag=True, least=_ABOVE_ZERO),
    Setting("server.first_token_timeout", float, None,
            "Seconds allowed until a reply's first token (120 on remote hosts, no limit on local "
            "ones); 0 is no limit"),
    Setting("retry.max", int, 5, "Retries of a model call; 0 turns all retries off", flag=True),
    Setting("retry.base_delay", float, 0.5,
            "Seconds before the first retry; each later wait is twice as long", flag=True),
    Setting("retry.max_delay", float, 8.0,
            "The longest wait between retries, in seconds", flag=True),
    Setting("retry.empty_answer", int, 1,
            "Times a turn asks again after an empty answer, at most 3"),
    Setting("thinking.budget_seconds", float, 30,
            "How long a slow local model may think in one reply, at `default` or `low`; 0 is no "
            "limit"),
    Setting("thinking.level", str, "default",
            "How much the model reasons (`--thinking`)", choices=THINKING_LEVELS),
    Setting("scaffold", str, "auto",
            "How much chi guides the model; `lean` is for small models (`--scaffold`)",
            choices=SCAFFOLDS),
    Setting("check", str, None, "A command that checks each turn's changes (`--check`)"),
    Setting("turn.max_iterations", int, 100, "Steps before a turn asks whether to go on", least=1),
    Setting("turn.parent_continue", bool, True,
            "Whether `chi answer` may continue a turn past its step limit", file_only=True),
    Setting("steer.cut_after", float, 20,
            "Seconds that a model may only think before a new message interrupts it; 0 is never"),
    Setting("session.shared", bool, True, "Run sessions in a background worker (`--no-shared`)"),
    Setting("session.idle_exit_minutes", float, 30,
            "Idle minutes before a session's worker exits; 0 is never", flag=True),
    Setting("session.keep_empty", bool, False, "Keep sessions in which nothing was said"),
    Setting("session.max_children", int, 4,
            "How many delegates of one session may run at once", least=1),
    Setting("session.delegate_reports", str, "wake",
            "Whether a delegate's report starts a turn, waits for the next one, or is not sent",
            choices=("wake", "queue", "off")),
    Setting("session.max_wakes", int, 10, "Turns in a row that may start without a person"),
    Setting("session.retention_days", float, 14,
            "Age at which pruning deletes a session; 0 keeps all", flag=True),
    Setting("session.max_count", int, 500,
            "How many sessions pruning keeps; 0 keeps all", flag=True),
    Setting("session.keep_status", str, None,
            "Pruning keeps sessions that have one of these statuses", flag=True),
    Setting("session.sweep_interval_hours", float, 24,
            "Hours between automatic prunes, which run only if you set a retention key", flag=True),
    Setting("recap.enabled", bool, True,
            "Write a short summary (a recap) when an attached terminal goes idle"),
    Setting("recap.inactivity", float, 180, "Idle seconds before a recap", flag=True),
    Setting("recap.timeout", float, 30,
            "Seconds allowed for a recap", flag=True, least=_ABOVE_ZERO),
    Setting("recap.min_user_turns", int, 2, "Prompts needed for an automatic recap", flag=True),
    Setting("recap.sentences", str, "2-4", "How many sentences a recap has", flag=True),
    Setting("recap.model", str, None, "Model for recaps, if not the session's", flag=True),
    Setting("recap.host_ref", str, None, "Host for recaps", flag=True),
    Setting("recap.base_url", str, None, "Server URL for recaps", flag=True),
    Setting("broadcast.active_hours", float, 8,
            "For how many hours a session without a worker still gets broadcasts"),
    Setting("broadcast.ticket_pattern", str, None,
            "A regular expression for ticket ids, if yours don't look like `PAY-123`"),
    Setting("broadcast.triage_model", str, None,
            "The model that judges which sessions a broadcast concerns; unset, the recap's or the"
            " default"),
    Setting("broadcast.triage_host_ref", str, None, "That model's host"),
    Setting("broadcast.triage_base_url", str, None, "That model's server URL"),
    Setting("broadcast.threshold", float, 0.5,
            'How probable the model\'s "yes" must be for delivery, where the server reports it'),
    Setting("broadcast.triage_parallel", int, 4, "How many sessions are judged at once", least=1),
    Setting("broadcast.triage_deadline", float, 20,
            "Seconds allowed for judging all sessions", least=_ABOVE_ZERO),
    Setting("update.gem", bool, True, "`chi update` upgrades chi itself"),
    Setting("update.bundles", bool, True, "`chi update` upgrades the bundles that came with chi"),
    Setting("update.desktop", bool, True, "`chi update` renews the desktop launcher"),
    Setting("context.compact", str, "auto",
            "Summarize old turns when the model's window fills", choices=("auto", "off")),
    Setting("context.status", bool, True, "Tell the model how full its window is", flag=True),
    Setting("context.status_thresholds", str, "20,40,60,80",
            "Percentages of the window at which the model is told", flag=True),
    Setting("context.status_cadence", int, 0,
            "Also tell the model every N steps; 0 is off", flag=True),
    Setting("context.window_tokens", int, None,
            "The context window when the server doesn't say (32,000 on local hosts, 128,000 on "
            "remote ones)", flag=True, least=1),
    Setting("context.chars_per_token", float, 4.0,
            "Characters per token, for estimates until the server has counted some",
            flag=True, least=_ABOVE_ZERO),
    Setting("context.every_seconds", float, 300, "Seconds between refreshes of attached context"),
    Setting("context.wake", bool, True, "Let attached context start a turn", flag=True),
    Setting("llm_context.strategy", str, "none",
            "Which old tool outputs are replaced by one-line stubs: `stale`, `forget` or both"),
    Setting("llm_context.apply", str, "payoff",
            "When those stubs take effect", choices=("payoff", "next_request", "turn_end")),
    Setting("llm_context.budget_tokens", int, None,
            "Measure the window's use against this many tokens, in place of its real size"),
    Setting("llm_context.protect_steps", int, 3,
            "The outputs of this many recent steps are never replaced by stubs"),
    Setting("llm_context.stale_edits", bool, False,
            "An edit makes earlier reads of its file stale"),
    Setting("llm_context.policy", str, None,
            "Your advice to the model, in the description of the tool `forget_outputs`"),
    Setting("memory.index_warn_tokens", int, 2500,
            "Warn when the memory index has more tokens than this; 0 is off", flag=True),
    Setting("skip_agent_md", bool, False, "Leave AGENT.md out of the prompt"),
    Setting("max_tool_output_chars", int, 10000,
            "The most characters of a tool result that the model is sent", flag=True, least=1),
    Setting("read.truncate_at_bytes", int, 65536,
            "`read` shows only the start and end of a file larger than this", flag=True, least=1),
    Setting("read.preview_bytes", int, 12288,
            "How much of such a file is shown", flag=True, least=1),
    Setting("read.hard_max_bytes", int, 2097152,
            "`read` needs a line range for a file larger than this", flag=True, least=1),
    Setting("execute.truncate_at_bytes", int, 65536,
            "`execute` shows only the start and end of an output larger than this",
            flag=True, least=1),
    Setting("execute.preview_bytes", int, 12288,
            "How much of such an output is shown", flag=True, least=1),
    Setting("execute.timeout_sec", float, 120,
            "Seconds a command may run", flag=True, least=_ABOVE_ZERO),
    Setting("execute.description", bool, True, "Let the model describe each command"),
    Setting("image.max_side", int, 1568,
            "Images are scaled down to this many pixels on their longest side", least=1),
    Setting("image.max_bytes", int, 3750000, "Images are compressed to at most this size", least=1),
    Setting("image.max_per_request", int, 20,
            "The most images in one request to the model", least=1),
    Setting("cache.ttl", str, "5m",
            "How long Anthropic's API keeps a cached prompt", choices=("5m", "1h")),
    Setting("cache.warmup", str, "auto",
            "Have a local server read the prompt while you type; `on` includes servers that chi "
            "can't identify", choices=("auto", "on", "off")),
    Setting("cache.key", str, "off",
            "Send the session id as a cache key", choices=("off", "session")),
    Setting("approve", str, "auto",
            "What a session asks about before it acts (`--approve`)",
            choices=tuple(APPROVAL_MODES)),
    Setting("approved_commands", str, None,
            "Commands that start like these run unasked in the modes `ask` and `edits`: `[npm "
            "test, make]`", file_only=True),
    Setting("guardrails.enabled", bool, True, "Apply guardrail rules", file_only=True),
    Setting("guardrails.mode", str, "auto",
            "`strict` adds more rules", file_only=True, choices=("auto", "strict")),
    Setting("guardrails.small_models", str, "auto",
            "Which models count as small, for rules and memories that are only for those",
            file_only=True),
    Setting("guardrails.parent_approvals", str, "off",
            "`once` lets a program allow a call once", file_only=True, choices=("off", "once")),
    Setting("secrets.allow", str, None,
            "Variables and files whose values the model may see", file_only=True),
    Setting("sandbox.enabled", str, "auto",
            "Run commands in the sandbox; `auto` does so where one is available",
            choices=("auto", "on", "off")),
    Setting("sandbox.level", str, "auto",
            "The sandbox's mechanism; `auto` takes the best that works",
            choices=("auto", "bubblewrap", "landlock", "seatbelt")),
    Setting("sandbox.network", bool, False, "Let sandboxed commands reach any host without asking"),
    Setting("sandbox.hosts", str, None,
            "Hosts that commands and `web_fetch` reach unasked: `example.com`, `*.example.com`, "
            "`localhost:5432`"),
    Setting("sandbox.writable", str, None, "More folders that sandboxed commands may write in"),
    Setting("sandbox.hidden", str, None,
            "More files and folders that sandboxed commands can't see"),
    Setting("sandbox.readable", str, None,
            "Private files and folders that sandboxed commands may read"),
    Setting("search.url", str, None,
            "The search provider's address; with it, `web_search` is offered"),
    Setting("search.provider", str, "searxng",
            "The search provider's kind", choices=("searxng", "brave")),
    Setting("search.api_key_env", str, None,
            "The variable that holds the search provider's key, if it needs one"),
    Setting("checkpoints.enabled", bool, True, "Let `/undo` cover what commands do"),
    Setting("checkpoints.max_store_mb", float, 1024,
            "Disk space for all that is kept for `/undo`", least=_ABOVE_ZERO),
    Setting("web.port", int, 4567, "The port of `chi web` (`--port`)", least=1),
    Setting("web.host", str, "127.0.0.1",
            "Where `chi web` listens: also `::1`, `lan`, or an IPv4 address of this machine "
            "(`--web-host`)"),
    Setting("web.public_url", str, None, "Where a reverse proxy shows the page (`--public-url`)"),
    Setting("web.markdown", bool, True, "Render answers as Markdown (`--no-web-markdown`)"),
    Setting("web.view", str, "stage",
            "How a running turn looks (`--web-view`)", choices=("stage", "turn")),
    Setting("web.annotate_presets", str, "Explain this.|This looks wrong.",
            "Up to five replies for selected text (`--web-annotate-presets`)"),
    Setting("log.file", str, None,
            "Log path, if not samagotchi.log in the state folder", flag=True),
    Setting("log.level", str, "info",
            "The lowest level that is logged",
            flag=True, choices=("debug", "info", "warn", "warning", "error")),
    Setting("log.disable", bool, False, "Write no log", flag=True),
    Setting("no_interrupt", bool, False, "Allow 1,000 steps a turn (`--no-interrupt`)"),
    Setting("no_default_input", bool, False, "Ignore `default.input`"),
    Setting("status.line", str, "on",
            "Show the terminal's status line", flag=True, choices=("on", "off")),
    Setting("history.file", str, None,
            "Where the terminal keeps what you typed, if not in the state folder"),
)
# fmt: on

SETTINGS = {setting.key: setting for setting in _TABLE}

# samagotchi's other names for keys. Any key may also be spelled with dashes for underscores.
KEY_ALIASES = {"recap.host": "recap.host_ref"}

# Sections whose keys the user chooses. The code that reads each one checks its contents.
FREE_SECTIONS = (
    "hosts",
    "models",
    "model_aliases",
    "memories",
    "hooks",
    "format",
    "bundles",
    "guardrails.rules",
    "guardrails.disable",
)

# These keys load without a warning and do nothing.
IGNORED_KEYS = (
    # samagotchi's settings for features that chi doesn't have.
    "kitty",
    "desktop",
    "model.profile",
    # Settings that chi once had, and that a user's config.yml may still hold.
    "checkpoints.max_file_mb",
    "output.style",
    "scaffold_without",
    "session.spare_worker",
)
# samagotchi's settings that also have a flag. Both the key and the flag are accepted and ignored.
IGNORED_FLAGS = (
    "thinking.turn_preamble",
    "read.telemetry_threshold_pct",
    "execute.telemetry_threshold_pct",
)
