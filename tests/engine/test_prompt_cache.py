import pytest

from chi.core.events import GenerationFinished
from tests.support import real_model

# It names the tools without their schemas, which would triple what the server has to read.
BRIEF_TEMPLATE = """{% for m in messages %}<|im_start|>{{ m.role }}
{{ m.content }}{% if loop.first %}{% for t in tools %} {{ t.function.name }}{% endfor %}{% endif %}
{%- for c in m.tool_calls %}<tool_call>{"name": "{{ c.function.name }}", "arguments":
{{- c.function.arguments | tojson }}}</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


@pytest.mark.real_model
def test_a_real_server_reuses_the_prompt(chi, tmp_path, monkeypatch):
    def tokens(session, text):
        """How many the request had, and how many of them the server found in its cache."""
        with chi.client.events(session) as events:
            chi.ask(session, text)
            usage = next(each for each in events if isinstance(each, GenerationFinished)).usage
        return usage["prompt_tokens"], usage["cached_tokens"]

    (template := tmp_path / "brief.jinja").write_text(BRIEF_TEMPLATE)
    monkeypatch.setattr(real_model, "_TEMPLATE", template)
    with real_model.real_server() as url:
        chi.configure(
            default={"model": f"real:{real_model.MODEL}"},
            hosts={"real": {"url": url, "api": "openai"}},
            models={real_model.MODEL: {"sampling": {"temperature": 0}, "max_tokens": 1}},
            retry={"empty_answer": 0},
        )
        session = chi.new()
        size, cold = tokens(session, "Hello")
        _, next_turn = tokens(session, "Hello again")
        chi.kill(session)
        _, next_worker = tokens(session, "And again")
        _, next_session = tokens(chi.new(), "Hello")

    assert "Project memories:" in chi.saved(session)["messages"][0]["content"]
    assert cold < 10
    # A template may write the last few tokens of a prompt differently once it has its reply.
    assert size - 10 < next_turn < next_worker
    assert size * 0.7 < next_session < size
