import asyncio
import gc
import os
import shutil
import stat
import subprocess

import pytest

from chi.plugin import ChiError
from plugins.rlm.context import pack_cache, source
from plugins.rlm.context.packs import writing
from plugins.rlm.workspace import Workspace
from tests.support.documents import docx, paragraph, pdf
from tests.support.rlm import write

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")
SECRETS = [
    *(".env", ".env.local", "sub/.ENV", "id_rsa", "id_ed25519", "a.pem", "b.KEY", "c.p12"),
    *("d.pfx", "e.ppk", ".npmrc", ".pypirc", ".netrc", ".git-credentials", ".ssh/config"),
    *(".aws/credentials", "x/.gnupg/ring", ".kube/config", ".docker/config.json"),
]


def texts(library):
    return {path: e.read(0, e.size).decode() for path, e in library.snapshot.entries.items()}


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


def approving(rlm, monkeypatch, verdict):
    asked = []

    async def approve(question):
        asked.append(question)
        return verdict

    monkeypatch.setattr(rlm.ctx, "approve", approve)
    return asked


def test_a_walk_takes_the_text_and_says_what_it_left(rlm, workspace, tmp_path):
    write(tmp_path, {"outside.txt": "private"})
    files = {
        "bom.txt": b"\xef\xbb\xbfone\r\ntwo\r\n",
        "wide.txt": "три\r\n".encode("utf-16"),
        "latin.txt": b"caf\xe9",
        "empty.txt": b"",
        ".github/ci.yml": "on: push",
        "blob.bin": b"a\0b",
        "huge.txt": "x" * (2**20 + 1),
        ".env": "KEY=1",
    }
    hidden = (".cache/a", "node_modules/b", "build/c", "env/pyvenv.cfg", "__pycache__/d")
    write(workspace, files | dict.fromkeys(hidden, "no"))
    for name, target in {"in": "bom.txt", "out": "../outside.txt", "sly": ".env"}.items():
        (workspace / name).symlink_to(target)
    os.mkfifo(workspace / "pipe")

    library = rlm.library(".")

    assert texts(library) == {
        ".github/ci.yml": "on: push",
        "bom.txt": "one\ntwo\n",
        "empty.txt": "",
        "huge.txt": files["huge.txt"],
        "in": "one\ntwo\n",
        "latin.txt": "café",
        "wide.txt": "три\n",
    }
    assert library.skipped == {
        ".env": "secret",
        "blob.bin": "binary",
        "out": "a link that leads outside the source",
        "pipe": "not a regular file",
        "sly": "a link to a secret",
    }
    assert list(texts(rlm.library("huge.txt"))) == ["huge.txt"]


@needs_git
def test_git_decides_what_belongs_but_secrets_stay_out_even_by_name(rlm, workspace):
    write(workspace, dict.fromkeys([*SECRETS, "build/kept.py", "gone.py", "nested/in.py"], "x"))
    write(workspace, {".gitignore": "logs/\n", "logs/app.log": "x"})
    git(workspace, "init")
    git(workspace / "nested", "init")
    git(workspace, "add", "gone.py", *SECRETS)
    (workspace / "gone.py").unlink()

    assert list(texts(rlm.library("."))) == [".gitignore", "build/kept.py", "nested/in.py"]
    assert list(texts(rlm.library("logs"))) == ["logs/app.log"]
    (workspace / "sly").symlink_to(".env")
    for name in [*SECRETS, "sly", ".git/config"]:
        with pytest.raises(ChiError, match="secret"):
            rlm.library(name)


def test_what_is_past_a_limit_is_refused_unread(rlm, workspace, monkeypatch):
    for name, start in {"vast.log": b"line\n" * 1000, "film.mp4": b"\0"}.items():
        with open(workspace / name, "wb") as file:
            file.write(start)
            file.truncate(2**31 + 1)
    with pytest.raises(ChiError, match="2 GiB of text"):
        rlm.library(".")
    (workspace / "vast.log").write_text("short")
    assert rlm.library(".").skipped == {"film.mp4": "binary"}
    monkeypatch.setattr(source, "_MAX_FILES", 1)
    with pytest.raises(ChiError, match="name the parts that matter"):
        rlm.library(".")


def test_line_ends_and_characters_survive_the_edges_of_blocks(rlm, workspace):
    data = b"x" * (2**20 - 1) + b"\r\n" + b"y" * (2**20 - 2) + "я\r".encode()
    write(workspace, {"edges.log": data})

    assert texts(rlm.library("edges.log"))["edges.log"] == data.decode().replace(
        "\r\n", "\n"
    ).replace("\r", "\n")


def test_documents_are_converted_once_and_their_gaps_are_reported(rlm, workspace):
    write(workspace, {"letter.DOCX": docx(paragraph("Pay in May.")), "broken.docx": "not a zip"})
    write(workspace, {"paper.pdf": pdf("Findings", "")})

    def pack():
        library = rlm.library()
        return library, rlm.run(library.add(str(workspace)))[1]

    library, report = pack()

    assert texts(library) == {"letter.DOCX": "Pay in May.", "paper.pdf": "## Page 1\n\nFindings"}
    assert (report["documents"], report["converted"]) == (2, 2)
    assert report["skipped"][0]["reason"].startswith("could not be converted")
    assert report["gaps"] == {"paper.pdf": "1 page with no text, perhaps scanned: 2"}
    write(workspace, {"paper.pdf": pdf("Other findings")})
    assert pack()[1]["converted"] == 1


@pytest.mark.parametrize(
    ("text", "codec"),
    [
        ("Prices, March\r\nname;price\r\nAnna;12,50\r\n", "utf-8-sig"),
        ('sep=|\na|"never closed\nb|2\n', "utf-16"),
        ("Name;Straße\nJürgen Müller;Große Straße 5\nRené;Rue de l'Église\n", "cp1252"),
        ("имя;город\nАнна Петрова;Москва\nИван Сидоров;Новосибирск\n", "cp1251"),
        ("名前,住所\n田中さん,東京都の新宿区\n", "cp932"),
    ],
)
def test_a_table_is_read_as_it_was_saved(rlm, workspace, text, codec):
    write(workspace, {"table.csv": text.encode(codec)})

    assert texts(rlm.library(".")) == {"table.csv": text.replace("\r", "")}


def test_a_large_table_in_a_folder_is_read_and_its_damage_is_named(rlm, workspace):
    write(workspace, {"big.csv": b"a,b\n" * 300_000 + b"caf\xe9,1\n", "mark.txt": "\ufffd"})

    assert rlm.library(".").gaps == {"big.csv": "1 damaged character"}


def test_a_second_run_reads_only_what_changed_and_keeps_no_stale_text(
    rlm, workspace, home, monkeypatch
):
    monkeypatch.setattr(pack_cache, "_WORTH_KEEPING", 2)
    write(workspace, {"a": "first", "b": "old words", "c": "to be deleted", "d": b"\0\1\2" * 9})
    rlm.library(".")
    read, blocks = [], source.text_blocks
    monkeypatch.setattr(source, "text_blocks", lambda *args: read.append(1) or blocks(*args))
    (kept,) = home.glob(".cache/samagotchi/plugins/rlm/packs-*/*")

    assert rlm.library(".").skipped == {"d": "binary"} and not read
    assert rlm("print(context[0]['content'])").startswith("first")
    write(workspace, {"b": "new words!"})
    (workspace / "c").unlink()
    assert texts(rlm.library(".")) == {"a": "first", "b": "new words!"} and len(read) == 1
    assert b"old words" not in kept.read_bytes() and b"deleted" not in kept.read_bytes()
    for damage in (b"", b"x" * 99, kept.read_bytes()[:-20]):
        kept.unlink()
        kept.write_bytes(damage)
        assert texts(rlm.library(".")) == {"a": "first", "b": "new words!"}


def test_an_edit_reaches_exactly_its_own_file(rlm, workspace):
    write(workspace, {"a.py": "old", "data.py": "data", "sub/a.py": "other", "gone.py": "x"})
    assert "sub/a.py (2)" in rlm("held = context")
    write(workspace, {"a.py": "new", "added.py": "fresh", ".env": "KEY=1"})
    (workspace / "gone.py").unlink()

    shown = rlm("""
        assert {entry["path"]: entry["content"] for entry in held} == {
            "a.py": "new", "data.py": "data", "sub/a.py": "other", "added.py": "fresh"
        }
        assert [hit["path"] for hit in search("new old")] == ["a.py"]
    """)

    assert shown.endswith("What changed:\nadded.py (2)\ngone.py (gone)")
    assert "context" not in rlm("print(1)")


def test_only_what_lies_outside_the_sources_needs_approval(rlm, workspace, tmp_path, monkeypatch):
    write(workspace, {"a.txt": "a", "dist/big.log": "log", ".env": "KEY=1"})
    write(tmp_path, {"lib/x.py": "x = 1", "lib/id_rsa": "key"})
    (workspace / "door").symlink_to(tmp_path / "lib")
    asked = approving(rlm, monkeypatch, False)

    rlm("""
        assert add_context(".")["already_loaded"] and len(context) == 1
        assert add_context("dist/big.log")["context_len"] == 2 == len(context)
        assert "secret" in add_context(".env") and "no file or folder" in add_context("nothing")
        assert "not approved" in add_context("../lib") and "not approved" in add_context("door")
    """)
    assert asked == [f"Let the model read {tmp_path}/lib?"] * 2

    approving(rlm, monkeypatch, True)
    rlm(r"""
        added = add_context("../lib")
        prefix = added["path_prefix"]
        assert prefix == "../lib/" and not added["already_loaded"]
        assert added["skipped"] == [{"path": prefix + "id_rsa", "reason": "secret"}]
        assert context[-1] == {"path": prefix + "x.py", "content": "x = 1", "tokens": 2}
        assert add_context("../lib")["already_loaded"] and len(context) == 3
    """)


def test_starting_at_home_does_not_open_its_dot_files(rlm, home):
    library = rlm.library()
    library.grant(str(home))

    assert library.is_granted(str(home / "notes.txt"))
    assert not library.is_granted(str(home / ".config/samagotchi/config.yml"))


@needs_git
def test_a_repository_is_cloned_with_approval(rlm, home, tmp_path, monkeypatch):
    write(tmp_path, {"remote/tool.git/README": "read me", "remote/tool.git/.env": "KEY=1"})
    for command in (["init"], ["add", "."], ["commit", "-m", "first"]):
        git(tmp_path / "remote/tool.git", *command)
    # git rewrites the URL to that folder, so nothing leaves this machine.
    rule = f'[url "file://{tmp_path}/remote/"]\ninsteadOf = https://me:pw@code.invalid/\n'
    write(home, {".gitconfig": rule})
    asked = approving(rlm, monkeypatch, True)

    rlm("""
        added = add_context("https://me:pw@code.invalid/tool.git")
        assert added["source"] == "https://code.invalid/tool.git"
        assert [e["path"] for e in context] == [added["path_prefix"] + "README"]
        assert add_context("https://me:pw@code.invalid/none").startswith("Error: could not clone")
    """)

    assert asked[0] == "Let the model clone https://code.invalid/tool.git?"
    assert "must name a git repository" in rlm(f'print(add_context("file://{tmp_path}/remote"))')


def test_a_pack_is_written_once_and_goes_with_its_last_holder(rlm, workspace):
    def packs():
        gc.collect()
        return set(rlm.engine.workspace.packs.iterdir())

    async def add_twice():
        await asyncio.gather(library.add(str(workspace)), library.add(str(workspace)))

    write(workspace, {"a.txt": "first"})
    library = rlm.library()
    rlm.run(add_twice())
    (first,) = packs()
    assert stat.S_IMODE(first.stat().st_mode) == 0o600
    old = library.snapshot
    child = old.under(["a"])

    write(workspace, {"a.txt": "second"})
    rlm.run(library.refresh())
    del old
    assert len(packs()) == 2 and child.entries["a.txt"].read(0, 99) == b"first"
    del child
    assert len(packs()) == 1 and not first.exists()


def test_a_failed_write_leaves_nothing(tmp_path):
    def blocks():
        yield "half"
        raise OSError("the disk is full")

    with pytest.raises(OSError, match="full"), writing(tmp_path) as writer:
        writer.add(blocks())

    assert not list(tmp_path.glob("*.pack"))


def test_the_folder_of_a_killed_process_is_swept_and_a_live_one_is_not(tmp_path):
    write(tmp_path, {"runs/dead/packs/a.pack": "x"})
    first = Workspace(tmp_path)
    second = Workspace(tmp_path)

    assert set((tmp_path / "runs").iterdir()) == {first.root, second.root}
    first.close()
    second.close()
