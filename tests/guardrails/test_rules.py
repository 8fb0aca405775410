from hashlib import sha256

import pytest

from chi.guardrails import matchers
from chi.guardrails.path_glob import PathGlob
from chi.guardrails.verdicts import RuleFile
from tests.support.judge import Judge


def judge(cwd, model="big-70b", **rule):
    return Judge(cwd, model, files=(), rules=[{"id": "r", "verdict": "ask"} | rule])


@pytest.mark.parametrize(
    ("rule", "problem"),
    [
        ({"tool": "read", "verdict": "allow"}, "`verdict` must be ask or deny"),
        ({"tool": "read", "verdict": None}, "`verdict` must be ask or deny"),
        ({"comand": "x"}, "unknown key `comand` (did you mean `command`?)"),
        ({"command": "("}, "not a valid regular expression"),
        ({"command": None}, "`command` must be text"),
        ({"path": "{a,b"}, "not a valid glob"),
        ({"reason": "nothing to match"}, "it needs one of tool, command"),
        ({"tool": []}, "`tool` must be a word or a list"),
        ({"git": "anywhere"}, "`git` must be outside_repo"),
        ({"tool": "x", "scopes": ["always"]}, "`scopes` may hold only once, session"),
        ({"tool": "x", "modes": "lax"}, "`modes` may hold only auto, strict"),
        ({"tool": "x", "skip_read_only": "maybe"}, "must be true or false"),
    ],
)
def test_a_malformed_rule_is_named(workspace, rule, problem):
    (found,) = judge(workspace, **rule).book.problems
    assert found.startswith("config.yml, rule r: ") and problem in found


def test_all_fields_must_match(workspace):
    rule = judge(workspace, tool="{exec,task_}*", command=r"\bdocker\b", skip_read_only=True)
    assert rule.command("docker ps") == rule.call("task_create", command="do'ck'er") == ["r"]
    assert rule.command("make") == rule.command("grep docker f") == []
    assert judge(workspace, command="^sudo ").command("ls && sudo -u me make") == ["r"]
    assert judge(workspace, tool="Task-[a-d]*").call("task_create", command="ls") == ["r"]
    assert judge(workspace, command=".*").call("read", path="a") == []


@pytest.mark.parametrize(
    ("glob", "hits", "misses"),
    [
        ("**/.env", [".env", "a/b/.ENV", "/elsewhere/.env"], [".envrc"]),
        ("src/*.{py,md}", ["src/a.py", "x/../src/b.md"], ["src/a/b.py", "lib/src/a.py"]),
        ("docs/**", ["docs/a", "docs/a/b"], ["docs2/a"]),
        ("~/.ssh/id_[!x]*", ["~/.ssh/id_rsa"], ["~/.ssh/id_x", ".ssh/id_rsa"]),
    ],
)
def test_path_globs(workspace, glob, hits, misses):
    rule = judge(workspace, path=glob)
    assert [path for path in hits + misses if rule.call("read", path=path)] == hits


def test_outside_tmp_wants_proof(workspace):
    rule = judge(workspace, rm="outside_tmp")
    assert rule.command("rm -rf /tmp/chi-judged") == rule.command("rm -r build") == []
    for line in (
        f"rm -rf {workspace}",
        "rm -rf build",
        "rm -rf /tmp/$X_UNSET",
        "ls | xargs rm -rf",
    ):
        assert rule.command(line) == ["r"]


def test_models_and_disable(workspace):
    assert judge(workspace, "Qwen3-8B", tool="read", models=["llama*", "small"]).book.in_force
    assert not judge(workspace, "Qwen3-72B", tool="read", models="llama*|small").book.in_force
    disabled = Judge(workspace, disable=["git-reset-hard", "guardrails:git-push", "x:rm-rf-wide"])
    assert disabled.command("git push; git reset --hard; rm -rf /srv") == ["rm-rf-wide"]


def test_a_rule_file_is_checked_each_time_it_changes(workspace):
    path = workspace / "rules.yml"
    path.write_bytes(b"\xef\xbb\xbfrules:\r\n  - {tool: read, verdict: deny}\r\n")
    files = [RuleFile("mine", path, sha256=sha256(path.read_bytes()).hexdigest())]
    first = Judge(workspace, files=files)
    assert first.call("read", path="a") == ["rule-1"]

    path.write_text("rules: []")

    assert not first.book.is_current(first.config, files, "big-70b")
    assert "fails its checksum" in Judge(workspace, files=files).book.problems[0]
    path.unlink()
    assert "rules.yml" in Judge(workspace, files=files).book.problems[0]


def test_changes_outside_the_worktree(workspace):
    def outside(line):
        return matchers.changes_files_outside_repo(Judge(workspace).action("execute", command=line))

    assert all(map(outside, ["ls > ../a", "cp a ../b", "cd ..; touch a", "sed -i s/a/b/ ../a"]))
    assert not any(map(outside, ["cp ../a b", "cat ../a > b 2>/dev/null", "echo > /dev/stderr"]))


@pytest.mark.parametrize(
    ("pattern", "hit", "miss"),
    [
        (r"\Amake\z", "make", "make all"),
        (r"npm[[:space:]]+publish", "npm  publish", "npm:]publish"),
        (r"^kill [^[:alpha:]-]+$", "kill 12", "kill -l"),
        (r"(?<!x)cp (?<file>\h+) \k<file>$", "cp a1 a1", "cp a1 a2"),
        (r"a\\z", r"ls 'a\z'", "ls a"),
    ],
)
def test_patterns_in_rubys_syntax(workspace, pattern, hit, miss):
    rule = judge(workspace, command=pattern)
    assert (rule.command(hit), rule.command(miss)) == (["r"], [])


@pytest.mark.parametrize(
    ("glob", "path", "covered"),
    [
        ("src/**.py", "src/a/b/c.py", True),
        ("**/.git/hooks/**", "/w/.git/hooks", True),
        ("**/.env", "/w/.hidden/.ENV", True),
        ("{a}/*.{pem,key}", "a/.x.key", True),
        ("**", ".", True),
        ("*.py", "src/a.py", False),
        ("a/**", "ab", False),
    ],
)
def test_a_path_glob_reaches_further_than_a_shells(glob, path, covered):
    assert PathGlob(glob).covers(path) is covered
