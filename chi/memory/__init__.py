"""Memory scopes, their indexes and model notes."""
