"""Checks on stored sessions, and samagotchi's sample sessions."""

import json

import jsonschema

from chi.core.paths import bundled
from tests.support.harness import CASES

SAMPLES = sorted((CASES / "ruby-sessions").glob("*.json"))
_SCHEMA = json.loads((bundled("share") / "session.schema.json").read_text())


def check_schema(record):
    jsonschema.Draft202012Validator(_SCHEMA).validate(record)


def transcript(record):
    """Role (or kind) and text of each message after the system prompt."""
    return [(one.get("kind", one["role"]), one["content"]) for one in record["messages"][1:]]


def plant(chi, sample=SAMPLES[1], **changes):
    """Put a samagotchi session in this HOME, working in the workspace on the test model."""
    here = {"working_directory": str(chi.workspace), "model_name": "test:mock"}
    record = json.loads(sample.read_text()) | here | changes
    chi.sessions_dir.mkdir(parents=True, exist_ok=True)
    (chi.sessions_dir / f"{record['id']}.json").write_text(json.dumps(record))
    return record
