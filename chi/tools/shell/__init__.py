"""Running commands, in the foreground and as tasks."""
