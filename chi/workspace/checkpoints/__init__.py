"""What each tool call did to files, and taking it back. docs/architecture.md has the outline."""
