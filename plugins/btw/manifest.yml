name: btw
version: 1.0.0
description: Side questions that stay out of the conversation
trust_level: reviewed
plugin: {file: plugin.py}
