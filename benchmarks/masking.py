"""What masking does to ordinary code: `python -m benchmarks.masking [--show] FOLDER...`.

Each folder is taken as a session's project, and each of its text files as a tool's result. It
counts the lines that change, apart for files that are secret by their name, such as a test's key.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from chi.config.load import Config
from chi.core.encoding import SAMPLE_BYTES, text_encoding
from chi.secrets.masking import Masker
from chi.secrets.names import is_secret_file


def measure(project, show):
    config = Config()
    mask = Masker(lambda: config, project)
    mask.look_around(deep=True)
    lines = in_code = in_secret_files = size = seconds = 0
    for path in sorted(filter(Path.is_file, project.rglob("*"))):
        data = path.read_bytes()
        if text_encoding(data[:SAMPLE_BYTES]) is None:
            continue
        text = data.decode(errors="replace")
        started = time.process_time()
        masked = mask(text)
        seconds += time.process_time() - started
        pairs = list(zip(text.split("\n"), masked.split("\n"), strict=True))
        changed = [(before, after) for before, after in pairs if before != after]
        lines, size = lines + len(pairs), size + len(data)
        if is_secret_file(path.relative_to(project)):
            in_secret_files += len(changed)
        else:
            in_code += len(changed)
            for before, after in changed if show else ():
                at = max(after.find("[secret:") - 40, 0)
                print(f"  {path.relative_to(project)}: {before[at : at + 100].strip()}")
    speed = f"{seconds / size * 1e7:.2f}"
    print(f"{project.name:<24}{lines:>10,}{in_code:>10,}{in_secret_files:>18,}{speed:>16}")


def main(arguments):
    print(f"{'':<24}{'lines':>10}{'masked':>10}{'in secret files':>18}{'ms per 10 kB':>16}")
    with tempfile.TemporaryDirectory() as state:
        os.environ["XDG_STATE_HOME"] = state
        for name in arguments:
            if name != "--show":
                measure(Path(name).resolve(), "--show" in arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
