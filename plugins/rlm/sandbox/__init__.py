"""The host's side of the confined Python processes."""
