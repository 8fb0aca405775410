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
    # Smaller numbers warn and use the default.
    least: float = 0

    @property
    def variable(self) -> str:
        """The name after `CHI_` or `SAMAGOTCHI_`."""
        return self.key.upper().replace(".", "_")

    @property
    def option(self) -> str:
        return "--" + self.key.replace(".", "-").replace("_", "-")


THINKING_LEVELS = ("off", "low", "medium", "high", "default")
SCAFFOLDS = ("auto", "lean", "full")
_ABOVE_ZERO = 0.001
_S = Setting

# fmt: off
_TABLE = (
    _S("default.model", str, None, "Model for new sessions (`--model`)"),
    _S("default.max_tokens", int, None, "Cap on one reply's tokens", flag=True, least=1),
    _S("default.input", str, None, "Text that the REPL's first prompt starts with"),
    _S("discovery.ports", str, "8080|11434|1234|8000",
       "Loopback ports tried when no model is set; `off` for none"),
    _S("embedded.idle_minutes", float, 10, "Idle time before the embedded engine leaves",
       least=_ABOVE_ZERO),
    _S("embedded.window_tokens", int, 16384, "The embedded engine's window", least=256),
    _S("embedded.threads", int, None, "Its threads, if not chosen for the machine", least=1),
    _S("embedded.cache_mb", int, 2048, "Disk for prompts that it has read; 0 saves none"),
    _S("server.host", str, "localhost", "The server when there is no `hosts:`", flag=True),
    _S("server.port", int, 8080, "Its port", flag=True, least=1),
    _S("server.transport", str, "llama_cpp", "Accepted; every host is served by its chat API",
       flag=True),
    _S("server.open_timeout", float, 10, "Seconds to connect", flag=True, least=_ABOVE_ZERO),
    _S("server.read_timeout", float, 600, "Seconds of silence allowed", flag=True,
       least=_ABOVE_ZERO),
    _S("server.first_token_timeout", float, None,
       "Seconds to the first token (120 on remote hosts, off on local ones); 0 is off"),
    _S("retry.max", int, 5, "Retries of a model call; 0 turns all retries off", flag=True),
    _S("retry.base_delay", float, 0.5, "First delay in seconds; it doubles", flag=True),
    _S("retry.max_delay", float, 8.0, "Longest delay in seconds", flag=True),
    _S("retry.empty_answer", int, 1, "Times a turn asks again after an empty answer, at most 3"),
    _S("thinking.budget_seconds", float, 30,
       "How long a slow local model may think in one reply, at `default` or `low`; 0 is no limit"),
    _S("thinking.level", str, "default", "How much the model reasons (`--thinking`)",
       choices=THINKING_LEVELS),
    _S("scaffold", str, "auto", "How much the host helps the model (`--scaffold`)",
       choices=SCAFFOLDS),
    _S("check", str, None, "A command that checks each turn's changes (`--check`)"),
    _S("turn.max_iterations", int, 100, "Steps before a turn asks whether to go on", least=1),
    _S("turn.parent_continue", bool, True, "Whether `chi answer` may continue past the limit",
       file_only=True),
    _S("steer.cut_after", float, 20,
       "Seconds of pure thinking before a new message cuts in; 0 is never"),
    _S("session.shared", bool, True, "Run sessions in a background worker (`--no-shared`)"),
    _S("session.idle_exit_minutes", float, 30, "Idle time before a worker leaves; 0 is never",
       flag=True),
    _S("session.spare_worker", bool, True, "Load the next `send --new`'s worker ahead (Linux)"),
    _S("session.keep_empty", bool, False, "Keep sessions in which nothing was said"),
    _S("session.max_children", int, 4, "Delegates running at once", least=1),
    _S("session.delegate_reports", str, "wake", "What a delegate's report does",
       choices=("wake", "queue", "off")),
    _S("session.max_wakes", int, 10, "Turns in a row that may start without a person"),
    _S("session.retention_days", float, 14, "Age at which pruning deletes; 0 keeps all",
       flag=True),
    _S("session.max_count", int, 500, "Sessions that pruning keeps; 0 keeps all", flag=True),
    _S("session.keep_status", str, None, "Statuses that pruning spares", flag=True),
    _S("session.sweep_interval_hours", float, 24,
       "Hours between automatic prunes, which run only if you set a retention key", flag=True),
    _S("recap.enabled", bool, True, "Recap when an attached terminal goes idle"),
    _S("recap.inactivity", float, 180, "Idle seconds before a recap", flag=True),
    _S("recap.timeout", float, 30, "Seconds allowed for a recap", flag=True, least=_ABOVE_ZERO),
    _S("recap.min_user_turns", int, 2, "Prompts needed for an automatic recap", flag=True),
    _S("recap.sentences", str, "2-4", "Length of a recap", flag=True),
    _S("recap.model", str, None, "Model for recaps, if not the session's", flag=True),
    _S("recap.host_ref", str, None, "Host for recaps", flag=True),
    _S("recap.base_url", str, None, "Server URL for recaps", flag=True),
    _S("broadcast.active_hours", float, 8, "Hours for which a session without a worker counts"),
    _S("broadcast.ticket_pattern", str, None, "A regex for tickets, if not like `PAY-123`"),
    _S("broadcast.triage_model", str, None, "Model for triage, if not the recap's or the default"),
    _S("broadcast.triage_host_ref", str, None, "Host for triage"),
    _S("broadcast.triage_base_url", str, None, "Server URL for triage"),
    _S("broadcast.threshold", float, 0.5, "Probability of yes that delivers, where it is known"),
    _S("broadcast.triage_parallel", int, 4, "Sessions judged at once", least=1),
    _S("broadcast.triage_deadline", float, 20, "Seconds for all of triage", least=_ABOVE_ZERO),
    _S("update.gem", bool, True, "`chi update` upgrades chi itself"),
    _S("update.bundles", bool, True, "It upgrades the bundles that came with chi"),
    _S("update.desktop", bool, True, "It renews the desktop launcher"),
    _S("context.compact", str, "auto", "Shrink what is sent when the window fills",
       choices=("auto", "off")),
    _S("context.status", bool, True, "Tell the model how full its window is", flag=True),
    _S("context.status_thresholds", str, "20,40,60,80", "Percentages at which it is told",
       flag=True),
    _S("context.status_cadence", int, 0, "Also tell it every N steps; 0 is off", flag=True),
    _S("context.window_tokens", int, None,
       "Window when the server doesn't say (32,000 on local hosts, 128,000 on remote ones)",
       flag=True, least=1),
    _S("context.chars_per_token", float, 4.0, "First guess for token estimates", flag=True,
       least=_ABOVE_ZERO),
    _S("context.every_seconds", float, 300, "Seconds between refreshes of attached context"),
    _S("context.wake", bool, True, "Let attached context start a turn", flag=True),
    _S("llm_context.strategy", str, "none", "Layers that stub old outputs: `stale`, `forget`"),
    _S("llm_context.apply", str, "payoff", "When stubs go in",
       choices=("payoff", "next_request", "turn_end")),
    _S("llm_context.budget_tokens", int, None, "Soft budget that usage is measured against"),
    _S("llm_context.protect_steps", int, 3, "Recent steps that are never stubbed"),
    _S("llm_context.stale_edits", bool, False, "An edit makes earlier reads of its file stale"),
    _S("llm_context.policy", str, None, "Advice in the description of `forget_outputs`"),
    _S("memory.index_warn_tokens", int, 2500, "Index size that warns; 0 is off", flag=True),
    _S("skip_agent_md", bool, False, "Leave AGENT.md out of the prompt"),
    _S("max_tool_output_chars", int, 10000, "Cap on each tool result", flag=True, least=1),
    _S("read.truncate_at_bytes", int, 65536, "File size that gets a preview", flag=True, least=1),
    _S("read.preview_bytes", int, 12288, "Size of that preview", flag=True, least=1),
    _S("read.hard_max_bytes", int, 2097152, "Largest file read whole", flag=True, least=1),
    _S("execute.truncate_at_bytes", int, 65536, "Output size that gets a preview", flag=True,
       least=1),
    _S("execute.preview_bytes", int, 12288, "Size of that preview", flag=True, least=1),
    _S("execute.timeout_sec", float, 120, "Seconds a command may run", flag=True,
       least=_ABOVE_ZERO),
    _S("execute.description", bool, True, "Let the model describe each command"),
    _S("image.max_side", int, 1568, "Longest side in pixels", least=1),
    _S("image.max_bytes", int, 3750000, "Largest stored image", least=1),
    _S("image.max_per_request", int, 20, "Images in one request", least=1),
    _S("cache.ttl", str, "5m", "Life of cache breakpoints", choices=("5m", "1h")),
    _S("cache.warmup", str, "auto",
       "A local server reads the prompt while you type; `on`: an unknown one too",
       choices=("auto", "on", "off")),
    _S("cache.key", str, "off", "Send the session id as a cache key", choices=("off", "session")),
    _S("approve", str, "auto", "What a session asks about before it acts (`--approve`)",
       choices=tuple(APPROVAL_MODES)),
    _S("approved_commands", str, None,
       "Starts of commands that the modes `ask` and `edits` run unasked: `[npm test, make]`",
       file_only=True),
    _S("guardrails.enabled", bool, True, "Apply guardrail rules", file_only=True),
    _S("guardrails.mode", str, "auto", "`strict` adds more rules", file_only=True,
       choices=("auto", "strict")),
    _S("guardrails.small_models", str, "auto", "Which models count as small", file_only=True),
    _S("guardrails.parent_approvals", str, "off", "`once` lets a program allow a call once",
       file_only=True, choices=("off", "once")),
    _S("secrets.allow", str, None, "Variables and files whose values the model may see",
       file_only=True),
    _S("sandbox.enabled", str, "auto", "Confine commands; `auto` is where possible",
       choices=("auto", "on", "off")),
    _S("sandbox.level", str, "auto", "The mechanism, if not the best there is",
       choices=("auto", "bubblewrap", "landlock", "seatbelt")),
    _S("sandbox.network", bool, False, "Let confined commands reach any host, unasked"),
    _S("sandbox.hosts", str, None,
       "Hosts that commands and `web_fetch` reach unasked: `example.com`, `*.example.com`, "
       "`localhost:5432`"),
    _S("sandbox.writable", str, None, "More folders that they may write in"),
    _S("sandbox.hidden", str, None, "More files and folders that they can't see"),
    _S("sandbox.readable", str, None, "Private files and folders that they may read"),
    _S("search.url", str, None, "The search provider's address; with it, `web_search` is offered"),
    _S("search.provider", str, "searxng", "Its kind", choices=("searxng", "brave")),
    _S("search.api_key_env", str, None, "The variable that holds its key, if it needs one"),
    _S("checkpoints.enabled", bool, True, "Let `/undo` cover what commands do"),
    _S("checkpoints.max_file_mb", float, 512, "Larger files are left out", least=_ABOVE_ZERO),
    _S("checkpoints.max_store_mb", float, 1024, "Cap on all that is kept for `/undo`",
       least=_ABOVE_ZERO),
    _S("web.port", int, 4567, "The port of `chi web` (`--port`)", least=1),
    _S("web.host", str, "127.0.0.1", "Or `::1`, `lan`, or an own IPv4 address (`--web-host`)"),
    _S("web.public_url", str, None, "Where a reverse proxy shows the page (`--public-url`)"),
    _S("web.markdown", bool, True, "Render answers as Markdown (`--no-web-markdown`)"),
    _S("web.view", str, "stage", "How a running turn looks (`--web-view`)",
       choices=("stage", "turn")),
    _S("web.annotate_presets", str, "Explain this.|This looks wrong.",
       "Up to five replies for selected text (`--web-annotate-presets`)"),
    _S("log.file", str, None, "Log path, if not samagotchi.log in the state folder", flag=True),
    _S("log.level", str, "info", "Least level logged", flag=True,
       choices=("debug", "info", "warn", "warning", "error")),
    _S("log.disable", bool, False, "Write no log", flag=True),
    _S("no_interrupt", bool, False, "Allow 1,000 steps a turn (`--no-interrupt`)"),
    _S("no_default_input", bool, False, "Ignore `default.input`"),
    _S("status.line", str, "on", "The REPL's status line", flag=True, choices=("on", "off")),
    _S("history.file", str, None, "The REPL's input history, if not in the state folder"),
)
# fmt: on

SETTINGS = {setting.key: setting for setting in _TABLE}

# Other names under which a key loads. So does any with dashes for its underscores.
OLDER_KEYS = {"recap.host": "recap.host_ref"}

# Their contents are checked by whoever reads them.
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

# samagotchi's keys for what chi doesn't have. They load without a warning and do nothing.
IGNORED_KEYS = ("kitty", "desktop", "model.profile", "output.style", "scaffold_without")
IGNORED_FLAGS = (
    "thinking.turn_preamble",
    "read.telemetry_threshold_pct",
    "execute.telemetry_threshold_pct",
)
