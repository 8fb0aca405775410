"""Memory files as a person would make them, and the prompt that they give."""

from chi.config.hosts import resolve_model
from chi.config.load import Config
from chi.engine.prompt_text import PromptInputs, build_prompt


def put(scope, name, content):
    path = scope.path_of(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def prompt_for(cwd, model="mock", settings=None, **inputs):
    config = Config(settings)
    return build_prompt(PromptInputs(config, resolve_model(config, model), cwd, **inputs))


def system_text(request):
    first = request.messages[0]
    assert first["role"] == "system"
    return first["content"]
