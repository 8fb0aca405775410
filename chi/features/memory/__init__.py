"""Memory's tools and commands."""
