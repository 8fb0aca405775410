"""Checked work: the user's check, repairs and attempts, and the record of what a turn did."""
