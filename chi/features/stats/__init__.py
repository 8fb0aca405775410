"""Tokens, speed and cost."""
