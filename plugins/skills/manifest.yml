name: skills
version: 1.0.0
description: Saves, lists and versions skills
trust_level: reviewed
plugin: {file: plugin.py}
