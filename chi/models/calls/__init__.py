"""Asking a model, with retries and each host's limits."""
