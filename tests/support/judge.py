"""Guardrail votes on a call that is never run."""

from chi.config.load import Config
from chi.core import paths
from chi.features.catalogue import builtin_tools
from chi.guardrails.action import Action
from chi.guardrails.places import Places
from chi.guardrails.rulebook import RuleBook
from chi.guardrails.verdicts import RuleFile

DEFAULT_RULES = RuleFile("guardrails", paths.bundled("plugins") / "guardrails/guardrails/rules.yml")


class Judge:
    def __init__(self, cwd, model="big-70b", files=(DEFAULT_RULES,), **guardrails):
        self.cwd, self.config = cwd, Config({"guardrails": guardrails})
        self.book = RuleBook(self.config, files, model)
        self._tools = {tool.name: tool for tool in builtin_tools(self.config)}

    def action(self, tool_name, /, **arguments):
        tool = self._tools[tool_name]
        targets, places = tool.targets(arguments, self.cwd), Places(self.cwd, self.config)
        return Action(tool_name, arguments, targets, places, tool.reads_only(arguments))

    def call(self, tool_name, /, **arguments):
        """The ids of the rules that match."""
        assert not self.book.problems
        action = self.action(tool_name, **arguments)
        return [rule.vote.rule for rule in self.book.in_force if rule.matches(action)]

    def command(self, line, **more):
        return self.call("execute", command=line, **more)
