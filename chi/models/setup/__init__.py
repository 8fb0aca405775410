"""Finding, choosing and trying a model."""
