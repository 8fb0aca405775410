name: coordinator
version: 1.0.0
description: Splits a goal among child sessions, each in a git worktree
trust_level: reviewed
plugin: {file: plugin.py}
needs: [git]
files:
  skill_coordinator.md:
    description: Split a goal into tasks for child sessions in git worktrees, verify and merge them
