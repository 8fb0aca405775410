"""What a person or another program sees. Each reaches a session only through the client."""
