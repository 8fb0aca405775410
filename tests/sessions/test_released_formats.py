"""Files as a release wrote them. Never edit these: a later format adds a folder of its own."""

from tests.support.harness import CASES
from tests.support.records import check_schema, transcript


def restore(chi, release):
    for path in filter(lambda path: path.is_file(), (CASES / release).rglob("*")):
        target = chi.sessions_dir / path.relative_to(CASES / release)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(path.read_bytes().replace(b"/WORKSPACE", bytes(chi.workspace)))
    [record] = chi.sessions_dir.glob("*.json")
    return record.stem


def test_a_format_1_session_whose_worker_was_killed_opens_whole(chi):
    session_id = restore(chi, "format-1")

    assert chi.say(session_id, "again", key="plan") == "Written."
    assert chi.say(session_id, "/retry", queue=True) == "ok"

    record = chi.saved(session_id)
    check_schema(record)
    said = transcript(record)
    assert [text for kind, text in said if kind == "user"] == [
        "Write the plan.",
        "This one is cut short.",
        "This one waits.",
        "This one comes back.",
    ]
    assert ("tool_response", "[execute]\nstdout:\none\nexit: 0") in said
    assert any("Rain is forecast." in text for kind, text in said if kind == "note")
    assert (record["chi"]["thinking"], record["llm_context"]) == ("low", {"strategy": ["stale"]})
    assert "write=1" in chi.say(session_id, "/stats")
