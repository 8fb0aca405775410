"""Starting, messaging and following sessions."""
