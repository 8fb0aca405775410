"""Times in the shapes that session files use."""

from __future__ import annotations

import time
from datetime import UTC, datetime


def now() -> str:
    """Return the local time, such as `2026-10-08T14:02:11.480+02:00`."""
    return datetime.now().astimezone().isoformat(timespec="milliseconds")


def now_utc() -> str:
    """Return the time in UTC, such as `2026-10-08T12:02:11.480Z`."""
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def epoch(stamp: object) -> float:
    """Seconds since 1970 for a stored time; 0 for one that can't be read."""
    try:
        return datetime.fromisoformat(str(stamp)).timestamp()
    except (ValueError, OverflowError, OSError):
        return 0.0


def queue_stamp() -> str:
    """Return a file name that sorts in order of creation: the local time in nanoseconds."""
    seconds, nanoseconds = divmod(time.time_ns(), 10**9)
    return time.strftime("%Y%m%d%H%M%S", time.localtime(seconds)) + f"{nanoseconds:09d}"


def age(stamp: object) -> str:
    """Say how long ago a stored time was: `now`, `5m`, `3h` or `12d`."""
    seconds, units = time.time() - epoch(stamp), (("d", 86400), ("h", 3600), ("m", 60))
    return next((f"{seconds // size:.0f}{unit}" for unit, size in units if seconds >= size), "now")
