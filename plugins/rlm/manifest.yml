name: rlm
version: 1.0.0
description: Answers questions over inputs far larger than the context window
trust_level: reviewed
plugin: {file: plugin.py}
on_demand:
  commands:
    rlm: Turn the repl and rlm tools on or off
    rlm-stop: Stop the running RLM work
    rlm-config: Show or change RLM's limits
    rlm-llm: Pin the model for RLM's leaves
    rlm-rlm: Pin the model for RLM's children
subcommands:
  rlm: {run: "cli:command", help: Answer a question over inputs too large to read.}
