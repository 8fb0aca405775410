import random
import shutil
import subprocess

import pytest

from chi.workspace.listing import list_files

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")
RULES = [
    *("*.log", "!keep.log", "/a", "b/", "a/b", "a/**", "**/c", "a/**/x.log", "!a/", "!*/", "*"),
    *("!*.txt", "[ab]", "[!a].txt", "?.txt", "#c", "\\#c", "c  ", "{a,b}", "/*/c", "", "!", "["),
]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@needs_git
def test_without_a_repository_the_rules_mean_what_they_do_to_git(tmp_path):
    top, chance = tmp_path / "top", random.Random(1)
    folders = ("", "a/", "a/b/", "b/", "b/a/")
    names = ("x.log", "keep.log", "a.txt", "b.txt", "c", "#c")
    write(top, {folder + name: "" for folder in folders for name in names})
    subprocess.run(["git", "init", "-q", "--bare", tmp_path / "git"], check=True)
    ask = ["git", "--git-dir=../git", "--work-tree=.", "ls-files", "-o", "--exclude-standard"]

    for _ in range(100):
        rules = {f"{at}.gitignore": "\r\n".join(chance.sample(RULES, 3)) for at in folders[:3]}
        write(top, rules)
        expected = subprocess.check_output(ask, cwd=top, text=True).splitlines()
        assert list_files(top).paths == sorted(expected), rules


@needs_git
@pytest.mark.parametrize("with_git", [True, False])
def test_rules_from_above_apply_unless_they_name_the_folder(tmp_path, monkeypatch, with_git):
    files = {"src/a.py": "", "src/a.log": "", "out/b.log": "", ".gitignore": "*.log\nout/\n"}
    write(tmp_path / "top", files)
    subprocess.run(["git", "init", "-q", tmp_path / "top"], check=True)
    if not with_git:
        monkeypatch.setenv("PATH", "")

    assert list_files(tmp_path / "top").paths == [".gitignore", "src/a.py"]
    assert list_files(tmp_path / "top/src").paths == ["a.py"]
    assert list_files(tmp_path / "top/out").paths == ["b.log"]


def test_a_list_that_is_cut_says_so_and_keeps_the_shallow_files(tmp_path):
    top = tmp_path / "top"
    write(top, {"a/deep": "", "y": "", "z": "", "node_modules/m": "", ".cache/c": ""})
    (top / "a/loop").symlink_to(top)

    assert list_files(top) == (["a/deep", "a/loop", "y", "z"], True)
    assert list_files(top, most=2) == (["y", "z"], False)
    assert list_files(top, seconds=0) == ([], False)
