import os
import stat

from PIL import Image

from chi.core.events import ToolFinished
from tests.support.documents import pdf


def test_read_whole_files_and_ranges(agent, workspace):
    for name, data in {
        "plain": "é\nb\nc\n".encode(),
        "windows": "é\r\nb\r\nc\r\n".encode("utf-8-sig"),
        "wide": "é\r\nb\r\nc\r\n".encode("utf-16"),
    }.items():
        (workspace / name).write_bytes(data)
        assert agent.use("read", path=name) == "1\té\n2\tb\n3\tc\n"
        assert agent.use("read", path=name, start_line=2, end_line="2") == "2\tb\n"
    assert agent.use("read", path="plain", start_line=3, end_line=9) == (
        "3\tc\n[end_line 9 is past the end: the file has 3 lines]"
    )
    assert agent.use("read", path="plain", start_line=4) == (
        "Error: start_line 4 is past the end of plain (3 lines)"
    )
    (agent.chi.home / "empty").touch()
    assert agent.use("read", path="~/empty") == "(empty file)"
    assert agent.use("read", path="plan") == "Error: file not found: plan (did you mean plain?)"


def test_a_long_file_says_how_to_get_the_rest(agent, workspace):
    for name, lines in {"long": 3000, "longer": 20000, "huge": 300000}.items():
        (workspace / name).write_text("".join(f"line {n}\n" for n in range(1, lines + 1)))

    *_, last, advice, cut = agent.use("read", path="long").split("\n")
    assert advice == f"[go on with start_line={int(last.split()[0]) + 1}]"
    assert cut.startswith("[cut: ") and cut.endswith(" of 42786 chars; read it in parts]")
    ends = agent.use("read", path="longer")
    assert ends.startswith("truncated=true\n") and ends.endswith("\n20000\tline 20000")
    assert "total_lines=20000\n" in ends and "[TRUNCATED_PREVIEW_HEAD]\n1\tline 1\n" in ends
    assert "too large to read whole" in agent.use("read", path="huge")
    assert " of at least " in agent.use("read", path="huge", start_line=1)
    assert agent.use("read", path="huge", start_line=300000) == "300000\tline 300000\n"


def test_read_says_what_a_thing_is(agent, chi, workspace):
    os.mkfifo(workspace / "pipe")
    (workspace / "blob").write_bytes(b"\x7fELF\0\0")
    (workspace / "loop").symlink_to("loop")
    Image.new("RGB", (4, 3)).save(workspace / "shot.png")

    assert agent.use("read", path=".") == (
        "Error: . is a folder, not a file. It holds: blob, loop, pipe, shot.png"
    )
    assert agent.use("read", path="pipe") == "Error: pipe is a FIFO (named pipe), not a file"
    assert agent.use("write", path="pipe", content="").endswith("(named pipe), not a file")
    assert agent.use("read", path=os.devnull) == "Error: /dev/null is a device, not a file"
    assert agent.use("read", path="blob").startswith("Error: blob is a binary file (6 bytes)")
    (workspace / "blob").write_bytes(b"%PDF-1.4\n" + bytes(range(1, 256)))
    assert agent.use("read", path="blob").startswith("Error: blob is a binary file (264 bytes)")
    (workspace / "blob").write_bytes(b"a\x01b\x02c\x1fd\x1e\x1b[0m\x0c")
    assert agent.use("read", path="blob").startswith("1\ta\x01b\x02c")
    assert agent.use("read", path="loop").startswith("Error: could not open loop: Too many")
    assert agent.use("read", path="shot.png").startswith("Image shot.png (image/png, 4x3)")
    assert b"data:image/png;base64," in chi.server.requests[-1].body


def test_write_and_edit_keep_all_that_they_were_not_asked_to_change(agent, chi, workspace):
    script, link = workspace / "run.sh", workspace / "link"
    script.write_bytes(b"\xef\xbb\xbfone\r\ntwo\nthree\xff\r\n")
    script.chmod(0o750)
    link.symlink_to("run.sh")

    with script.open("rb") as open_before, chi.client.events(agent.id) as events:
        result = agent.use("edit", path="link", old_text="one\n", new_text="1\n1b\n")
        finished = next(event for event in events if isinstance(event, ToolFinished))
        # Replaced whole, not rewritten in place: a reader never sees half of it.
        assert open_before.read().startswith(b"\xef\xbb\xbfone")

    assert result == "Edited link: replaced line 1 with 2 lines"
    assert "\n-one\n+1\n+1b\n two\n" in finished.diff
    assert script.read_bytes() == b"\xef\xbb\xbf1\r\n1b\r\ntwo\nthree\xff\r\n"
    assert agent.use("edit", path="link", old_text="  tow", new_text="").startswith(
        "Error: old text not found in link\n"
    )
    assert agent.use("edit", path="link", old_text="1b\n two", new_text="").endswith(":\n1b\ntwo")
    agent.use("read", path="link")
    assert agent.use("write", path="link", content="new\n") == "Written 8 bytes to link"
    assert script.read_bytes() == b"\xef\xbb\xbfnew\r\n"
    assert link.is_symlink() and stat.S_IMODE(script.stat().st_mode) == 0o750

    assert agent.use("write", path="a/b/new", content="é") == "Written 2 bytes to a/b/new"
    (workspace / "usual").touch()
    assert (workspace / "a/b/new").stat().st_mode == (workspace / "usual").stat().st_mode
    assert agent.use("write", path="usual/x", content="").endswith("Not a directory")
    assert sorted(os.listdir(workspace)) == ["a", "link", "run.sh", "usual"]


def test_writing_a_memory_file_refreshes_its_index_line(agent, chi):
    memories = chi.config_dir / "memories"
    agent.use("write", path=str(memories / "style.md"), content="Short.\n")
    assert "- **style** · system" in (memories / "index.md").read_text()


def test_a_masked_key_is_not_written_over_the_real_one(agent, workspace, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-a-real-key")
    (workspace / ".env").write_text("KEY=sk-not-a-real-key\n")

    seen = agent.use("read", path=".env")

    agent.use("write", path=".env", content=seen[2:] + "B=2\n")

    assert seen == "1\tKEY=[key hidden]\n"
    assert (workspace / ".env").read_text() == "KEY=sk-not-a-real-key\nB=2\n"


def test_read_gives_a_document_as_text_and_names_its_gaps(agent, workspace):
    (workspace / "paper.pdf").write_bytes(pdf("Findings", ""))
    (workspace / "scan.pdf").write_bytes(pdf(""))

    assert agent.use("read", path="paper.pdf") == (
        "1\t## Page 1\n2\t\n3\tFindings\n4\t\n5\t"
        "[Not read: 1 page with no text, perhaps scanned: 2]"
    )
    assert agent.use("read", path="paper.pdf", start_line=3, end_line=3) == "3\tFindings\n"
    assert agent.use("read", path="scan.pdf").endswith("it has no text; a scan needs OCR first")
