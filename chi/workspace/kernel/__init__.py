"""Linux's means of confinement. It uses only the standard library, so RLM's guest can load it."""
