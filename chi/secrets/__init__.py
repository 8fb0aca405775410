"""The one policy on what is secret, and the masks that stand in for it."""
