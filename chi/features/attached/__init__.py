"""Outside text that chi keeps current for a session or a project."""
