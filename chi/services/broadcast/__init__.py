"""`chi broadcast`: a note for the sessions that it concerns."""
