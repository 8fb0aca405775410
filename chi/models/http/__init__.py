"""Getting bytes to a server and back."""
