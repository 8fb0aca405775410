"""The recipes that open docs/scripting.md, run by a shell as they are written."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.harness import CHI
from tests.support.reference import DOCS


@pytest.mark.skipif(not shutil.which("jq"), reason="jq is not installed")
def test_the_five_recipes(chi):
    def shell(line):
        path = f"{Path(CHI).parent}{os.pathsep}{os.environ['PATH']}"
        return subprocess.check_output(
            ["bash", "-o", "pipefail", "-c", line],
            cwd=chi.workspace,
            env=os.environ | {"PATH": path},
            stdin=subprocess.DEVNULL,
            text=True,
        )

    shell("git init -q; echo Notes > notes.md; git add .; echo 'By Ada' >> notes.md")
    recipes = (DOCS / "scripting.md").read_text().split("```")[1].splitlines()[1:]
    chi.server.script = ["Fine.", "Hello", '{"name": "Ada"}', "Ada's notes.", "None."]

    printed = [shell(recipe) for recipe in recipes]

    assert printed == ["Fine.\n", "Hello\n", '"Ada"\n', "", "None.\n"]
    review, translation, author, summary, _ = chi.server.requests
    assert "> +By Ada\n\nReview this" in review.last
    assert [one["content"] for one in translation.messages] == [
        "Translate into English.",
        "Bonjour",
    ]
    assert b"By Ada" in author.body and "By Ada" in summary.last
    saved = json.loads((chi.workspace / "summaries.jsonl").read_text())
    assert (saved["item"], saved["text"]) == ("notes.md", "Ada's notes.")
