"""A few sentences on where a session stands."""
