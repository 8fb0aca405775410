"""What runs with no session of its own: batches, broadcasts, the desktop, export and upgrading."""
