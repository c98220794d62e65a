"""Defaults that follow from the data. The preset and the user's own settings beat them."""

from typing import Any

from reclick.data.pipeline import Pipeline


def defaults_for(pipeline: Pipeline) -> tuple[dict[str, Any], str]:
    """Settings by their full names, and the reason for the schedule among them."""
    schema = pipeline.schema
    if schema.events and not schema.sequences and pipeline.settings.negatives.redraw:
        settings = {"schedule": "direct", "embeddings.dim": 64, "max_epochs": 100, "patience": 8}
        return settings, (
            "The schedule is direct: with no history, all that is learnt of a user is in the "
            "embeddings, and the negatives are new in each epoch."
        )
    return {}, ""
