"""What the host does by itself under `lean`, in files as projects really write them."""

# ruff: noqa: E501

from tests.support.agent import git
from tests.support.guided import replying

PYPROJECT = """[project]
name = "shop"
requires-python = ">=3.8"
keywords = ["cart", "tax"]
classifiers = [
    "Programming Language :: Python :: 3.12",
    "Topic :: Utilities",
]

[project.optional-dependencies]
dev = ["pytest", "h11>=0.13,<0.15"]
docs = [
    "sphinx"  # for the site
]
"""
POOL = '''VERSION = (1, 4, 0)


class Pool:
    """Connections.

    :param total: The number of retries.
    """

    STATUS_CODES = frozenset([413, 429])

    def __init__(self, total=10, size=10, verify=False):
        seconds = 0

    def wait(self):
        raise ValueError("Pool is full")
'''
FILES = {
    "pyproject.toml": PYPROJECT,
    "shop/pool.py": POOL,
    "shop/__init__.py": '__version__ = "1.4.0"\n__all__ = [\n    "Pool",\n]\n',
    "shop/vendor/deep/six.py": '__version__ = "1.16.0"\n',
    "lib/body.js": "function json(opts) {\n  var limit = opts.limit || '100kb';\n}\n",
    "README.md": "# Shop\n\nA lightwieght shop.\n\n![badge](x.svg)\n",
    "LICENSE": "Copyright (c) 2012-2023 The Shop\n",
}
# The message, the model's command and other replies, and the lines that must be new.
CHORES = [
    ("Pool should do 3 retries", "set retries", {}, ["def __init__(self, total=3, size=10, verify=False):"]),
    ("make Pool verify by default", "set verify", {}, ["def __init__(self, total=10, size=10, verify=True):"]),
    ("raise the json limit to 1mb", "set limit", {}, ["var limit = opts.limit || '1mb';"]),
    ("add 503 to STATUS_CODES", "set STATUS_CODES", {}, ["STATUS_CODES = frozenset([413, 429, 503])"]),
    ("say 'No room', not 'Pool is full'", "edit", {}, ['raise ValueError("No room")']),
    ("Drop Python 3.8: the minimum is 3.9", "remove Python", {}, ['requires-python = ">=3.9"']),
    ("版本改成1.5.0", "set version", {}, ['__version__ = "1.5.0"', "VERSION = (1, 5, 0)"]),
    ("bump the minor version", "set version", {"release": "minor"}, ['__version__ = "1.5.0"', "VERSION = (1, 5, 0)"]),
    ("update the copyright to 2026", "set copyright", {}, ["Copyright (c) 2012-2026 The Shop"]),
    ("typo in the readme: lightwieght", "edit typo", {"spelling": "lightweight"}, ["A lightweight shop."]),
    ("allow h11 up to <0.17", "set version", {}, ['dev = ["pytest", "h11>=0.13,<0.17"]']),
    ("we need mypy in the dev extras", "add mypy", {"package": "mypy"}, ['dev = ["pytest", "h11>=0.13,<0.15", "mypy"]']),
    ("the docs need furo>=2024.1", "install furo", {"package": "furo"}, ['"sphinx",  # for the site', '"furo>=2024.1"']),
    ("depend on idna", "install idna", {"package": "idna"}, ['dependencies = ["idna"]']),
    ("add Python 3.13 to the classifiers", "add classifiers", {}, ['"Programming Language :: Python :: 3.13",']),
    ("remove tax from the keywords", "remove keyword", {}, ['keywords = ["cart"]']),
    ("take the badge out of README.md", "rm README.md", {"whole_file": "edit"}, []),
    ("add RETRIES = 2 to Pool", "add RETRIES", {}, ["RETRIES = 2"]),
]  # fmt: skip


def test_each_chore_changes_its_line_and_no_other(chi, server, workspace):
    for name, text in FILES.items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(text)
    git(workspace, "init")
    git(workspace, "add", ".")
    chi.configure(scaffold="lean")
    session, wrong = chi.new(), []
    for message, command, replies, expected in CHORES:
        server.script = replying(message, command=command, **replies)
        outcome = chi.ask(session, message)
        diff = git(workspace, "diff", "-U0", "--diff-filter=M").splitlines()
        added = [line[1:].strip() for line in diff if line[:1] == "+" and line[:3] != "+++"]
        if not diff or added != expected:
            wrong.append((message, added, outcome.text or outcome.detail))
        git(workspace, "checkout", ".")
    assert not wrong
