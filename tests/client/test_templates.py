import pytest

from chi.client.templates import expand, own_templates, templates


def save(folder, name, text):
    (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


@pytest.mark.parametrize(
    ("body", "arguments", "message"),
    [
        ("Fix $ARGUMENTS now", "a  b", "Fix a  b now"),
        ("$2 then $1$3", "'a b' \"c d\"", "c d then a b$3"),
        ("$0 to $1", "a b", "a to b"),
        ("$ARGUMENTS[1], $ARGUMENTS[0], $ARGUMENTS[2]", "a b", "b, a, $ARGUMENTS[2]"),
        (r"$1.00, $1,000 and \$1 for $1.", "x", "$1.00, $1,000 and $1 for x."),
        ("awk -F',' '{print $0, $2}' $1", "f g", "awk -F',' '{print $0, $2}' f"),
        ("It costs $5", "why?", "It costs $5\n\nwhy?"),
        ("$1 $2", r"don't C:\x", r"don't C:\x"),
        ("$1 costs $10", "$2 x", "$2 costs $10"),
        ("Review", "the parser", "Review\n\nthe parser"),
        ("\ufeff---\r\ndescription: d\r\n---\r\nOne\r\nTwo $1\r\n", "x", "One\nTwo x"),
    ],
)
def test_arguments_fill_their_places(workspace, body, arguments, message):
    save(workspace, ".claude/commands/Do.MD", body)

    assert expand(f"/do {arguments}", templates(workspace)) == message


def test_the_nearest_folder_wins_and_the_terminals_commands_are_not_taken(chi):
    save(chi.config_dir, "commands/a.md", "mine")
    save(chi.config_dir, "commands/git/sync.md", "# Sync it\nnow")
    save(chi.workspace, ".agents/commands/a.md", "---\ndescription: The project's\n---\ntext")
    save(chi.workspace, ".claude/commands/exit.md", "no")

    found = {name: one.description() for name, one in own_templates(chi.workspace, ()).items()}

    assert found == {"/a": "The project's", "/git:sync": "Sync it"}


def test_skills_and_the_home_folders_commands_are_slash_commands(chi):
    save(chi.home, ".claude/commands/mine.md", "From home")
    save(chi.workspace, ".claude/skills/changelog/SKILL.md", "---\ndescription: d\n---\nLog $0")
    save(chi.workspace, ".claude/skills/quiet/SKILL.md", "---\nuser-invocable: false\n---\nx")
    known = templates(chi.workspace)

    assert list(known) == ["/mine", "/changelog"]
    assert expand("/changelog 1.2", known).endswith("skills/changelog\n\nLog 1.2")
    assert "- **changelog** · skill — d\n" in chi.here("prompt").out


def test_a_template_is_only_text_in_the_repl_and_in_scripts(chi):
    save(chi.workspace, "secret", "hunter2")
    save(chi.workspace, "a.py", "pass")
    save(chi.workspace, ".claude/commands/go.md", "!touch made; `touch made` @secret $1")
    save(chi.workspace, ".claude/commands/help.md", "replaced")
    filled = "!touch made; `touch made` @secret "
    attached = '@a.py\n\n<file path="a.py">\npass\n</file>'

    repl = chi.run(stdin="/go @a.py\n/help\n")
    chi.run("-p", "/go @a.py", stdin="diff\n")
    chi.say(chi.new(), "/go x")
    list(chi.client.map("/go y", ["z"], dir=chi.workspace))

    endings = [filled + attached, f"> diff\n\n{filled}{attached}", filled + "x"]
    endings.append(filled + "y\n\n<item>\nz\n</item>")
    for request, ending in zip(chi.server.requests, endings, strict=True):
        assert request.last.endswith(ending)
    assert "templates:\n  /go" in repl.out and "replaced" not in repl.out
    assert not (chi.workspace / "made").exists()
