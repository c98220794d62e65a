"""All the settings of a run, and how the preset, a file, --set and flags combine into them."""

import os
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import ValidationError, model_validator
from pydantic.fields import FieldInfo

from reclick.config import Config
from reclick.data import SINGLE_ROLES, DataSettings, Pipeline
from reclick.errors import InputError, first_line, suggest
from reclick.losses import LOSSES, LossSettings
from reclick.model.settings import ModelSettings
from reclick.networks import NETWORKS, NetworkSettings
from reclick.training.settings import TrainingSettings

StrPath = str | os.PathLike[str]

SHORT_NAMES = {
    "format": "read.format",
    "model": "network.name",
    "loss": "loss.name",
    "dim": "embeddings.dim",
    "history": "history.length",
    **{name: f"columns.{name}" for name in (*SINGLE_ROLES, "ignore")},
}
_BY_COLUMN = (
    *("columns.history.", "embeddings.strengths."),
    *(f"outcomes.{name}." for name in ("loss", "weight", "after", "delay")),
)
READING = ("read.", "columns.time_format", "outcomes.delay.")
_UPDATE_SETTINGS = (
    *READING,
    *("select", "periods", "vocabulary.", "batch_size", "learning_rate", "cooldown", "seed"),
    *("embeddings.learning_rate", "device", "precision", "checkpoint_seconds", "embeddings.mapped"),
    *(f"embeddings.{name}" for name in ("l2", "lazy_l2", "batch_l2", "staleness", "strengths")),
)


class Settings(DataSettings, ModelSettings, TrainingSettings):
    preset: Literal["paper"] | None = None
    """`paper` starts from the papers' settings in place of the defaults."""

    @model_validator(mode="after")
    def _search_needs_no_warm_up(self) -> Self:
        if self.schedule == "auto" and getattr(self.loss, "bce_warmup", None):
            raise ValueError("each trial of auto would repeat the warm-up. Name another --schedule")
        return self

    def by_name(self) -> dict[str, Any]:
        return flat(self.model_dump(mode="json"))


def resolve(*layers: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> Settings:
    """Settings from nested or dotted keys. A later layer wins.

    Below the layers lie the preset, then `defaults`, then the defaults of the loss.
    """
    given = flat(*layers)
    defaults = dict(defaults or {})
    network = NETWORKS.named((defaults | given).get("network.name", NetworkSettings().name))
    loss = LOSSES.named(given.get("loss.name", LossSettings().name))
    if given.get("preset") == "paper":
        given = {"signals": False, "catch_up": False, **network.paper, **loss.paper, **given}
    known = dict(setting_fields(network.Settings, loss.Settings))
    defaults = {**loss.defaults, **defaults}
    if given.get("keep") == "last" or str(given.get("loss.bce_warmup", 0)) != "0":
        defaults.setdefault("schedule", "meda")
    given = {key: value for key, value in defaults.items() if key in known} | given
    nested: dict[str, Any] = {}
    for key, value in given.items():
        if key not in known and not key.startswith(_BY_COLUMN):
            raise _unknown(key, known)
        *sections, name = key.split(".", 2)
        holder = nested
        for section in sections:
            holder = holder.setdefault(section, {})
            if not isinstance(holder, dict):
                raise InputError(
                    f"{'.'.join(sections)} is a table. Set it as {'.'.join(sections)}.COLUMN=VALUE."
                )
        holder[name] = value
    try:
        return Settings.model_validate(nested)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(part for part in problem["loc"] if str(part).isidentifier())  # type: ignore[misc]
        value = "" if isinstance(problem["input"], dict) else f" cannot be {problem['input']!r}"
        message = problem["msg"].removeprefix("Value error, ").replace("Input should", "It should")
        raise InputError(
            f"{f'The setting {key}{value}' if key else 'The settings clash'}: "
            f"{message[0].lower()}{message[1:]}."
        ) from None


def resolve_update(stored: Mapping[str, Any], *layers: Mapping[str, Any]) -> Settings:
    """A model's own settings, with those that one update may change."""
    # A number of equal periods was meant for the first data, so an update goes by its files.
    stored = {**stored, "periods": "files"} if isinstance(stored["periods"], int) else stored
    before, after = resolve(stored), resolve(stored, *layers)
    old, new = (flat(each.model_dump()) for each in (before, after))
    for key in new:
        if new[key] != old.get(key) and not key.startswith(_UPDATE_SETTINGS):
            raise InputError(
                f"An update cannot change {key}. Train a new model for that. "
                f"It can change {', '.join(name.rstrip('.') for name in _UPDATE_SETTINGS)}."
            )
    return after


def for_reading(pipeline: Pipeline, settings: Mapping[str, Any]) -> Pipeline:
    """A model's pipeline as it reads one later file. The training log's format does not bind it."""
    given = flat(settings)
    read = pipeline.settings.read
    if not given and read.format is None and read.decimal is None:
        return pipeline
    chosen = resolve({"read": read.model_dump(exclude={"format", "decimal"})}, given)
    if others := [key for key in given if not key.startswith(READING)]:
        raise InputError(
            f"Scoring cannot change {others[0]}. It takes the settings under read, "
            "columns.time_format and outcomes.delay."
        )
    times = chosen.columns.time_format or pipeline.schema.time_format
    outcomes, names = pipeline.settings.outcomes, pipeline.schema.outcome_names
    for name in (name for name in chosen.outcomes.delay if name not in names):
        raise InputError(f"outcomes.delay names {name!r}, which is no outcome of this model.")
    outcomes = outcomes.model_copy(update={"delay": outcomes.delay | chosen.outcomes.delay})
    return replace(
        pipeline,
        schema=pipeline.schema.model_copy(update={"time_format": times}),
        settings=pipeline.settings.model_copy(update={"read": chosen.read, "outcomes": outcomes}),
    )


def layers(
    config: StrPath | None, settings: Mapping[str, Any] | None, options: Mapping[str, Any]
) -> list[Mapping[str, Any]]:
    """What a function of the API was given, in the order that `resolve` takes."""
    given = {name: value for name, value in options.items() if value is not None}
    return [{} if config is None else read_config(config), settings or {}, given]


def read_config(path: StrPath) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(
            f"The settings file {path} cannot be read ({first_line(error)}). Give a TOML file."
        ) from error


def setting_fields(network: type[Config], loss: type[Config]) -> Iterator[tuple[str, FieldInfo]]:
    """Every setting by its full name, for one choice of network and loss."""
    for name, field in Settings.model_fields.items():
        section = {"network": network, "loss": loss}.get(name, field.annotation)
        if isinstance(section, type) and issubclass(section, Config):
            yield from ((f"{name}.{key}", inner) for key, inner in section.model_fields.items())
        else:
            yield name, field


def flat(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """By their full names. A later layer wins."""
    return {key: value for layer in layers for key, value in flatten(layer)}


def flatten(layer: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in layer.items():
        name = f"{prefix}{key}"
        if isinstance(value, Mapping):
            yield from flatten(value, f"{name}.")
        else:
            name = name if name.startswith(_BY_COLUMN) else name.replace("-", "_")
            yield SHORT_NAMES.get(name, name), value


def _unknown(key: str, known: Mapping[str, FieldInfo]) -> InputError:
    section, _, name = key.rpartition(".")
    choices: Mapping[str, Any] = {"network": NETWORKS, "loss": LOSSES}.get(section, {})  # type: ignore[assignment]
    if owners := [owner for owner, kind in choices.items() if name in kind.Settings.model_fields]:
        return InputError(
            f"The setting {key} belongs to {', '.join(owners)} alone. "
            f"Choose such a {section}, or drop it."
        )
    same_name = [full for full in known if full.rpartition(".")[2] == name]
    hint = f"Did you mean {same_name[0]!r}?" if same_name else suggest(key, [*SHORT_NAMES, *known])
    hint = hint if hint.endswith("?") else "docs/settings.md lists them."
    return InputError(f"There is no setting {key!r}. {hint}")
