import asyncio
import os
import re
import shutil

import pytest

from chi.tools.files import finder, searching
from tests.support.agent import Agent

FILES = {
    ".gitignore": b"*.log\n",
    "a.py": b"one\nneedle = 1\n",
    "-dash.txt": b"Needle\n",
    "run.log": b"needle\n",
    "data.bin": b"needle\0\0\1\2",
    "src/.gitignore": b"made/\n",
    "src/made/b.py": b"needle\n",
    "src/old.log": b"needle\n",
    "src/deep/c.py": b"x\r\nneedle\r\n",
    "src/ru.txt": "# настройки needle\n".encode("cp1251"),
    "src/wide.txt": "needle é\n".encode("utf-16"),
    "src/marks.txt": b"<one> f'{e}' xx\n",
}


@pytest.fixture
def files(workspace):
    for name, data in FILES.items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_bytes(data)


def results(agent, *calls):
    return agent.finish(agent.start(*calls))


def test_grep_and_glob_find_what_no_gitignore_names(chi, files):
    (chi.workspace.parent / "outside").write_text("needle\n")
    (chi.workspace / "link").symlink_to("../outside")

    assert results(
        Agent(chi),
        ("grep", {"pattern": "needle"}),
        ("grep", {"pattern": "needle$", "path": "src", "glob": "*.{py,log}"}),
        ("grep", {"pattern": "needle", "path": "run.log"}),
        ("grep", {"pattern": "haystack"}),
        ("glob", {"pattern": "*.py"}),
        ("glob", {"pattern": "src/*.txt"}),
        ("glob", {"pattern": f"{chi.workspace}/src/made/**"}),
    ) == [
        "a.py:2:needle = 1\nsrc/deep/c.py:2:needle\n"
        "src/ru.txt:1:# настройки needle\nsrc/wide.txt:1:needle é\n"
        "[links not followed; name one to search it: link]",
        "src/deep/c.py:2:needle",
        "run.log:1:needle",
        "No matches.\n[links not followed; name one to search it: link]",
        "a.py\nsrc/deep/c.py",
        "src/marks.txt\nsrc/ru.txt\nsrc/wide.txt",
        f"{chi.workspace}/src/made/b.py",
    ]


def test_bad_calls_are_explained_and_output_is_bounded(chi):
    (chi.workspace / "many").write_text("x\n" * 5000)
    (chi.workspace / "long").write_text("a" * 9000 + "needle" + "b" * 9000)
    os.mkfifo(chi.workspace / "pipe")

    many, long, unclosed, posix, missing = results(
        Agent(chi),
        *(("grep", {"pattern": pattern}) for pattern in ("x", "needle", "f(", "[[:space:]]")),
        ("grep", {"pattern": "x", "path": "mony"}),
    )

    assert many.endswith("many:200:x\n[stopped at 1000]\n[200 of 1000 shown; narrow the search]")
    assert re.fullmatch("long:1:…a{75}needleb{219}…", long)
    assert "not a Python regular expression (missing )" in unclosed
    assert "not a Python regular expression" in posix
    assert missing == "Error: file not found: mony (did you mean many?)"


def test_a_pattern_that_never_ends_is_stopped_and_what_was_found_is_kept(workspace):
    (workspace / "f").write_text("aa\n" + "a" * 99 + "b\n")
    query = finder.FileQuery(str(workspace), ".", None, "(a+)+$")

    found = asyncio.run(searching.find(query, seconds=3))

    assert found == (
        [finder.FileMatch("f", 1, "aa")],
        ["stopped after 3 s; use a simpler pattern or a smaller folder"],
    )


@pytest.mark.skipif(not shutil.which("rg"), reason="needs ripgrep")
@pytest.mark.parametrize(
    "pattern",
    [
        *("needle", "(?i)^needle$", "настройки", r"\bé", r"(?<=needle) =", r"\<one\>", "{e}"),
        *(r"\Aneedle", r"x{,2}$", r"e\s", "", "-dash", r"(x)\1"),
    ],
)
def test_ripgrep_changes_no_finding(workspace, files, monkeypatch, pattern):
    monkeypatch.chdir(workspace)
    search = finder.FileQuery(".", ".", None, pattern), re.compile(pattern), sorted(FILES)
    with_ripgrep = list(finder.findings(*search))
    monkeypatch.setenv("PATH", "")

    assert with_ripgrep == list(finder.findings(*search))
    assert with_ripgrep or pattern == "-dash"


@pytest.mark.skipif(not shutil.which("rg"), reason="needs ripgrep")
def test_ripgrep_rules_plain_files_out(workspace, files, monkeypatch):
    monkeypatch.chdir(workspace)
    assert finder._candidates("needle", ["-dash.txt", "a.py"]) == ["a.py"]


def test_a_rule_against_reading_holds_for_searches(chi):
    chi.configure(guardrails={"rules": [{"tool": "read", "path": "**/.env", "verdict": "deny"}]})
    (chi.workspace / ".env").write_text("KEY=secret\n")
    (chi.workspace / "a.py").write_text("KEY\n")

    in_folder, by_name = results(
        Agent(chi), ("grep", {"pattern": "KEY"}), ("grep", {"pattern": "KEY", "path": ".env"})
    )

    assert in_folder == "a.py:1:KEY"
    assert by_name.startswith("Error:") and "secret" not in by_name


def test_context_case_brackets_and_links(chi, workspace):
    (workspace / "app/[id]").mkdir(parents=True)
    (workspace / "app/[id]/page.tsx").write_text("a\nb\nNeedle\nc\nneedle\nd\ne\n")
    (workspace / "linked").symlink_to("app")
    note = "\n[links not followed; name one to search it: linked]"

    assert results(
        Agent(chi),
        ("grep", {"pattern": "NEEDLE", "path": "app/[id]", "ignore_case": True, "context": 1}),
        ("glob", {"pattern": "app/[id]/*.tsx"}),
        ("glob", {"pattern": "**/*.tsx"}),
        ("glob", {"pattern": "linked/**/*.tsx"}),
    ) == [
        "\n".join(
            f"app/[id]/page.tsx{row}" for row in ("-2-b", ":3:Needle", "-4-c", ":5:needle", "-6-d")
        ),
        "app/[id]/page.tsx",
        "app/[id]/page.tsx" + note,
        "linked/[id]/page.tsx",
    ]
