"""A conversation as a document for others to read."""
