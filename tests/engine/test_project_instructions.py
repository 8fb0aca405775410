from chi.engine.project_instructions import instruction_files


def test_each_folder_from_the_top_down_gives_its_first_file(chi, workspace):
    deep = workspace / "packages/api/src"
    deep.mkdir(parents=True)
    (workspace / ".git").mkdir()
    for name in ("../AGENTS.md", "AGENTS.md", "CLAUDE.md", "packages/api/CLAUDE.md"):
        (workspace / name).write_text(f"text of {name}.")
    (workspace / "packages/AGENT.md").symlink_to("../AGENTS.md")
    (chi.config_dir / "AGENTS.md").write_text("text of mine.")

    names = [each.name for each in instruction_files(deep)]
    assert names == ["~/.config/samagotchi/AGENTS.md", "AGENTS.md", "packages/api/CLAUDE.md"]
    prompt = chi.run("prompt", cwd=deep).out
    texts = [line for line in prompt.splitlines() if line.startswith("text of")]
    assert texts == ["text of mine.", "text of AGENTS.md.", "text of packages/api/CLAUDE.md."]
