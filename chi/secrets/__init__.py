"""Decides what is secret, and replaces it with masks."""
