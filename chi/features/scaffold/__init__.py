"""Fitting chi to the model: finding out what it can do, and leading one that is weak."""
