"""Keeping the model's commands within bounds."""
