import pytest
from hypothesis import given
from hypothesis import strategies as st

from chi.core import paths
from chi.core.errors import StorageError
from chi.core.files import write_atomic
from chi.core.text import printable, thousands, well_formed


def test_worktrees_share_a_project(tmp_path):
    main, tree = tmp_path / "main", tmp_path / "tree"
    git_dir = main / ".git/worktrees/tree"
    git_dir.mkdir(parents=True)
    (git_dir / "commondir").write_text("../..\n")
    (tree / "deep").mkdir(parents=True)
    (tree / ".git").write_text("gitdir: ../main/.git/worktrees/tree\r\n")

    assert paths.project_root(tree / "deep") == paths.project_root(main) == main
    assert paths.work_tree(tree / "deep") == tree
    (tree / ".git").write_text("gitdir: ../main/.git/modules/lib\n")
    assert paths.project_root(tree) == main / ".git/modules/lib"


def test_a_failed_write_keeps_the_old_file_and_no_temporary_one(workspace):
    def pieces():
        yield b"half"
        raise OSError(28, "No space left on device")

    write_atomic(workspace / "file", "good")
    with pytest.raises(StorageError, match="No space left"):
        write_atomic(workspace / "file", pieces())

    assert [path.read_text() for path in workspace.iterdir()] == ["good"]


@given(st.text(st.characters() | st.sampled_from("\x1b[]\x07\x9b\\;m\r\ud83d\ude00")))
def test_any_text_can_be_stored_and_shown(text):
    assert well_formed(text).encode().decode() == well_formed(text)
    assert not any(
        one < " " or "\x7f" <= one <= "\x9f" for one in set(printable(text)) - set("\n\t")
    )


def test_wording():
    assert printable("\x1b[31mred\x1b[0m \x1b]0;title\x07ok") == "red ok"
    assert well_formed("\ud83d\ude00 \ud83d") == "😀 \ufffd"
    assert [thousands(count) for count in (999, 1000, 1250)] == ["999", "1.0k", "1.3k"]
