"""How much real work an agent gets out of a model. `__main__` says how to run it."""
