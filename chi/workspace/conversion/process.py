"""The converter's process. It reads a path from each line, and writes a JSON object for each."""

from __future__ import annotations

import json
import os
import resource
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from chi.core.errors import ChiError, describe, missing_extra
from chi.core.text import one_line, well_formed
from chi.workspace.conversion.formats import Gap, pieces_of


def _converted(path: Path, memory: int) -> dict[str, Any]:
    try:
        pieces = list(filter(None, pieces_of(path)))
        text = "\n\n".join(piece.strip("\n") for piece in pieces if isinstance(piece, str))
        return {
            "text": well_formed(text).replace("\0", ""),
            "gaps": [p.what for p in pieces if isinstance(p, Gap)],
        }
    except ImportError:
        error = missing_extra("documents", f"reading {path.suffix.lower()} files")
        return {"error": str(error), "passing": True}
    except MemoryError:
        return {"error": f"converting it takes more than {memory >> 20:,} MiB"}
    except ChiError as error:
        return {"error": str(error)}
    except Exception as error:
        # Each library has its own ways to fail on a damaged file.
        problem = f"could not be converted: {one_line(describe(error), 120)}"
        return {"error": problem, "passing": isinstance(error, OSError)}


def main() -> None:
    seconds, memory = float(sys.argv[1]), int(sys.argv[2])
    with suppress(ValueError, OSError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Keep stdout for results, so that what a library prints isn't taken for one.
    with open(os.dup(1), "w") as results:
        os.dup2(2, 1)
        for line in sys.stdin:
            # The timer's signal ends the process even inside native code, and even if it is
            # orphaned.
            signal.setitimer(signal.ITIMER_PROF, seconds)
            print(json.dumps(_converted(Path(json.loads(line)), memory)), file=results, flush=True)


if __name__ == "__main__":
    main()
