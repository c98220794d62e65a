"""Reading a model's folder as docs/model-format.md describes it."""

import json
from pathlib import Path


def current(folder):
    return Path(folder, "versions", Path(folder, "CURRENT").read_text().strip())


def stored(model, folder):
    """Saves the model, and gives its model.json."""
    model.save(folder)
    return json.loads((current(folder) / "model.json").read_text(encoding="utf-8"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
