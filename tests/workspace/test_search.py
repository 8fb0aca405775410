import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chi.plugin.search import rank_texts, search_tree, split_passages

PYTHON = '''\
"""Pools."""

import os

MAX_RETRIES = 3


class Pool(
    Base,
):
    """Holds connections."""

    size = 10

    # Waits for a free one.
    @timed
    def take(
        self,
    ):
        text = """
at the margin
def not_a_function():
"""

# left of the body
        return text

    async def close(self): ...


def broken(:
    pass
'''
JAVASCRIPT = """\
import x from "y";

/**
 * Adds.
 */
export const add = (a, b) => {
  return `
${a}`;
};

export default class Cart {
  total(items) {
    if (items) {
      return 1;
    }
  }
}
"""
GO_AND_C = (
    "func (p *Pool) Take() int {\n\treturn 1\n}\n\nstatic int *give(int a)\n{\n\treturn a;\n}\n"
)
TOML = '# top\n[project]\nname = "x"\n\nversion = "1"\n\n# lint\n[tool.ruff]\nline-length = 9\n'
MARKDOWN = "# Guide\n\nOne.\n## Install\n\n```sh\n# not a heading\n\npip\n```\n\nTwo\nlines.\n"


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        (
            "pool.py",
            PYTHON,
            "1-1 |3-3 |5-5 |8-13 Pool|15-26 Pool.take|28-28 Pool.close|31-32 broken",
        ),
        ("cart.js", JAVASCRIPT, "1-1 |3-9 add|11-11 Cart|12-16 Cart.total|17-17 Cart"),
        ("a.go", GO_AND_C, "1-3 Take|5-8 give"),
        ("pyproject.toml", TOML, "1-5 project|7-9 tool.ruff"),
        ("ci.yml", "on: push\njobs:\n  test:\n\n    a: b\n", "1-1 on|2-5 jobs"),
        ("a.md", MARKDOWN, "1-3 Guide|4-10 Guide > Install|12-13 Guide > Install"),
        ("a.rst", "Guide\n=====\n\nOne.\n\nUse\n---\nTwo.", "1-4 Guide|6-8 Guide > Use"),
        ("app.log", "line\n" * 90, "1-40 |41-80 |81-90 "),
    ],
)
def test_a_file_is_split_into_whole_units(path, text, expected):
    found = split_passages(path, text)

    assert "|".join(f"{p.first_line}-{p.last_line} {p.name}" for p in found) == expected


PIECES = ["def f():", "class A:", "  x = 1", "    def g(", ")", "}", '"""', "# c", "", "[t]", "```"]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*PIECES, "===", "\r", "é {"]), max_size=60), st.data())
def test_every_line_with_text_is_in_exactly_one_passage(lines, data):
    path = data.draw(st.sampled_from(["a.py", "a.js", "a.md", "a.toml", "a.yml", "a.log"]))

    found = split_passages(path, "\n".join(lines))

    numbers = [n for p in found for n in range(p.first_line, p.last_line + 1)]
    assert numbers == sorted(set(numbers))
    assert {n for n, line in enumerate(lines, 1) if line.strip()} <= set(numbers)
    assert all(p.text == "\n".join(lines[p.first_line - 1 : p.last_line]) for p in found)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_a_definition_ranks_above_mentions_and_source_above_tests(tmp_path):
    body = "".join(f"    step_{n}()\n" for n in range(30))
    mention = "parse_header(parse_header(x))\n"
    files = {"z/http.py": f"def parse_header(x):\n{body}", "z/use.py": mention}
    write(tmp_path, files | {"CHANGELOG.md": mention, "tests/test_a.py": mention})

    found = search_tree(tmp_path, "Where is parse_header defined?")

    assert [p.path for p in found][:2] == ["z/http.py", "z/use.py"]
    assert (found[0].first_line, found[0].last_line, found[0].name) == (1, 31, "parse_header")


@pytest.mark.parametrize(
    ("query", "path"),
    [("max retry", "a.js"), ("北京的人口", "zh.txt"), ("Größe", "de.txt"), ("भारत", "hi.txt")],
)
def test_words_are_found_inside_identifiers_and_in_any_script(tmp_path, query, path):
    texts = {"a.js": "let maxRetries = 1", "zh.txt": "北京人口很多", "de.txt": "Die GRÖßE"}
    write(tmp_path, texts | {"hi.txt": "भारत एक देश है", "other.txt": "京都 भरती"})

    assert [p.path for p in search_tree(tmp_path, query)] == [path]


def test_ignored_files_secrets_and_links_are_not_searched(tmp_path):
    project = tmp_path / "project"
    write(project, dict.fromkeys(["a.txt", "b.txt", "out.txt", ".env", "../outside"], "needle"))
    write(project, {".gitignore": "out.txt"})
    (project / "link.txt").symlink_to(tmp_path / "outside")
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)

    found = search_tree(project, "needle", skip=lambda path: path == "b.txt")

    assert [p.path for p in found] == ["a.txt"]


def test_a_short_list_is_ranked_by_rare_words_and_titles():
    texts = ["send a file", "send mail", "lists folders"]

    assert rank_texts("sending mails", texts) == [1, 0]
    assert rank_texts("file", texts, titles=["post", "post", "listFiles"]) == [2, 0]
    assert rank_texts('" OR *', texts) == []
