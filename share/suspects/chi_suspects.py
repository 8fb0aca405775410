"""A pytest plugin that prints the lines which failing tests run and passing ones seldom do.

It runs in the user's Python, whatever its version, so it imports nothing of chi's. The score is
Ochiai's: failed runs of the line, over the root of all failed tests times all runs of the line.
"""

import collections
import math
import os
import sys

import pytest

MAX_LINES = 50
ROOT = os.getcwd() + os.sep
failed_runs = collections.Counter()
all_runs = collections.Counter()
failed_tests = set()
lines_run = set()


def is_own(path):
    inside = path[len(ROOT) :]
    return path.startswith(ROOT) and "site-packages" not in inside and "test" not in inside


def on_call(frame, event, argument):
    return on_line if is_own(frame.f_code.co_filename) else None


def on_line(frame, event, argument):
    lines_run.add((frame.f_code.co_filename, frame.f_lineno))
    return on_line


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item):
    # Writing out hundreds of tracebacks takes far longer than the tests.
    item.config.option.tbstyle = "short" if len(failed_tests) < 10 else "native"
    lines_run.clear()
    previous = sys.gettrace()
    sys.settrace(on_call)
    yield
    sys.settrace(previous)


def pytest_runtest_logreport(report):
    if report.when == "call":
        all_runs.update(lines_run)
        if report.failed:
            failed_tests.add(report.nodeid)
            failed_runs.update(lines_run)


def pytest_terminal_summary(terminalreporter):
    scores = {
        line: runs / math.sqrt(len(failed_tests) * all_runs[line])
        for line, runs in failed_runs.items()
    }
    # A long output is cut in its middle, so the likeliest come last, with no list after them.
    terminalreporter.reportchars = ""
    for path, number in sorted(scores, key=lambda line: (scores[line], line))[-MAX_LINES:]:
        score = scores[path, number]
        terminalreporter.write_line(f"chi-suspect {path[len(ROOT) :]}:{number} {score:.3f}")
