import pytest

from chi.core import events


def test_an_event_survives_json_and_a_newer_worker():
    notice = events.Notice("hi", source="btw")

    fields = {"text": "hi", "level": "info", "source": "btw", "kind": None}
    assert notice.to_json() == {"type": "notice", **fields}
    assert events.from_json(notice.to_json() | {"added_later": 1}) == notice
    assert events.from_json({"type": "added_later"}) is None
    assert events.TextDelta("a") != events.ThinkingDelta("a")
    assert repr(events.TextDelta("a")) == "TextDelta(text='a')"


def test_an_event_is_checked_and_frozen():
    with pytest.raises(TypeError, match="needs 'text'"):
        events.Notice()
    with pytest.raises(TypeError, match="has no colour"):
        events.Notice("hi", colour="red")
    with pytest.raises(AttributeError):
        events.Notice("hi").text = "bye"
