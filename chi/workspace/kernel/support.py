"""Checking which means of confinement this machine supports."""

from __future__ import annotations

from pathlib import Path


def has_landlock() -> bool:
    """Whether Landlock and seccomp both work here."""
    from . import landlock, seccomp

    return landlock.available() and seccomp.available()


def kernel_package() -> Path:
    """The folder of the package `kernel`, for a confined Python that can't import chi."""
    return Path(__file__).resolve().parent
