"""Reads what the page shows from disk. Nothing here starts a worker or changes a session."""
