"""The cells of a study: which runs there are, what they are called, and their settings."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args, get_origin

from reclick.display.figures import as_text
from reclick.errors import InputError
from reclick.losses import LOSSES
from reclick.networks import NETWORKS
from reclick.settings import SHORT_NAMES, Settings, flat, flatten, resolve, setting_fields

Layer = Mapping[str, Any]

_SHORT = {full: short for short, full in SHORT_NAMES.items()}
_NAMED_BY_VALUE = ("network.name", "loss.name", "schedule")
_TEXT_WITH_COMMAS = ("select", "columns.time_format")
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^\[\]]*\])(?![^{}]*\})")


@dataclass(frozen=True)
class Cell:
    name: str
    """The name of its recipe. Cells that differ in their seed alone share it."""
    settings: dict[str, Any]
    """By their full names."""
    varied: tuple[str, ...] = ()
    label: str | None = None
    """The name that the user gave it, if any."""


def plan(
    shared: Layer, grid: Layer, cells: Mapping[str, Layer] | Sequence[Layer]
) -> tuple[list[Cell], list[str]]:
    """Each of `cells` with each combination of `grid`, and notes on the settings left out.

    A mistake in any cell's settings is raised here, before anything is trained.
    """
    axes = {key: _values(key, values) for key, values in flatten(grid)}
    axes = dict(sorted(axes.items(), key=lambda axis: axis[0] == "seed"))
    named = cells.items() if isinstance(cells, Mapping) else [(None, cell) for cell in cells]
    wanted = [
        (label, flat(own), dict(zip(axes, values, strict=True)))
        for label, own in named or [(None, {})]
        for values in itertools.product(*axes.values())
    ]
    wholes = [flat(shared, point, own) for _, own, point in wanted]
    # A setting that no cell has is a mistake, which `resolve` explains.
    usable = {key for whole in wholes for key in whole if _applies(key, whole)}
    planned: dict[tuple[str, int], Cell] = {}
    left_out: dict[str, None] = {}
    for (label, own, point), whole in zip(wanted, wholes, strict=True):
        kept = {k: v for k, v in whole.items() if k not in usable or _applies(k, whole)}
        left_out |= dict.fromkeys(key for key in whole if key not in kept)
        resolved = resolve(kept)
        varied = tuple(key for key in own | point if key in kept and key != "seed")
        shown = [key for key in varied if label is None or key not in own]
        words = [str(label)] * (label is not None) + [_word(key, resolved) for key in shown]
        cell = Cell(", ".join(words) or "defaults", kept, varied, label)
        planned.setdefault((cell.name, resolved.seed), cell)
    notes = [f"{key} is left out where it does not apply." for key in left_out]
    return list(planned.values()), notes


def alternatives(key: str, text: str) -> list[str]:
    """The values that a flag lists with commas. A value with commas of its own takes brackets."""
    (key,) = flat({key: None})
    if (key in _TEXT_WITH_COMMAS or takes(key, tuple)) and not text.lstrip().startswith("["):
        return [text]
    return [value.strip() for value in _COMMA_OUTSIDE_BRACKETS.split(text) if value.strip()]


def applicable(settings: Layer) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if _applies(key, settings)}


def _values(key: str, values: object) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable) or not (found := list(values)):
        raise InputError(f"The grid has no list of values for {key}. Give it one or more.")
    return found


def _word(key: str, settings: Settings) -> str:
    value = as_text(flat(settings.model_dump(mode="json")).get(key))
    return value if key in _NAMED_BY_VALUE else f"{_SHORT.get(key, key)}={value}"


def _applies(key: str, settings: Layer) -> bool:
    section, _, name = key.partition(".")
    if section in ("network", "loss"):
        kinds = NETWORKS if section == "network" else LOSSES
        chosen = settings.get(f"{section}.name", getattr(Settings(), section).name)
        return name in kinds.named(chosen).Settings.model_fields
    is_incremental = settings.get("schedule") == "meda-incremental"
    if key in ("banks", "select", "periods"):
        return is_incremental
    return not (key == "epochs" and is_incremental)


def takes(key: str, kind: type) -> bool:
    """Whether the setting is of that type, for any network or loss."""

    def mentions(annotation: Any) -> bool:
        return kind in (annotation, get_origin(annotation)) or any(
            map(mentions, get_args(annotation))
        )

    return any(
        (name == key or key.startswith(f"{name}.")) and mentions(field.annotation)
        for network, loss in itertools.product(NETWORKS.values(), LOSSES.values())
        for name, field in setting_fields(network.Settings, loss.Settings)
    )
