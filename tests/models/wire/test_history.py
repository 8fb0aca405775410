from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from chi.config.hosts import resolve_model
from chi.config.load import Config
from chi.models.types import ChatMessage, Image, Request
from chi.models.wire.chat_request import encode
from chi.models.wire.encoding import EncodingOptions
from chi.models.wire.history import EncodedHistory

MESSAGES = st.builds(
    ChatMessage,
    role=st.sampled_from(["user", "assistant", "tool"]),
    text=st.text("ab", max_size=3),
    images=st.sampled_from([(), (Image("image/png", b"x"),)]),
    call_id=st.sampled_from([None, "c1", "c2"]),
)


@given(
    st.lists(st.tuples(st.integers(1, 30), st.lists(MESSAGES, max_size=4)), max_size=10),
    st.sampled_from(["openai:gpt", "openrouter:anthropic/claude"]),
)
def test_a_request_built_on_the_last_one_equals_one_built_afresh(steps, model):
    options, messages = EncodingOptions(resolve_model(Config(), model)), []
    for keep, added in steps:
        messages = messages[:keep] + [replace(one) for one in added]
        copies = [replace(one) for one in messages]

        assert encode(Request("s", messages), options) == encode(Request("s", copies), options)
        history = EncodedHistory.of(messages)
        assert history.chars == sum(len(one.text) for one in messages)
        assert history.call_ids == {one.call_id for one in messages}
