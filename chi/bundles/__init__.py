"""Bundles on disk: their manifests, which are installed, and installing, building and removing."""
