import os
import time

import pytest

from chi.config.load import Config
from chi.memory.index import Index, IndexSize, reindex
from chi.memory.index_file import IndexEntry
from tests.support.memories import put

TODAY = time.strftime("%Y-%m-%d")


@pytest.mark.parametrize(
    ("line", "entry"),
    [
        (
            "- **a** · project · 2026-10-08 · 12 · from b — x — y",
            IndexEntry("a", "project", "2026-10-08", 12, "b", "x — y"),
        ),
        ("- **a** • system • 2026-10-08 • 12", IndexEntry("a", "system", "2026-10-08", 12)),
        (
            "-\xa0**a**\xa0·\xa0system\xa0·\xa02026-10-08\xa0·\xa01",
            IndexEntry("a", "system", "2026-10-08", 1),
        ),
        ("- **a**", IndexEntry("a")),
        ("- **a b** : my words", IndexEntry("a b", description="my words")),
        ("- **a** · project — short", IndexEntry("a", description="short")),
        ("- **a** is prose", None),
        ("  - **a**: nested", None),
    ],
)
def test_which_lines_belong_to_a_memory(line, entry):
    assert IndexEntry.parse(line) == entry


def test_reindex_returns_what_it_saved(project):
    put(project, "a", "A")
    assert reindex(project).shown() == project.index_path.read_text().rstrip()


def test_without_an_index_file(project):
    assert Index.current(project).shown() == "No memories stored yet."
    put(project, "b", "two")
    put(project, "a", "1")
    assert Index.current(project).shown().split("\n") == [
        f"- **a** · project · {TODAY} · 1",
        f"- **b** · project · {TODAY} · 3",
    ]
    assert not project.index_path.exists()


def test_files_changed_by_hand_are_followed_and_other_text_is_kept(project):
    os.utime(put(project, "same", "12345"), (1, 1))
    put(project, "edited", "now longer")
    put(project, "added", "---\ndescription: From the file\n---\nText")
    put(project, "same.qwen3-8b", "an overlay")
    put(
        project,
        "index",
        "# Mine\n\n"
        "- **deleted** · project · 2026-01-01 · 5 — gone\n"
        "- **edited** · project · 2026-01-01 · 5 · from kit — stays\n"
        "- **same** • project • 2026-01-01 • 5\n"
        "- **Remember**: not a file\n",
    )
    expected = (
        "# Mine\n\n"
        f"- **edited** · project · {TODAY} · 10 · from kit — stays\n"
        "- **same** • project • 2026-01-01 • 5\n"
        "- **Remember**: not a file\n"
        f"- **added** · project · {TODAY} · 39 — From the file"
    )

    assert Index.current(project).shown() == expected
    reindex(project)
    assert project.index_path.read_text() == expected + "\n"
    assert not Index.current(project).stale


def test_an_edit_of_the_same_size_renews_the_date(project):
    os.utime(put(project, "index", "- **a** · project · 2020-01-01 · 3\n"), (1, 1))
    put(project, "a", "new")
    assert Index.current(project).shown() == f"- **a** · project · {TODAY} · 3"


@pytest.mark.parametrize(
    ("front_matter", "description"),
    [
        ("name: pdf\ndescription: Fill forms", "Fill forms"),
        ("description: >\n  Fill\n  forms\nlicense: MIT", "Fill forms"),
        ("description: Use when: a form is given", "Use when: a form is given"),
    ],
)
def test_skill_folders_are_shown_but_not_stored(project, front_matter, description):
    put(project, "skills/pdf/SKILL", f"---\n{front_matter}\n---\nSteps")
    put(project, "a", "1")
    reindex(project)

    line = Index.current(project).shown().split("\n")[-1]

    assert line.startswith("- **pdf** · skill")
    assert line.endswith(f" — {description}")
    assert "pdf" not in project.index_path.read_text()


def test_a_bundle_memory_says_what_it_lacks(system):
    put(system, "review", "Use the tool")
    manifest = system.folder / ".bundles/kit/manifest.json"
    manifest.parent.mkdir(parents=True)
    manifest.write_text('{"files": {"review.md": {}}, "needs": ["sh", {"command": "no-such"}]}')

    line = f"- **review** · system · {TODAY} · 12 · from kit [needs no-such: not found on PATH]"
    assert line in Index.current(system).shown().split("\n")


@pytest.mark.parametrize(
    ("chars", "settings", "shown"),
    [
        (21, {}, "~6 tokens (1 line)"),
        (5000, {}, "~1.3k tokens (1 line)"),
        (10000, {}, "~2.5k tokens (1 line)"),
        (10001, {}, "~2.5k tokens (1 line, over 2500)"),
        (10001, {"memory": {"index_warn_tokens": 0}}, "~2.5k tokens (1 line)"),
        (21, {"context": {"chars_per_token": 2}}, "~11 tokens (1 line)"),
        (21, {"context": {"chars_per_token": 0}}, "~6 tokens (1 line)"),
    ],
)
def test_size(chars, settings, shown):
    assert str(IndexSize.of("x" * chars, Config(settings))) == shown
