"""What the work tree held before and after a turn, and the way between the two."""
