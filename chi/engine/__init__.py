"""The turn loop, the system prompt and metrics."""
