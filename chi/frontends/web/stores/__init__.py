"""What the page shows of what is on disk. Nothing here wakes a worker or changes a session."""
