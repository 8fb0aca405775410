"""The context window: what the model is sent of a session's history."""
