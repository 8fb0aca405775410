import json
import re
import sys

import pytest

from chi.features.scaffold.guided.spans import Span, rewritten
from tests.support.agent import git
from tests.support.guided import replying
from tests.support.real_model import embedded_tiny

FILES = {
    "shop/__init__.py": '__version__ = "1.4.0"\n',
    "shop/cart.py": '''MAX_ITEMS = 20


class Cart:
    def __init__(self):
        self.prices = []


def net_price(gross, rate):
    """The price without tax.

    The rate is a fraction.
    """
    return gross / (1 - rate)


def net_prices(prices):
    return [net_price(price, 0.25) for price in prices]
''',
    "tests/test_cart.py": """from shop.cart import MAX_ITEMS, net_price


def test_limit():
    assert MAX_ITEMS


def test_net():
    assert net_price(125, 0.25) == 100
""",
    "package.json": '{\n\t"version": "1.4.0",\n\t"scripts": {\n\t\t"start": "node ."\n\t}\n}\n',
    "setup.py": 'setup(\n    install_requires=[\n        "click"\n    ],\n)\n',
    "CHANGELOG.md": "# 1.4.0\n\n- The version has max items of 10, and net_price.\n",
    "README.md": "# Shop\r\n\r\nIt will recieve orders.\r\n",
    ".gitignore": "__pycache__\n.pytest_cache\n",
}
CHECK = f"{sys.executable} -m pytest -q -p no:cacheprovider"


@pytest.fixture(autouse=True)
def shop(chi, workspace):
    for name, text in FILES.items():
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_bytes(text.encode())
    git(workspace, "init", "-b", "main")
    git(workspace, "config", "user.name", "t")
    git(workspace, "config", "user.email", "t@example.invalid")
    git(workspace, "add", ".")
    git(workspace, "commit", "-m", "Open the shop")
    chi.configure(scaffold="lean")


@pytest.fixture
def ask(chi, server):
    """Send a message, with the model's replies given by the name of the prompt that they answer."""

    def send(message, session=None, **replies):
        server.script = replying(message, **replies)
        return chi.ask(session or chi.new(), message)

    return send


def block(*lines):
    return "\n".join(["```", *lines, "```"])


def added(workspace):
    return re.findall(r"(?m)^\+(?!\+\+)(.*?)\r?$", git(workspace, "diff", "-U0"))


def test_a_value_is_set_from_the_message_and_can_be_undone(chi, ask, workspace):
    session = chi.new()
    outcome = ask("raise max items to 50", session, command="set max items")

    assert (outcome.changed, added(workspace)) == (["shop/cart.py"], ["MAX_ITEMS = 50"])
    ask("no, 60", session, command="edit 60", rewrite=block("MAX_ITEMS = 60"))
    assert added(workspace) == ["MAX_ITEMS = 60"]
    chi.say(session, "/undo")
    assert added(workspace) == ["MAX_ITEMS = 50"]


def test_a_version_changes_wherever_it_is_declared(ask, workspace):
    ask(
        "Sube la versión a 1.5.0",
        command=["commit 1.5.0", "set version"],
        english="Raise the version to 1.5.0",
    )
    assert added(workspace) == ['\t"version": "1.5.0",', '__version__ = "1.5.0"']


def test_a_rewrite_that_changes_nothing_or_breaks_the_file_fails_the_turn(ask, server, workspace):
    head = "def net_price(gross, rate):"
    replies = [block(head, "    return gross / (1 - rate)"), block(head, "    return (gross")]
    outcome = ask("net_price should round", command="edit net_price", rewrite=replies)
    assert outcome.status == "failed" and "shop/cart.py:9" in outcome.detail
    assert not added(workspace) and "net_prices" not in server.requests[-1].last


def test_no_wording_keeps_a_test_from_being_edited(ask, workspace):
    line = "assert net_price(125, 0.25) == 99"
    message = "Make the failing test in tests/test_cart.py expect 99 instead of 100"
    ask(message, command="edit 100", rewrite=block(line))
    assert added(workspace) == [f"    {line}"]


def test_a_misspelled_word_is_replaced_alone(ask, workspace):
    ask("typo in the readme: 'recieve'", command="edit readme", spelling="receive")
    assert (workspace / "README.md").read_bytes() == b"# Shop\r\n\r\nIt will receive orders.\r\n"


def test_the_host_places_an_entry_and_its_commas(ask, workspace):
    ask("add a lint script: biome check", command="add script", copy=["lint", "biome check"])
    ask("setup.py needs rich", command="install rich", package="rich")
    ask("add dist/ to .gitignore", command="add dist")

    scripts = json.loads((workspace / "package.json").read_text())["scripts"]
    assert scripts == {"start": "node .", "lint": "biome check"}
    assert '"click",\n        "rich"\n' in (workspace / "setup.py").read_text()
    assert (workspace / ".gitignore").read_text() == FILES[".gitignore"] + "dist/\n"


def test_a_method_goes_into_its_class_without_the_rest_of_the_reply(ask, workspace):
    reply = block("class Cart:", "  def total(self):", "      return 0", "", "print(Cart())")
    ask("give Cart a total() method", command="add total", define=reply)
    text = (workspace / "shop/cart.py").read_text()
    assert "self.prices = []\n\n    def total(self):\n        return 0\n\n\ndef net_price" in text


def test_a_rename_takes_whole_names_in_every_file_but_the_changelog(ask, workspace):
    outcome = ask("rename net_price to untaxed", command="rename net_price untaxed")
    assert outcome.changed == ["shop/cart.py", "tests/test_cart.py"]
    assert (
        "def net_prices(prices):\n    return [untaxed(" in (workspace / "shop/cart.py").read_text()
    )


def test_files_are_moved_and_deleted_only_as_the_message_names_them(ask, workspace):
    ask("move setup.py to old/", command="mv setup.py old/")
    assert (workspace / "old/setup.py").exists()
    assert ask("copy README.md to CHANGELOG.md", command="cp README.md CHANGELOG.md").changed == []
    assert ask("drop the start script from package.json", command="rm package.json").changed
    assert json.loads((workspace / "package.json").read_text())["scripts"] == {}
    assert ask("delete README.md", command="rm setup.py").status == "failed"
    assert ask("delete README.md", command="rm README.md").changed == ["README.md"]


def test_git_gets_the_users_own_words_as_text_and_no_new_secret(ask, workspace):
    ask("make a branch fix/tax", command="branch fix tax")
    (workspace / "new.txt").write_text("x")
    (workspace / ".env").write_text("KEY=1")
    ask('commit as "Add $(id); it\'s new"', command="commit")

    assert git(workspace, "status", "-sb") == "## fix/tax\n?? .env\n"
    assert "Add $(id); it's new (t, " in ask("last commit?", command="log -1").text


def test_the_host_counts_files(ask):
    outcome = ask("how many python files in shop?", command=["ls shop", '"ls shop/*.py"'])
    assert outcome.text == "2 .py files in shop/: __init__.py, cart.py"


def test_an_answer_rests_on_a_shown_line_or_says_that_it_does_not_know(ask):
    question = "what are the max items?"
    known = ask(question, command="grep max items", answer="It is 20.")
    assert known.text == "It is 20.\n\nshop/cart.py:1: `MAX_ITEMS = 20`"
    assert ask(question, command="grep max items", answer="It is 35.").text.startswith(
        "I don't know"
    )


def test_an_answer_that_takes_nothing_from_the_lines_gets_the_next_best(ask):
    replies = {"command": "grep max items", "answer": ["That is not told.", "It was 10."]}
    assert "10.\n\nCHANGELOG.md:3" in ask("what are the max items?", **replies).text


def test_a_question_never_edits_whatever_command_the_model_writes(ask):
    replies = {"command": "edit max items", "answer": "20"}
    assert ask("what are the max items?", **replies).changed == []


def test_a_file_that_a_rule_denies_never_reaches_the_model(chi, ask, server):
    rule = {"id": "closed", "tool": "*", "path": "**/cart.py", "verdict": "deny", "reason": "no"}
    chi.configure(guardrails={"rules": [rule]})
    ask("what is MAX_ITEMS in shop/cart.py?", command="grep MAX_ITEMS", answer="No idea")
    assert not any(b"MAX_ITEMS = 20" in request.body for request in server.requests)


def test_talk_has_one_prefix_and_none_of_the_hosts_calls(chi, ask, server):
    ask("hi", command="chat")
    first, session = server.requests[-1], chi.new()
    ask("what are the max items?", session, command="grep max items", answer="20")

    assert ask("thanks", session, command="chat").text == "Hello"
    last = server.requests[-1]
    assert last.messages[0] == first.messages[0] and "tools" not in last.json
    assert [each["role"] for each in last.messages] == ["system", "user", "assistant", "user"]


def test_a_bug_in_javascript_is_found_by_coverage_too(chi, ask, server, workspace):
    source = """function twice(n) {
  return n * 2;
}

function next(n) {
  return n - 1;
}

module.exports = { twice, next };
"""
    (workspace / "sums.js").write_text(source)
    (workspace / "test.js").write_text(
        "for (const run of Object.values(require('./sums'))) {\n"
        "  console.log(run(1) === 2 ? 'ok it' : (process.exitCode = 1) && 'not ok it');\n}\n"
    )
    git(workspace, "add", ".")
    git(workspace, "commit", "-m", "Add sums")
    mended = block("function next(n) {", "  return n + 1;", "}")
    session = chi.new(check="node test.js")
    outcome = ask("CI is red in test.js", session, command="edit test.js", repair=mended)

    assert (outcome.work, added(workspace)) == ("1 file changed, check passed", ["  return n + 1;"])
    assert not any("twice" in request.last for request in server.requests)


def test_a_bug_is_found_by_coverage_and_a_wrong_repair_is_taken_back(chi, ask, server, workspace):
    whole = block("def net_price(gross, rate):", "    return gross * (1 - rate)")
    session = chi.new(check=CHECK)
    outcome = ask(
        "fix the tests", session, command="debug tests", blank=["/", "1", "+"], repair=whole
    )

    assert outcome.work == "1 file changed, check passed"
    assert added(workspace) == ["    return gross / (1 + rate)"]
    shown = server.requests[-1].last
    assert "assert 166." in shown and "gross / (1 ___ rate)" in shown and "fraction" not in shown


@pytest.mark.parametrize(
    ("lines", "reply", "result"),
    [
        (["a = 1", "size = 2", "c = 3"], ["size = 5"], ["a = 1", "size = 5", "c = 3"]),
        (
            ["\tif (a) {", "\t\tb();", "\t}"],
            ["if (a) {", "    c();", "}"],
            ["\tif (a) {", "\t\tc();", "\t}"],
        ),
        (
            ["    x = 1  ", "    y = 2"],
            ["x = 1", "z = 0", "y = 2"],
            ["    x = 1  ", "    z = 0", "    y = 2"],
        ),
    ],
)
def test_a_rewrite_keeps_every_line_and_margin_that_it_does_not_change(lines, reply, result):
    assert list(rewritten(Span("a.py", 1, tuple(lines)), reply).lines) == result


@pytest.mark.real_model
def test_the_tiny_model_is_probed_and_then_does_a_chore(chi, workspace):
    chi.configure(scaffold="auto")
    with embedded_tiny():
        session = chi.new(model="embedded:tiny")
        assert chi.ask(session, "raise max items to 50").changed == ["shop/cart.py"]
    assert added(workspace) == ["MAX_ITEMS = 50"]


@pytest.mark.parametrize(
    ("message", "replies", "result"),
    [
        (
            "the start script should use bun",
            {"command": "edit start script", "rewrite": block('"start": "bun ." # faster')},
            ['\t\t"start": "bun ."'],
        ),
        ("change 'node .' to 'node app.js'", {"command": "edit"}, ['\t\t"start": "node app.js"']),
        ("note tea in README.md", {"command": "add", "entry": block("note tea in README.md")}, []),
        ("add a script", {"command": "add script", "copy": "lint"}, []),
        ("do something with it", {"command": "edit it", "rewrite": block("It is done")}, []),
    ],
)
def test_a_weak_models_usual_slips_do_not_reach_the_file(ask, workspace, message, replies, result):
    outcome = ask(message, **replies)
    assert (added(workspace), outcome.status) == (result, "answered" if result else "failed")


def test_a_line_with_a_secret_is_not_rewritten_by_the_host(chi, ask, workspace):
    line = f'CLIENT = dict(key="ghp_{"a1B2c3D4e5F6" * 3}", retries=2)\n'
    (workspace / "shop/client.py").write_text(line)
    session = chi.new()
    outcome = ask("make the client's retries 5", session, command="set client retries")
    assert outcome.status == "failed" and "holds a secret" in outcome.detail
    assert (workspace / "shop/client.py").read_text() == line
    assert "a1B2c3" not in json.dumps(chi.saved(session))
