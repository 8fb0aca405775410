"""The `lean` scaffold: the host leads, and asks the model one narrow question at a time."""
