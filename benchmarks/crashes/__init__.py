"""kill -9 workers all through their work, and check what is left and what was reported."""
