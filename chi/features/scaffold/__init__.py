"""The lean scaffold: plain tools for a small model, and a host that does what it can't."""
