from chi.workspace.disk import as_on_disk


def test_one_path_that_looks_the_same_is_the_one_meant(workspace):
    (workspace / "cafe\u0301").mkdir()
    for name in ("cafe\u0301/Plan 9\u202fAM.txt", "two\u00a0ways", "two\u202fways"):
        (workspace / name).touch()
    assert as_on_disk(workspace, "café/Plan 9 AM.txt") == "cafe\u0301/Plan 9\u202fAM.txt"
    assert as_on_disk(workspace, "two ways") == "two ways"
    assert as_on_disk(workspace, "café/new file") == "café/new file"


def test_rules_judge_the_file_that_is_read(agent, workspace):
    for name in ("cafe\u0301.txt", "my\u00a0keys"):
        (workspace / name).write_text("text")
    rule = {"id": "keys", "path": "my\u00a0keys", "verdict": "deny", "reason": "secret"}
    agent.chi.configure(guardrails={"rules": [rule]})
    assert agent.use("read", path="café.txt") == "1\ttext"
    assert "denied" in agent.use("read", path="my keys")
