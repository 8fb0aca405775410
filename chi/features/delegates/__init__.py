"""Child sessions that a model hands tasks to."""
