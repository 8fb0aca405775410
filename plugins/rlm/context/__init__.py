"""Turning folders, files, repositories and text into a searchable context."""
