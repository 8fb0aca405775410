import os
from urllib.parse import quote

import pytest

from chi.client.mentions import MAX_FILE_BYTES, attach_files, mention_images, split_files
from chi.core.errors import UsageError
from tests.support.documents import docx, paragraph


def test_files_follow_the_message_once_each(workspace):
    (workspace / "a b.txt").write_bytes(b"\xef\xbb\xbfone\r\n@shot.png\r\n")
    (workspace / "shot.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    (workspace / "src/sub").mkdir(parents=True)
    typed = r'Compare @"a b.txt" (@a\ b.txt) with @src, says me@src and @nobody.'
    text, images = attach_files(typed, workspace)
    assert text == (
        f'{typed}\n\n<file path="a b.txt">\none\n@shot.png\n</file>'
        '\n\n<file path="src/">\nsub/\n</file>'
    )
    assert images == ()
    assert split_files(text) == (typed, ["a b.txt (2 lines)", "src/ (1 name)"])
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


def test_a_range_attaches_those_lines_of_a_file_of_any_size(workspace):
    (workspace / "big.py").write_text("".join(f"line {n}\r\n" for n in range(1, 40_000)))
    text, _ = attach_files("see @big.py:10-11, and @big.py:39999", workspace)
    assert '<file path="big.py:10-11">\nline 10\nline 11\n</file>' in text
    assert split_files(text)[1] == ["big.py:10-11 (2 lines)", "big.py:39999 (1 line)"]
    for lines, why in [("5-2", "no lines"), ("0", "no lines"), ("50000", "past the end")]:
        with pytest.raises(UsageError, match=why):
            attach_files(f"@big.py:{lines}", workspace)


def test_what_looks_like_a_path_and_is_none_warns(workspace):
    (workspace / "stats.py").touch()
    warnings = []
    attach_files("@stat.py:3 @src/gone, @alice @pytest.fixture", workspace, warnings.append)
    assert warnings == [
        "@stat.py names no file, so nothing was attached; did you mean @stats.py?",
        "@src/gone names no file, so nothing was attached",
    ]


def test_a_pasted_path_of_an_image_becomes_a_mention(workspace):
    (workspace / "a 9\u202fAM.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    path = f"{workspace}/a 9 AM.png"
    for pasted in (path, f"'{path}' ", path.replace(" ", "\\ "), "file://" + quote(path)):
        assert mention_images(pasted, workspace) == f'@"{path}" '
    assert attach_files(f'@"{path}"', workspace).images == (workspace / "a 9\u202fAM.png",)
    assert attach_files(f"'{path}' What is this?", workspace).images
    assert not attach_files(f"Resize '{path}'", workspace).images
    for pasted in (f"resize {path}", str(workspace), "it's", "a\0b", ""):
        assert mention_images(pasted, workspace) == pasted


def test_a_document_is_attached_as_its_text(home, workspace):
    (workspace / "a.docx").write_bytes(docx(paragraph("One.") + paragraph("Two.")))
    (workspace / "bad.docx").write_text("not a zip")

    assert attach_files("@a.docx", workspace).text.endswith('">\nOne.\n\nTwo.\n</file>')
    assert attach_files("@a.docx:3", workspace).text.endswith('">\nTwo.\n</file>')
    with pytest.raises(UsageError, match=r"bad\.docx can't be attached: could not be converted"):
        attach_files("@bad.docx", workspace)
