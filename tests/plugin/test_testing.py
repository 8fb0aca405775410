"""`chi.plugin.testing`, and the forms of registering that it lets one try without a worker."""

import pytest

from chi.plugin import ToolError
from chi.plugin._modules import explain
from chi.plugin.testing import load
from tests.support.plugins import write_bundle


def test_a_guard_sees_the_targets_of_built_in_tools_and_of_the_plugins_own(tmp_path):
    code = """
    def register(chi):
        @chi.tool("shred", "Destroy a file.", targets=lambda args: {"paths": [args["path"]]})
        def anything(path: str):
            return "gone"

        @chi.on("before_tool_call")
        def check(event, ctx):
            if event.targets.command == "reboot" or "dear.txt" in event.targets.paths:
                event.deny("no")
    """
    with load(write_bundle(tmp_path / "careful", {"plugin.py": code})) as plugin:
        votes = [
            plugin.fire("before_tool_call", tool="execute", params={"command": command}).guardrail
            for command in ("ls", "reboot")
        ]
        assert votes == ["allow", "deny"]
        assert plugin.call("shred", path="junk.txt") == "gone"
        with pytest.raises(ToolError, match="denied"):
            plugin.call("shred", path="dear.txt")


def test_an_absolute_import_of_the_bundles_own_module_is_explained(tmp_path):
    folder = write_bundle(tmp_path / "split", {"plugin.py": "import wording", "wording.py": ""})
    with pytest.raises(ModuleNotFoundError) as raised, load(folder):
        pass
    assert explain(raised.value).endswith("`from . import wording`")
