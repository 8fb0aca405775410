"""Guided mode: the host searches and counts, and the model only reads."""
