"""Taking back a turn and its file changes."""
