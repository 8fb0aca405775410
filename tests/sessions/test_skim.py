import json
from contextlib import closing

import pytest

from chi.client.view.stored import page_of
from chi.core.errors import SessionError
from chi.core.messages import Message, ToolCall
from chi.sessions import store
from chi.sessions.owned import OwnedSession
from chi.sessions.record import Record
from chi.sessions.skim import skim

LOOKALIKE = '\n    {\n  ],\n  "created_at": ü' * 20


@pytest.fixture
def sidecar():
    messages = []
    for number in range(100):
        calls = (ToolCall("c", "read", {"path": [{"a": number}]}),)
        messages += [Message("user", LOOKALIKE), Message("model", str(number), tool_calls=calls)]
    return store.create(Record("long", "m", "/", messages=messages, unknown={"later": [{"a": 1}]}))


@pytest.mark.parametrize(
    ("indent", "newline", "lazy"),
    [(2, "\n", True), (4, "\n", False), (None, "\n", False), (2, "\r\n", False)],
)
def test_it_reads_as_the_whole_file_does(sidecar, indent, newline, lazy):
    path = sidecar.record_path
    path.write_text(json.dumps(json.loads(path.read_text()), indent=indent), newline=newline)
    skimmed, whole = skim(sidecar), store.load(sidecar)
    assert isinstance(skimmed.messages, list) != lazy
    assert skimmed.to_json() == whole.to_json()
    for before in (None, 7, 150):
        assert page_of(skimmed, before, 10) == page_of(whole, before, 10)


def test_the_journal_counts(sidecar):
    with closing(OwnedSession(sidecar)) as session:
        session.append(Message("user", "More"))
        assert not isinstance(skim(sidecar).messages, list)
        assert page_of(skim(sidecar)) == page_of(session.record)
        assert skim(sidecar).to_json() == session.record.to_json()
        session.truncate(4)
        assert skim(sidecar).to_json() == session.record.to_json()


def test_damage_is_named_when_it_is_reached(sidecar):
    path = sidecar.record_path
    path.write_text(path.read_text().replace('"content": "3"', '"content": '))
    assert page_of(skim(sidecar), limit=4).items
    with pytest.raises(SessionError, match="is corrupt"):
        list(skim(sidecar).messages)
