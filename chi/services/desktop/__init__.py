"""A launcher that opens a small panel holding the selection, and what that panel sends."""
