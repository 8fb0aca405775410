name: loop-guard
version: 1.0.0
description: Stops a model that repeats a call or a thought
trust_level: reviewed
plugin: {file: plugin.py}
