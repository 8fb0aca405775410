"""Session commands, by subject."""
