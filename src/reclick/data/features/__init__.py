"""Everything that turns a row into the inputs of a model, with one file for each feature."""

from reclick.data.features import (
    calendar,
    columns,
    contents,
    histories,
    kind_signals,
    list_matches,
    outcome_signals,
    position,
    signals,
)
from reclick.data.features.base import Feature

FEATURES: dict[str, type[Feature]] = {
    "columns": columns.Columns,
    "calendar": calendar.Calendar,
    "position": position.Position,
    "histories": histories.Histories,
    "signals": signals.Signals,
    "kind-signals": kind_signals.KindSignals,
    "outcome-signals": outcome_signals.OutcomeSignals,
    "list-matches": list_matches.ListMatches,
    "contents": contents.Contents,
}
"""By the name that a saved model knows each by."""
