"""What every front end shares: one transcript, and one controller."""
