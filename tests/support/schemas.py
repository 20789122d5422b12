"""Checks the JSON that Stanch writes against a strict variant of the schema that it ships."""

import json
from pathlib import Path

from jsonschema import Draft202012Validator

SCHEMA_FILE = Path(__file__).resolve().parents[2] / "python" / "stanch" / "report.schema.json"
SCHEMA = json.loads(SCHEMA_FILE.read_text())


def strict(part):
    """With no room for the fields, kinds and note codes of later releases, so that an undocumented one fails."""
    if not isinstance(part, dict):
        return part
    part = {key: strict(value) for key, value in part.items()}
    if "type" in part and "properties" in part:
        part["additionalProperties"] = False
    if "anyOf" in part:
        part["anyOf"] = [strict(choice) for choice in part["anyOf"] if choice != {"type": "string"}]
    return part


STRICT = strict(SCHEMA)
REPORT = Draft202012Validator(STRICT)
SNAPSHOT = Draft202012Validator({"$defs": STRICT["$defs"], "$ref": "#/$defs/snapshot"})


def load_report(source, validator=REPORT):
    report = json.loads(source)
    validator.validate(report)
    return report
