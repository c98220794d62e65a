"""A column's value in plain words, as the reason for a score."""

import calendar
import math
from typing import Any

from reclick.data.schema.roles import Column
from reclick.words import counted

_LONGEST = 80


def in_words(column: Column, value: Any) -> str:
    name = column.name
    if column.history_of:
        return of_history(name, len(value or ()))
    if column.role == "vector":
        return f"the vector {name}"
    if value is None or value == [] or (isinstance(value, float) and math.isnan(value)):
        return f"{name} is unknown without a time" if column.derived else f"{name} is missing"
    if column.derived == "weekday":
        value = calendar.day_name[value - 1]
    elif isinstance(value, float):
        value = f"{value:,.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.6g}"
    elif isinstance(value, list):
        value = ", ".join(map(str, value))
    text = " ".join(str(value).split())
    return f"{name} is {text[:_LONGEST]}{'...' * (len(text) > _LONGEST)}"


def of_history(name: str, length: int) -> str:
    return f"{name} holds {counted(length, 'event')}" if length else f"{name} is empty"
