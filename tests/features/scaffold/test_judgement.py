import pytest

from chi.config.scaffold import TECHNIQUES
from chi.core.errors import ToolError
from chi.features.scaffold.doubts import doubt_about_edit
from chi.features.scaffold.folder import Folder
from chi.features.scaffold.repair import PathRepair
from chi.features.scaffold.showing import Showing

TEXT = 'port = 80\nname,city,phone\ntitle = "A long old title"\nsmall smal\nx = 1\ny = 1\n'


@pytest.mark.parametrize(
    ("old", "new", "doubt"),
    [
        ("port = 80", "port = 90", None),
        ("80", "90", None),
        ("smal", "small", None),
        ('title = "A long old title"', 'title = "New"', None),
        ("port = 90", "port = 90", "the same"),
        ("port: 80", "port: 90", "not in the file"),
        ("1", "2", "more than once"),
        ("port", "90", "value alone"),
        ("port = 80", "90", "value alone"),
        ("x = 1", "y = 1", "another line"),
        ("small smal\nx = 1", "port = 80\ny = 1", "another line"),
        ("x = 1\ny = 1", "y = 1\nx = 1", None),
        ("name,city,phone", "phone", "would drop"),
        ("port = 80\nname,city,phone", "port = 90", "would drop"),
    ],
)
def test_doubts(old, new, doubt):
    found = doubt_about_edit("a.ini", TEXT, old, new, "Make it 90")
    assert found is None if doubt is None else doubt in found


def test_a_test_is_changed_only_as_the_user_says():
    assert doubt_about_edit("test_a.py", "assert f() == 1", "1", "2", "It fails")
    assert not doubt_about_edit("test_a.py", "assert f() == 1", "1", "2", "Expect 2")
    assert doubt_about_edit("test_a.py", "import f", "import f", "import g", "f fails, unlike g")


@pytest.fixture
def folder(workspace):
    for name in ("src/Limits.py", "a/util.js", "b/util.js", "run.sh"):
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_text("MAX_RETRIES = 7\n" * ("Limits" in name))
    return lambda message: Folder(workspace, message, [], {})


@pytest.mark.parametrize(
    ("message", "given", "meant"),
    [
        ("", "limits.py", "src/Limits.py"),
        ("", "/home/user/project/a/util.js", "a/util.js"),
        ("Open run.sh", "/path/to/file", "run.sh"),
        ("What is MAX_RETRIES?", "/etc/passwd", "src/Limits.py"),
        ("Open /etc/passwd", "/etc/passwd", "/etc/passwd"),
        ("", "util.js", None),
        ("Open lib/run.sh", "lib/run.sh", None),
        ("Is MAX_RETRIES in gone.py?", "gone.py", None),
    ],
)
def test_a_path_is_repaired_only_where_its_meaning_is_clear(folder, message, given, meant):
    repair = PathRepair(folder(message), TECHNIQUES)
    if meant:
        assert repair.likeliest(given) == meant
        assert bool(repair.remarks) == (given != meant)
    else:
        with pytest.raises(ToolError, match="The files here: run"):
            repair.likeliest(given)


def test_what_is_deleted_is_never_guessed(folder):
    with pytest.raises(ToolError):
        PathRepair(folder("Tidy up beside run.sh"), TECHNIQUES).exact("junk.txt")


@pytest.mark.parametrize(
    ("command", "repaired"),
    [
        ("run.sh -v", "sh run.sh -v"),
        ("python limits.py", "python src/Limits.py"),
        ("cp run.sh limits.py", "cp run.sh limits.py"),
    ],
)
def test_only_a_commands_script_is_repaired(folder, command, repaired):
    assert PathRepair(folder(""), TECHNIQUES).command(command) == repaired


def test_of_a_large_file_only_lines_that_stand_out_are_shown(folder, workspace):
    lines = [f"INFO job {n} done" for n in range(500)]
    (workspace / "jobs.log").write_text("\n".join([*lines, "ERROR job (9) stopped"]))

    def shown(message):
        return Showing(folder(message), TECHNIQUES).to_read("jobs.log")

    assert shown("Which job had an error?").arguments["pattern"] == r"^ERROR\ job\ \(9\)\ stopped$"
    assert shown("Which jobs are done?").tool == "read"
