import json

import pytest

from chi import SessionError
from chi.sessions.record import Record
from tests.support.records import SAMPLES, check_schema, plant
from tests.support.strict import check_strict

KEYS = [*json.loads(SAMPLES[1].read_text())]
CHANGED_BY_A_TURN = {
    *("metadata_version", "messages", "updated_at", "last_prompt", "last_turn", "pending_question")
}


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem[:8])
def test_each_lists_resumes_and_saves_with_nothing_lost(chi, sample):
    before = plant(chi, sample, from_the_future={"a": [1, None]})
    check_schema(before)
    assert [one.id for one in chi.client.list(all_projects=True)] == [before["id"]]

    assert chi.say(before["id"], "Go on.") == "ok"

    check_strict(chi.server.requests[0].messages)
    after = chi.saved(before["id"])
    check_schema(after)
    assert list(after) == [*KEYS, "from_the_future", "chi"] and len(KEYS) == 23
    assert after["messages"][1:-2] == before["messages"][1:]
    for key in before.keys() - CHANGED_BY_A_TURN:
        assert after[key] == before[key]
    text = (chi.sessions_dir / f"{before['id']}.json").read_text()
    assert text == json.dumps(after, indent=2, ensure_ascii=False) + "\n"


def test_unknown_and_odd_values_survive_at_any_depth():
    data = json.loads(SAMPLES[1].read_text())
    call = {"id": "c", "name": "read", "arguments": "", "signature": {"x": 1}}
    data["messages"] += [
        {"role": "model", "content": None, "tool_calls": [call], "thinking": "", "mood": [1]},
        {"role": "oracle", "content": [{"text": "parts"}], "tool_ids": [None, "t9"], "images": []},
        {"role": "user", "content": "", "images": [{"file": "f", "width": 1, "tint": "red"}]},
    ]

    assert Record.from_json(data).to_json() == data


def test_a_missing_folder_or_host_says_how_to_go_on(chi):
    session_id = plant(chi, working_directory="/no/such/folder", model_name="gw:acme/big")["id"]
    go_on = ("--resume", session_id, "-p", "hi", "--non-interactive")

    with pytest.raises(SessionError, match=r"is gone.*chi --resume 2b48d6f1 --dir"):
        chi.say(session_id, "hi")
    no_host = chi.run(*go_on, "--dir", chi.workspace)
    assert no_host.code == 1 and "chi --resume 2b48d6f1 --model" in no_host.err

    assert chi.run(*go_on, "--model", "test:mock").out == "ok\n"
    assert chi.saved(session_id)["working_directory"] == str(chi.workspace)


def test_an_unstarted_first_prompt_runs_and_claimed_input_does_not(chi):
    session_id = plant(chi, status="running", messages=[], last_prompt="unstarted")["id"]
    for name, content in {
        "input/1.json.processing": '{"prompt": "claimed"}',
        "input/2.json": '{"prompt": "queued"}',
        "notes/2-abcdef.json.processing": '{"text": "claimed note", "source": "cli"}',
    }.items():
        path = chi.sessions_dir / session_id / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)

    chi.say(session_id, "later", queue=True)

    first, *rest = (request.last for request in chi.server.requests)
    assert "claimed note" in first and first.endswith("unstarted")
    assert rest == ["queued", "later"]


def test_a_file_from_a_newer_chi_is_listed_and_left_alone(chi):
    record = plant(chi)
    path = chi.sessions_dir / f"{record['id']}.json"
    path.write_text(text := json.dumps(record | {"chi": {"format": 2}}))

    with pytest.raises(SessionError, match="a newer chi wrote"):
        chi.say(record["id"], "hi")

    assert path.read_text() == text and len(chi.client.list(all_projects=True)) == 1
