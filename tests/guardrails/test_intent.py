"""Rules as people write them, judged through `chi guardrails test`. No command is run."""

import pytest

from chi.core import paths
from tests.support.judge import Judge


def verdict(chi, config, line):
    paths.config_file().write_text(config)
    return chi.here("guardrails", "test", line)


def rule(fields):
    return "guardrails:\n  rules:\n  - id: mine\n    verdict: deny\n    " + fields + "\n"


@pytest.mark.parametrize(
    ("config", "line"),
    [
        (rule("command: ^echo") + "guardrails:\n  mode: strict\n", "echo a"),
        (rule("command: ^echo") + rule("command: ^other"), "echo a"),
        (rule(r'command: "^echo\b"'), "echo a"),
        (rule("command: >\n      ^echo"), "echo a"),
        (rule("command: /^echo/"), "echo a"),
        (rule("command: /echo/"), "echo a"),
        *((rule(f"tool: {name}\n    command: ^echo"), "echo a") for name in ("bash", "Shell")),
        (rule("tool: exectue\n    command: ^echo"), "echo a"),
        (rule("command: ^docker"), "some-runner docker ps"),
        (rule("path: secrets/"), "cp secrets/key ."),
        *(
            (rule("path: '**/.env'"), line)
            for line in ("cat .env", "cat .e*", "wc <.env", "echo >.env", "python -c \"f('.env')\"")
        ),
    ],
)
def test_a_rule_does_what_it_was_meant_to(chi, workspace, config, line):
    (workspace / "secrets").mkdir()
    for name in ("secrets/key", ".env"):
        (workspace / name).touch()
    assert (
        verdict(chi, config, line).out
        == "deny\n  deny: it matches the rule mine (rule mine, config)\n"
    )
    assert verdict(chi, config, "ls -a").out == "allow\n  no rule matches\n"


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (rule("command: a\n    command: b"), "`command` is set on line 5 too"),
        (rule("tool: read\n    command: a"), "can never match"),
        (rule(r'command: "a\f"'), "use single quotes"),
        ("rules: [{tool: shell, verdict: deny}]", "belongs under `guardrails`"),
    ],
)
def test_one_that_cannot_fails_closed(chi, config, cause):
    result = verdict(chi, config, "ls")
    assert result.code == 1 and cause in result.out + result.err


def test_a_list_of_tools_and_a_folder_hold_for_file_tools(workspace):
    mine = {"id": "r", "verdict": "deny", "tool": "read, write", "path": "secrets/"}
    judge = Judge(workspace, files=(), rules=[mine])
    assert judge.call("read", path="secrets/a/b") == judge.call("write", path="secrets/c") == ["r"]
    assert judge.call("read", path="secrets.md") == judge.call("edit", path="secrets/c") == []


def test_the_default_rules_are_tried_too(chi):
    found = chi.here(
        "guardrails", "test", "--format", "json", "uv", "run", "git", "push", "-f"
    ).json
    assert (found["verdict"], found["rules"][0]["rule"]) == ("ask", "git-push")
