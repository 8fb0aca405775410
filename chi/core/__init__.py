"""Messages, events, errors, paths and atomic files."""
