# Copy what you need to ~/.config/samagotchi/config.yml. Every key is optional.
# docs/settings.md lists them all, and `chi self --check` finds mistakes.

default:
  model: "box:qwen3-8b"

hosts:
  box: {url: "http://localhost:8080/v1", api: openai}
  # The file names the key's variable, never the key.
  cloud: {url: "https://llm.example.com/v1", api: openai, api_key_env: CLOUD_KEY}

model_aliases:
  big: "cloud:acme/coder-large"

models:
  qwen3-8b:
    thinking: off
    sampling: {temperature: 0.6}
    llm_context_strategy: [stale]

turn:
  max_iterations: 200

guardrails:
  rules:
    - {id: no-docker, tool: shell, command: '\bdocker\b', verdict: ask, reason: starts containers}
