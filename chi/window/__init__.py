"""The model's view of a session's history."""
