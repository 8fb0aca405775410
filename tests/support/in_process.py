"""The command line without a process of its own, which would cost more than most checks."""

import contextlib
import io

from chi.cli.main import run
from tests.support.harness import Result


def run_here(chi, *arguments):
    out, err = io.StringIO(), io.StringIO()
    with (
        contextlib.chdir(chi.workspace),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        code = run(list(map(str, arguments)))
    return Result(code, out.getvalue(), err.getvalue())
