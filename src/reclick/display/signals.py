"""A model's signals in words, for the terminal and the report alike."""

from collections.abc import Mapping
from typing import Any

_SECONDS_IN = {"days": 86_400, "hours": 3600, "minutes": 60}


def signal_lines(description: Mapping[str, Any]) -> list[str]:
    """Empty without signals. Models of earlier releases do not describe any."""
    if not (signals := description.get("signals")):
        return []
    facts = {}
    if keys := signals.get("keys"):
        facts["counted by"] = ", ".join(keys)
    if half_lives := signals.get("half_lives"):
        facts["half-lives"] = ", ".join(_length(each, signals["unit"]) for each in half_lives)
        oldest = _length(signals["max_age"], signals["unit"])
        facts["largest age"] = (
            f"{oldest} (training rows see the log as it was up to so long before)"
        )
    elif keys:
        facts["half-lives"] = "none, since the rows have no times"
    if signals.get("neighbours"):
        facts["neighbours"] = "of the user's items"
    if signals.get("visits"):
        facts["visits"] = "on which the user chose the item"
    if kinds := signals.get("kinds"):
        facts["kinds apart"] = ", ".join(kinds)
    if outcomes := signals.get("outcomes"):
        facts["also of"] = ", ".join(outcomes)
    if matches := signals.get("matches"):
        facts["list matches"] = ", ".join(matches)
    if similarities := signals.get("similarities"):
        facts["similarities"] = ", ".join(similarities)
    return ["Signals:", *(f"  {name + ':':<13} {text}" for name, text in facts.items())]


def _length(value: float, unit: str) -> str:
    for name, size in _SECONDS_IN.items() if unit == "seconds" else ():
        if value >= 2 * size:
            return _length(value / size, name)
    return f"{value:,.0f} {unit}" if value >= 10 else f"{value:.2g} {unit}"
