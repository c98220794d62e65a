"""A column's value in plain words, as the reason for a score."""

import calendar
import math
import textwrap
from typing import Any

from reclick.data.schema.roles import Column

_LONGEST = 80


def in_words(column: Column, value: Any) -> str:
    name = column.name
    if column.history_of:
        return of_history(name, len(value or ()))
    if column.role == "vector":
        return name
    if value is None or value == [] or (isinstance(value, float) and math.isnan(value)):
        return f"{name} is missing"
    if column.derived == "weekday":
        value = calendar.day_name[value - 1]
    elif isinstance(value, float):
        value = f"{value:.6g}"
    elif isinstance(value, list):
        value = ", ".join(map(str, value))
    return f"{name} is {textwrap.shorten(str(value), _LONGEST, placeholder='...')}"


def of_history(name: str, length: int) -> str:
    return f"{name} has {length:,} event{'s' * (length > 1)}" if length else f"{name} is empty"
