"""Everything that turns a row into the inputs of a model, with one file for each feature."""

from reclick.data.features import calendar, columns, histories, position
from reclick.data.features.base import Feature

FEATURES: dict[str, type[Feature]] = {
    "columns": columns.Columns,
    "calendar": calendar.Calendar,
    "position": position.Position,
    "histories": histories.Histories,
}
"""By the name that a saved model knows each by."""
