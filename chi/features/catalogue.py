"""Every built-in tool and feature, in the order in which tools are offered."""

from __future__ import annotations

from chi.config.load import Config
from chi.engine.agent import Agent, declared
from chi.engine.tool import Tool
from chi.engine.toolbox import Toolbox
from chi.features.attached.feature import AttachedContextFeature
from chi.features.delegates.feature import Delegates
from chi.features.file_editing import FileEditing
from chi.features.file_search import FileSearch
from chi.features.history.feature import HistoryControls
from chi.features.memory.commands import MemoryCommands
from chi.features.memory.tools import memory_read, memory_search, memory_write
from chi.features.models import ModelChoice
from chi.features.peers import list_sessions, send_note
from chi.features.planning import Planning
from chi.features.project.folder_instructions import FolderInstructions
from chi.features.project.parallel import ParallelWork
from chi.features.project.shell_hooks import ShellHooks
from chi.features.recap.feature import Recaps
from chi.features.reminders import Reminders
from chi.features.retries import EmptyReplies
from chi.features.safety import Safety
from chi.features.sandbox import SandboxControls
from chi.features.scaffold.feature import Scaffolding
from chi.features.schema_answers import SchemaAnswers
from chi.features.secrets import Secrets
from chi.features.sharing import Sharing
from chi.features.stats.feature import Stats
from chi.features.tasks import TaskCommands
from chi.features.tool_names import ToolNames
from chi.features.undo.feature import Undo
from chi.features.warm_up import WarmUp
from chi.features.work.feature import CheckedWork
from chi.tools.files.tools import read
from chi.tools.questions import ask_user_question
from chi.tools.shell.execute import execute_tool
from chi.tools.shell.tasks import task_create, task_get, task_list, task_stop, task_wait
from chi.tools.web.tools import web_fetch, web_search


def catalogue(config: Config) -> list[Tool | type]:
    """List the built-ins: stateless tools, and feature classes that are made from the `Agent`."""
    return [
        Stats,
        execute_tool(described=config.flag("execute.description")),
        read,
        FileEditing,
        FileSearch,
        memory_read,
        memory_write,
        memory_search,
        MemoryCommands,
        ask_user_question,
        Delegates,
        task_create,
        task_wait,
        task_get,
        task_stop,
        task_list,
        TaskCommands,
        web_fetch,
        *([web_search] if config.text("search.url") else []),
        Reminders,
        list_sessions,
        send_note,
        AttachedContextFeature,
        HistoryControls,
        Recaps,
        ModelChoice,
        Undo,
        Safety,
        SandboxControls,
        Secrets,
        Planning,
        Sharing,
        CheckedWork,
        FolderInstructions,
        ShellHooks,
        ParallelWork,
        WarmUp,
        EmptyReplies,
        SchemaAnswers,
        ToolNames,
        # This comes last, because it hides the tools before it from a weak model.
        Scaffolding,
    ]


def install(agent: Agent) -> None:
    for entry in catalogue(agent.runtime.config):
        if isinstance(entry, Tool):
            agent.tools.add(entry)
        else:
            agent.add(entry(agent))


def builtin_tools(config: Config) -> Toolbox:
    """Return a new session's tools, only for describing them. They can't be run."""
    groups = ([one] if isinstance(one, Tool) else declared(one, Tool) for one in catalogue(config))
    return Toolbox(tool for group in groups for tool in group if not tool.conditional)
