"""The plugin API. A plugin is a Python file with `register(chi)`; see docs/plugins.md.

What this module, `chi.plugin.helpers` and `chi.plugin.testing` export stays compatible from
release to release. Modules whose names start with an underscore are private.
"""

from chi.core.errors import ChiError, ModelError, ToolError, UsageError
from chi.core.messages import Message, ToolCall
from chi.engine.hooks import (
    AfterGeneration,
    AfterToolCall,
    BeforeGeneration,
    BeforeToolCall,
    BeforeTurn,
)
from chi.engine.hooks import Hookable as Event
from chi.guardrails.verdicts import Targets
from chi.plugin._context import Context
from chi.plugin._events import AfterTurn, GenerationProgress, SessionEnd, SessionStart
from chi.plugin._progress import Progress
from chi.plugin._registry import Chi
from chi.plugin._services import Service
from chi.plugin._standalone import standalone
from chi.plugin._values import MemoryInfo, ModelInfo, ModelReply, SessionState, ToolResult

__all__ = [
    "AfterGeneration",
    "AfterToolCall",
    "AfterTurn",
    "BeforeGeneration",
    "BeforeToolCall",
    "BeforeTurn",
    "Chi",
    "ChiError",
    "Context",
    "Event",
    "GenerationProgress",
    "MemoryInfo",
    "Message",
    "ModelError",
    "ModelInfo",
    "ModelReply",
    "Progress",
    "Service",
    "SessionEnd",
    "SessionStart",
    "SessionState",
    "Targets",
    "ToolCall",
    "ToolError",
    "ToolResult",
    "UsageError",
    "standalone",
]
