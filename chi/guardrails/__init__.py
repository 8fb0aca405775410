"""Verdicts on tool calls."""
