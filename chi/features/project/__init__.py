"""What a project's set-up does in a session: hooks, formatters, instructions and worktrees."""
