name: rlm
version: 1.0.0
description: Answers questions over inputs far larger than the context window
trust_level: reviewed
plugin: {file: plugin.py}
on_demand:
  commands:
    rlm: {description: turn the repl and rlm tools on or off, usage: "[on|off]"}
    rlm-stop: stop the running RLM work
    rlm-config: {description: show or change RLM's limits, usage: "[NAME [VALUE]]"}
    rlm-llm: {description: pin the model for RLM's leaves, usage: "[MODEL [THINKING]]"}
    rlm-rlm: {description: pin the model for RLM's children, usage: "[MODEL [THINKING]]"}
subcommands:
  rlm: {run: "cli:command", help: Answer a question over inputs too large to read.}
