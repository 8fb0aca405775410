name: known-names
version: 1.0.0
description: Catches misspelt home, user and repository names in commands and paths
trust_level: reviewed
plugin: {file: plugin.py}
files:
  known_names.md: {description: What to do when a call is refused for a misspelt name}
