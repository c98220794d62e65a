"""Figures and lists in words, alike on the terminal and in a report."""

from collections.abc import Mapping, Sequence
from typing import Any

_MOST_LISTED = 4


def span(ends: Sequence[float] | None, signed: bool = False) -> str:
    form = "+.4f" if signed else ".4f"
    return "-" if ends is None else f"{ends[0]:{form}} to {ends[1]:{form}}"


def with_interval(difference: Mapping[str, Any]) -> str:
    value, ends = difference["value"], difference["interval"]
    return f"{value:+.4f}" + (f" (95% interval {span(ends, signed=True)})" if ends else "")


def difference_cells(difference: Mapping[str, Any] | None) -> list[str]:
    """Its value, interval and verdict."""
    if difference is None:
        return ["", "", ""]
    verdict = "" if difference["verdict"] == "unknown" else difference["verdict"]
    return [f"{difference['value']:+.4f}", span(difference["interval"], signed=True), verdict]


def listed(names: Sequence[str]) -> str:
    if len(names) > _MOST_LISTED:
        names = [*names[: _MOST_LISTED - 1], f"{len(names) - _MOST_LISTED + 1} more"]
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 90 else f"{seconds / 60:.1f} min"


def as_text(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(as_text, value))}]"
    if isinstance(value, bool) or value is None:
        return {True: "true", False: "false", None: "unset"}[value]
    return f"{value:g}" if isinstance(value, float) else str(value)
