"""`chi bundle`."""

import hashlib
import io
import json
import os
import stat
import subprocess
import tarfile
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chi.bundles import catalog, contents
from chi.bundles.manifest import HOOK_EVENTS, KEYS, Manifest
from chi.core import paths
from chi.core.errors import ChiError
from chi.memory.scopes import Scope
from chi.plugin._events import EVENTS
from tests.support.model_server import call
from tests.support.plugins import bundle, install, script, write_bundle, write_files

MANIFEST = "name: packed\nversion: 1\nplugin: {file: plugin.py}\n"
PLUGIN = "def register(chi): ...\n"


@pytest.fixture(autouse=True)
def in_workspace(workspace, monkeypatch):
    monkeypatch.chdir(workspace)


@pytest.fixture
def memories():
    return paths.memories_dir()


def states():
    return {one["name"]: one["state"] for one in bundle("list", "--format", "json").json}


def trashed():
    trash = catalog.bundles_dir() / ".trash"
    return {path.name: path.read_text() for path in trash.rglob("*") if path.is_file()}


def zip_of(path, entries):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in entries.items():
            archive.writestr(name, data)
    return path


def tar_of(path, entries, mode="w:gz"):
    with tarfile.open(path, mode) as archive:
        for name, data in entries.items():
            member = name if isinstance(name, tarfile.TarInfo) else tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data.encode()))
    return path


def test_core_is_on_from_the_start_and_an_uninstalled_member_stays_off():
    assert states().items() >= {"guardrails": "on", "check-in": "on", "btw": "off"}.items()

    install("dev")
    assert (states()["btw"], states()["skills"]) == ("on", "on")
    assert bundle("uninstall", "btw").code == bundle("uninstall", "check-in").code == 0
    install("dev")
    install("core")
    assert (states()["btw"], states()["check-in"], states()["skills"]) == ("off", "off", "on")

    install("check-in")
    assert bundle("uninstall", "dev").code == 0
    assert (states()["check-in"], states()["skills"]) == ("on", "off")
    assert bundle("uninstall", "skills").err == "chi bundle: skills is not installed\n"
    assert "did you mean skills?" in bundle("install", "skils").err
    assert "no bundle '../x'" in bundle("uninstall", "../x").err


def test_a_folder_named_like_a_shipped_bundle_is_not_taken_for_it(workspace):
    write_bundle(workspace / "btw", {"plugin.py": PLUGIN})
    install("btw")
    assert catalog.installed("btw").kind == "shipped"
    install("./btw")
    assert catalog.installed("btw").kind == "installed"


@pytest.mark.parametrize("form", ["zip", "nested zip", "tar", "tar.gz", "tar.xz", "git", "git tag"])
def test_every_kind_of_source_installs_and_runs_nothing(tmp_path, form):
    files = {"manifest.yml": MANIFEST, "plugin.py": "open('ran', 'w')", "tips.md": "Tips"}
    if "zip" in form:
        top = "" if form == "zip" else "packed-1.0/"
        clutter = {"__MACOSX/._x": "", f"{top}.DS_Store": ""}
        source = zip_of(tmp_path / "b.zip", {top + k: v for k, v in files.items()} | clutter)
    elif "tar" in form:
        source = tar_of(
            tmp_path / f"b.{form}", {f"./{k}": v for k, v in files.items()}, "w:" + form[4:]
        )
    else:
        repo = write_files(tmp_path / "repo", files)
        commit = "git -c user.name=t -c user.email=t@t.test commit -qm 1"
        steps = f"git init -q; git add .; {commit}; git tag v1"
        subprocess.run(steps, shell=True, cwd=repo, check=True)
        source = repo.as_uri() + ("" if form == "git" else "#v1")

    assert "Installed: tips.md" in install(source).out

    folder = catalog.bundles_dir() / "packed"
    assert sorted(os.listdir(folder)) == ["bases", "manifest.json", "manifest.yml", "plugin.py"]
    assert stat.S_IMODE((folder / "plugin.py").stat().st_mode) == 0o600
    assert (paths.memories_dir() / "tips.md").read_text() == "Tips"
    assert states()["packed"] == "on" and not os.path.exists("ran")


def link(kind, target):
    member = tarfile.TarInfo("link")
    member.type, member.linkname = kind, target
    return member


def test_an_archive_stays_inside_its_folder_and_within_bounds(tmp_path, monkeypatch):
    monkeypatch.setattr(contents, "MAX_BYTES", 1 << 20)
    base, outside = {"manifest.yml": MANIFEST, "plugin.py": PLUGIN}, tmp_path / "outside"
    zip_link = zipfile.ZipInfo("link")
    zip_link.external_attr = (stat.S_IFLNK | 0o777) << 16
    huge_header = tarfile.TarInfo("x")
    huge_header.pax_headers = {"comment": "0" * (2 << 20)}
    cases = [
        (zip_of, {"../../../../../outside": "x"}, "leads outside"),
        (zip_of, {"..\\..\\outside": "x"}, "leads outside"),
        (tar_of, {str(outside): "x"}, "leads outside"),
        (zip_of, {zip_link: str(tmp_path)}, "is a link"),
        (tar_of, {link(tarfile.SYMTYPE, str(tmp_path)): "", "link/outside": "x"}, "is a link"),
        (tar_of, {link(tarfile.LNKTYPE, "plugin.py"): ""}, "is a link"),
        (tar_of, {link(tarfile.FIFOTYPE, ""): ""}, "special file"),
        (zip_of, {"zeros": "0" * (2 << 20)}, "holds over"),
        (tar_of, {"zeros": "0" * (2 << 20)}, "holds over"),
        (tar_of, {huge_header: ""}, "holds over"),
        (zip_of, {f"f{n}": "" for n in range(2001)}, "holds over"),
        (zip_of, {"plugin.py/inner": "x"}, "could not"),
    ]
    for make, entries, problem in cases:
        refused = bundle("install", make(tmp_path / "archive", base | entries))
        assert refused.code == 1 and problem in refused.err, entries.keys()
    cut = zip_of(tmp_path / "cut.zip", base)
    cut.write_bytes(cut.read_bytes()[:60])
    assert "not a sound zip or tar file" in bundle("install", cut).err
    folder = write_files(tmp_path / "linked", base)
    (folder / "secret.md").symlink_to(cut)
    assert "secret.md is a link" in bundle("install", folder).err
    assert not outside.exists() and os.listdir(catalog.bundles_dir()) == []


@pytest.mark.parametrize(
    ("manifest", "problem"),
    [
        ({"version": None}, "`version` is missing"),
        ({"name": "../up"}, "`name` must be"),
        ({"plugin": {"file": "../plugin.py"}}, "not a path inside the bundle"),
        ({"plugin": {"file": "other.py"}}, "other.py, which is not in the bundle"),
        ({"plugin": {"file": "plugin.py", "sha256": "sha256:00"}}, "plugin.py fails its checksum"),
        ({"files": {"a.md": "sha256:00"}}, "a.md fails its checksum"),
        ({"files": ["plugin.py"]}, "plugin.py is not one"),
        ({"requires_chi": ">= 0.36, < 0.50"}, "requires chi >= 0.36"),
        ({"requires_chi": "newest"}, "`requires_chi` must read like"),
        ({"scope": "global"}, "`scope` must be system or project"),
        ({"hooks": {"h.py": {"event": "whenever"}}}, "needs an `event`"),
        ({"subcommands": {"x": "main"}}, "a subcommand looks like"),
        ({"context_providers": [{"match": "(", "name": "n", "cmd": "c"}]}, "is no regex"),
    ],
)
def test_a_faulty_manifest_is_explained(tmp_path, manifest, problem):
    files = {"plugin.py": PLUGIN, "a.md": "A", "hooks/h.py": ""}
    refused = bundle("install", write_bundle(tmp_path / "faulty", files, **manifest))
    assert refused.code == 1 and problem in refused.err
    assert "faulty" not in states()


_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["file", "commands", "run", "command", "x"]), inner)
    ),
    max_leaves=5,
)


@given(st.dictionaries(st.sampled_from(KEYS[2:]), _VALUES, max_size=3))
def test_any_manifest_is_taken_or_refused_in_words(data):
    try:
        Manifest({"name": "x", "version": 1, **data}, "manifest.yml").check()
    except ChiError as error:
        assert str(error).startswith("manifest.yml: ")


def test_checksums_descriptions_needs_and_files_as_editors_save_them(tmp_path, memories):
    digest = hashlib.sha256(b"Be brief").hexdigest()
    source = write_bundle(
        tmp_path / "style",
        {"brief.md": "Be brief", "unlisted.md": "Not a memory"},
        files={"brief.md": {"sha256": f"sha256:{digest.upper()}", "description": "how to write"}},
        needs=["sh", {"command": "no-such-tool", "why": "linting", "hint": "install it"}],
        requires_chi=">= 0.36.0, < 0.50",
        descripton="a slip",
    )
    manifest = source / "manifest.yml"
    manifest.write_bytes(manifest.read_text().replace("\n", "\r\n").encode("utf-8-sig"))

    warnings = install(source).err

    assert "needs no-such-tool (linting): not found on PATH; install it" in warnings
    assert "did you mean 'description'?" in warnings
    assert "from style — how to write" in (memories / "index.md").read_text()
    assert not (memories / "unlisted.md").exists()


def test_an_upgrade_keeps_what_the_user_wrote(tmp_path, memories):
    names = ("same", "fresh", "edited", "both", "dropped", "dropped_edited", "theirs")
    write_files(memories, {"theirs.md": "mine all along"})
    source = write_bundle(tmp_path / "team", {f"{name}.md": "v1" for name in names})
    assert "Skipped: theirs.md" in install(source).out
    write_files(memories, dict.fromkeys(("edited.md", "both.md", "dropped_edited.md"), "my edit"))
    write_bundle(source, dict.fromkeys(("fresh.md", "both.md", "new.md"), "v2"), version="2.0")
    (source / "dropped.md").unlink()
    (source / "dropped_edited.md").unlink()

    def texts():
        return {
            path.stem: path.read_text() for path in memories.glob("*.md") if path.stem != "index"
        }

    assert "edited.md: edited" in bundle("status", "team").out
    assert bundle("diff", "team", "both").out.endswith("-v1\n+my edit\n")
    before = texts()
    assert "Conflict: both.md" in bundle("upgrade", source, "--dry-run").out and texts() == before

    for _ in range(2):
        assert bundle("upgrade", "team", "--no-agent").code == 2
        assert texts() == {
            "same": "v1",
            "fresh": "v2",
            "new": "v2",
            "edited": "my edit",
            "both": "my edit",
            "dropped_edited": "my edit",
            "theirs": "mine all along",
        }
    assert trashed() == {"dropped.md": "v1"}

    refused = bundle("uninstall", "team")
    assert refused.code == 1 and "you have edited" in refused.err
    assert bundle("uninstall", "team", "--force").code == 0
    assert texts() == {"dropped_edited": "my edit", "theirs": "mine all along"}
    assert trashed()["both.md"] == "my edit" and "both" not in (memories / "index.md").read_text()


def test_force_and_reinstalling_move_edits_to_the_trash(tmp_path, memories):
    write_files(memories, {"a.md": "mine"})
    source = write_bundle(tmp_path / "tool", {"plugin.py": PLUGIN, "a.md": "theirs"})
    assert "is not installed" in bundle("upgrade", source).err
    install(source, "--force")
    (catalog.bundles_dir() / "tool/plugin.py").write_text("# my fix")
    assert states()["tool"] == "broken" and "+# my fix" in bundle("diff", "tool").out

    install(source)

    assert states()["tool"] == "on" and (memories / "a.md").read_text() == "theirs"
    old, recent = sorted((catalog.bundles_dir() / ".trash").iterdir())
    assert (old / "a.md").read_text() == "mine"
    assert (recent / "tool/plugin.py").read_text() == "# my fix"

    os.utime(old, (0, 0))
    assert "Would delete" in bundle("trash", "--empty", "--dry-run").out and old.exists()
    bundle("trash", "--empty", "--older-than", "30")
    assert not old.exists() and recent.exists()
    bundle("trash", "--empty")
    assert bundle("trash").out == "The trash is empty.\n"


def test_a_session_merges_a_conflict(chi, tmp_path, memories):
    source = write_bundle(tmp_path / "team", {"style.md": "first text"})
    install(source)
    write_files(memories, {"style.md": "my text"})
    write_files(source, {"style.md": "new text"})
    script(chi.server, call("memory_write", name="style", scope="system", content="both texts"))

    assert bundle("upgrade", source, "--agent").code == 0

    assert all(f"{word} text" in chi.server.requests[0].last for word in ("first", "my", "new"))
    assert trashed() == {"style.md": "my text"}
    assert "Kept: style.md" in bundle("upgrade", source, "--no-agent").out
    assert (memories / "style.md").read_text() == "both texts"


def test_a_project_bundle_stays_in_its_project(chi, tmp_path, workspace):
    code = "def register(chi): chi.command('local')(lambda: 'here')"
    source = write_bundle(tmp_path / "local", {"plugin.py": code, "notes.md": "n"})
    install(source, "--scope", "project")

    assert (Scope.project(workspace).folder / "notes.md").exists()
    assert chi.say(chi.new(), "/local") == "here"
    assert "/local" not in chi.say(chi.new(dir=source), "/help")
    assert "another scope" in bundle("install", source, "--scope", "system").err
    assert "project scope" in bundle("uninstall", "local", "--scope", "system").err


@pytest.mark.parametrize("out", ["mine.zip", "mine.tar.gz", "folder"])
def test_build_packs_own_memories_with_overlays(tmp_path, memories, workspace, out):
    install(write_bundle(tmp_path / "other", {"owned.md": "not mine"}))
    own = {"a.md": "A", "a.qwen3-8b.md": "for qwen", "b.md": "B"}
    write_files(memories, {**own, "index.md": "- **a** · system · 2026-01-01 · 1 — about a\n"})
    assert "belongs to the bundle other" in bundle("build", "owned").err

    assert (
        bundle("build", "--name", "mine", *([] if out == "mine.zip" else ["--out", out])).code == 0
    )

    for name in (*own, "index.md"):
        (memories / name).unlink()
    install(workspace / out)
    record = json.loads((catalog.bundles_dir() / "mine/manifest.json").read_text())
    assert {name: (memories / name).read_text() for name in record["files"]} == own
    assert "from mine — about a" in (memories / "index.md").read_text()


def test_new_overwrites_nothing_and_its_folder_can_be_packed(workspace):
    assert bundle("new", "fresh").code == 0
    assert "exists already" in bundle("new", "fresh").err
    assert [bundle("new", name).code for name in ("../up", "Caps", "9lives", "mcp")] == [2] * 4

    assert bundle("build", "fresh").code == 0
    install(workspace / "fresh.zip")
    assert states()["fresh"] == "on"


def test_a_version_stays_as_it_was_written(tmp_path):
    source = write_files(tmp_path / "notes", {"manifest.yml": "name: notes\nversion: 1.10\n"})
    assert install(source).out.startswith("Installed notes 1.10\n")
    assert bundle("status", "notes").out.startswith("notes 1.10 (")


def test_a_syntax_error_is_named_at_the_install_and_in_the_status(tmp_path):
    source = write_bundle(tmp_path / "typo", {"plugin.py": "def register(chi:\n"})
    assert "plugin.py won't load: SyntaxError" in install(source).err
    assert states()["typo"] == "broken" and "line 1" in bundle("status", "typo").out


def test_a_checksum_that_yaml_reads_as_the_number_zero_is_still_verified(tmp_path):
    manifest = MANIFEST.replace("plugin.py", f"plugin.py, sha256: {'0' * 64}")
    source = write_files(tmp_path / "zeros", {"manifest.yml": manifest, "plugin.py": PLUGIN})
    assert "plugin.py fails its checksum" in bundle("install", source).err


def test_a_manifest_may_name_each_event_that_a_plugin_gets():
    assert tuple(EVENTS) == HOOK_EVENTS
