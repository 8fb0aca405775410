import os

import pytest

from chi.client.mentions import MAX_FILE_BYTES, attach_files, split_files
from chi.core.errors import UsageError


def test_files_follow_the_message_once_each(workspace):
    (workspace / "a b.txt").write_bytes(b"\xef\xbb\xbfone\r\n@shot.png\r\n")
    (workspace / "shot.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    (workspace / "src/sub").mkdir(parents=True)
    typed = r'Compare @"a b.txt" (@a\ b.txt) with @src, says me@src and @nobody.'
    text, images = attach_files(typed, workspace)
    assert text == (
        f'{typed}\n\n<file path="a b.txt">\none\n@shot.png\n</file>'
        '\n\n<file path="src">\nsub/\n</file>'
    )
    assert images == ()
    assert split_files(text) == (typed, ["a b.txt", "src"])
    assert attach_files("see @shot.png!", workspace) == (
        "see @shot.png!",
        (workspace / "shot.png",),
    )


@pytest.mark.parametrize(
    ("make", "advice"),
    [
        (lambda path: path.write_bytes(b"x" * (MAX_FILE_BYTES + 1)), "over 256 KiB.*chi rlm"),
        (lambda path: path.write_bytes(b"\x7fELF\0\0"), "neither text nor an image"),
        (os.mkfifo, "not a regular file"),
    ],
)
def test_what_cannot_be_attached_is_refused(workspace, make, advice):
    make(workspace / "thing")
    with pytest.raises(UsageError, match=advice):
        attach_files("see @thing", workspace)
