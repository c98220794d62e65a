"""The flags that several commands share. `dispatch` acts on --plugin and --json for all."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter, Token

from reclick.errors import InputError

_DATA, _TRAINING, _OTHER = (Group.create_ordered(name) for name in ("Data", "Training", "Settings"))

STANDARD_INPUT = "<standard input>"
"""Takes the place of a lone - while the arguments are parsed, where that would be a flag."""


def standard_input(_: object, tokens: Sequence[Token]) -> list[str]:
    return ["-" if token.value == STANDARD_INPUT else token.value for token in tokens]


Data = Annotated[
    list[str],
    Parameter(
        help="Files, folders or globs, in any usual format, or - for standard input.",
        consume_multiple=True,
        converter=standard_input,
    ),
]
ModelFolder = Annotated[Path, Parameter(help="The folder that `reclick train` wrote.")]
Json = Annotated[bool, Parameter(help="Print one JSON object; everything else goes to stderr.")]
StudyFolder = Annotated[
    Path, Parameter(help="The study's folder. With the same one, a study goes on where it stopped.")
]
Events = Annotated[
    str | None, Parameter(help="Newer events to add to the stored histories and signals.")
]
NewerTables = Annotated[list[str] | None, Parameter(help="A newer user or item table. Repeatable.")]
Plugins = Annotated[
    list[str] | None,
    Parameter(help="A Python file or module that registers your own network or loss. Repeatable."),
]
Log = Annotated[Path | None, Parameter(help="A .jsonl file that gains a line for each pass.")]
Mlflow = Annotated[
    bool, Parameter(help="Log the run, its report and the model to MLflow, as its variables say.")
]
Resume = Annotated[bool, Parameter(help="Go on from the last checkpoint, if there is one.")]
Device = Annotated[str, Parameter(help="cpu (the default), cuda, cuda:N or auto.")]


@Parameter(name="*", group=_DATA)
@dataclass(kw_only=True, frozen=True)
class DataFlags:
    valid: str | None = None
    """Validation rows. With these and no --test, no test rows are taken."""
    test: str | None = None
    """Test rows, scored once at the end."""
    format: str | None = None
    """The format of the log, if its content does not tell. docs/formats.md lists them."""
    label: str | None = None
    """The label column, or the kind of event to predict. For several outcomes: click,like."""
    user: str | None = None
    """The column of user IDs."""
    item: str | None = None
    """The column of item IDs."""
    time: str | None = None
    """The time column."""
    weight: str | None = None
    """The column of row weights."""
    ignore: list[str] | None = None
    """Columns to leave out, with commas between. Repeatable."""
    join: list[str] | None = None
    """A table with one row for each user, item, request or other key. Repeatable."""
    history: int | None = None
    """How many of the newest events a history keeps; 0 for none."""


@Parameter(name="*", group=_TRAINING)
@dataclass(kw_only=True, frozen=True)
class TrainingFlags:
    model: str | None = None
    """dnn, din, dien, mimn, adfm, deepfm, fibinet, onn, dcnv2, finalmlp or mmoe; or by the data."""
    loss: str | None = None
    """bce (the default), smooth-auc or bpr for clicks; mse or ziln for values."""
    schedule: str | None = None
    """auto (the default: it tries MEDA and regularisers), meda, direct or meda-incremental."""
    epochs: int | None = None
    """Run exactly this many passes. Without it, training stops by itself."""
    banks: int | None = None
    """How many banks meda-incremental keeps; 4 by default."""
    ensemble: int | None = None
    """Keep this many passes' models, and average them. Scoring costs that many times as much."""
    batch_size: int | None = None
    """Rows in a step. By default it follows from the number of rows."""
    dim: int | None = None
    """The width of an embedding; 16 for most data."""
    seed: int | None = None
    """The same seed gives the same model."""
    device: str | None = None
    """cpu (the default), cuda, cuda:N or auto."""
    metric: str | None = None
    """The validation metric that picks the best pass; auc by default."""
    keep: str | None = None
    """best (the default) or last: the pass that is saved."""
    preset: str | None = None
    """paper: start from the papers' settings."""


@Parameter(name="*", group=_OTHER)
@dataclass(kw_only=True, frozen=True)
class SettingFlags:
    set: list[str] | None = None
    """Any setting, as key=value. Repeatable. docs/settings.md lists them."""
    config: Path | None = None
    """A TOML file of settings. --set and flags override it."""

    def keywords(self) -> dict[str, Any]:
        return {"settings": dict(map(assignment, self.set or [])), "config": self.config}


@Parameter(name="*", group=_OTHER)
@dataclass(kw_only=True, frozen=True)
class ReadingFlags:
    format: str | None = None
    """The format of the data, if its content does not tell."""
    set: list[str] | None = None
    """How to read it, as in read.skip_broken=true or columns.time_format=day-first. Repeatable."""

    def keywords(self) -> dict[str, Any]:
        stated = {"format": self.format} if self.format else {}
        return {"settings": dict(map(assignment, self.set or [])) | stated}


@Parameter(name="*")
@dataclass(kw_only=True, frozen=True)
class RunFlags:
    """All that says what to train on, and how."""

    columns: DataFlags = DataFlags()
    training: TrainingFlags = TrainingFlags()
    settings: SettingFlags = SettingFlags()

    def keywords(self) -> dict[str, Any]:
        """The flags as the Python API takes them."""
        ignore = {"ignore": ",".join(self.columns.ignore or []) or None}
        return asdict(self.columns) | ignore | asdict(self.training) | self.settings.keywords()


@Parameter(name="*")
@dataclass(kw_only=True, frozen=True)
class ScoringFlags:
    """All that says how a trained model takes new rows."""

    events: Events = None
    join: NewerTables = None
    reading: ReadingFlags = ReadingFlags()

    def keywords(self) -> dict[str, Any]:
        return {"events": self.events, "join": self.join} | self.reading.keywords()


def check_is_no_input(out: Path, inputs: Sequence[str | None]) -> None:
    from reclick.data import sources

    if out.exists() and any(map(out.samefile, sources.files([*filter(None, inputs)]))):
        raise InputError(
            f"{out} is an input, and the scores would replace it. Choose another --out."
        )


def assignment(text: str) -> tuple[str, Any]:
    """The key and the value of one --set."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise InputError(f"--set {text} gives no value. Write it as --set {key}=VALUE.")
    if value == "null" or value.startswith(("[", "{")):
        try:
            return key, json.loads(value)
        except ValueError:
            return key, value.strip("[]")
    return key, value
