"""A project's own settings, and the user's trust in them."""
