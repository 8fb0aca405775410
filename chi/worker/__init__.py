"""The process that owns a session."""
