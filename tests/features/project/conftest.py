import json
import sys

import pytest
import yaml

from tests.support.agent import git
from tests.working_sandbox import problem


class Project:
    """The workspace, as a git repository with one commit."""

    def __init__(self, chi):
        self.chi, self.top = chi, chi.workspace
        self.save("README.md", "hello\n")
        git(self.top, "init", "-b", "main")
        git(self.top, "add", ".")
        git(self.top, "commit", "-m", "first")

    def save(self, name, content, mode=0o644):
        if not isinstance(content, str):
            content = json.dumps(content) if name.endswith(".json") else yaml.safe_dump(content)
        (path := self.top / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
        path.chmod(mode)
        return path

    def trust(self, **settings):
        self.save(".chi/config.yml", settings)
        result = self.chi.run("trust")
        assert result.code == 0, result
        return result.out


@pytest.fixture
def sandboxed(workspace):
    if why := problem("seatbelt" if sys.platform == "darwin" else "bubblewrap", workspace):
        pytest.skip(why)


@pytest.fixture
def project(chi):
    return Project(chi)
