"""What requests and replies hold. The rows' own columns are checked as the model reads them."""

from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from reclick.data import FieldError
from reclick.errors import suggest
from reclick.losses.base import Meaning
from reclick.serving.http.experiment import Arm

_LONGEST_FIELD = 200
_MOST_EXPLAINED = 100


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class PredictRequest(Body):
    rows: list[dict[str, Any]]
    events: list[dict[str, Any]] | None = None
    """Newer events, which join the stored histories for this request alone."""


class RankRequest(Body):
    context: dict[str, Any] = Field(default_factory=dict)
    """The columns that all the candidates share: the user, the time, a history."""
    candidates: list[Any]
    """Item IDs, or objects with the columns that differ."""
    k: int = Field(10, ge=1)
    """How many of the best to give."""
    events: list[dict[str, Any]] | None = None
    """The user's newer events, which join the stored history for this request alone."""
    order_by: str | None = None
    """Of several outcomes: one, or a formula such as `click + 2*like`. Unset: the first."""
    reasons: int = Field(0, ge=0)
    """How many reasons each item gets for its score."""


class RecommendRequest(Body):
    context: dict[str, Any]
    """The user, and any of the time and the other columns. Those left out count as unknown."""
    k: int = Field(20, ge=1)
    """How many of the best to give."""
    items: list[Any] | None = None
    """The IDs to choose from, such as those in stock. Unset: the whole catalogue."""
    repeats: bool | None = None
    """Whether the user's past items are allowed. Unset: if users repeat in the log."""
    events: list[dict[str, Any]] | None = None
    """The user's newer events, which join the stored history for this request alone."""
    order_by: str | None = None
    """Of several outcomes: one, or a formula such as `click + 2*like`. Unset: the first."""
    reasons: int = Field(0, ge=0)
    """How many reasons each item gets for its score."""


class EventsRequest(Body):
    events: list[dict[str, Any]]
    """Rows in the shape of the training log, or an item with its attributes alone."""


class EventsReply(Body):
    accepted: int
    duplicates: int
    """Those whose `event_id` the journal had already."""


class PredictReply(Body):
    scores: list[float]
    """One for each row, in order."""
    outcomes: dict[str, list[float | None]] | None = None
    """For a model of several, each one's scores. Null where a row's arm lacks that outcome."""
    version: str | None
    """Null if the rows fell into both arms of an A/B test."""
    arm: Arm | None = None
    """In an A/B test. Null if the rows fell into both arms."""
    arms: list[Arm] | None = None
    """In an A/B test, each row's arm."""
    versions: dict[Arm, str] | None = None
    """In an A/B test, each arm's version."""


class Reason(Body):
    input: str
    """A column, a history or a family of signals."""
    label: str
    """What it says here, in plain words."""
    contribution: float
    """What it adds to the score's logit, or to a value or a formula."""


class Ranked(Body):
    index: int
    """Its place among the candidates, from 0."""
    item: Any
    """Its ID, as it was sent."""
    score: float
    outcomes: dict[str, float] | None = None
    """For a model of several, each one's score."""
    reasons: list[Reason] | None = None
    """On request. The largest either way is first."""


class RankReply(Body):
    items: list[Ranked]
    """The best first."""
    version: str
    arm: Arm | None = None
    """In an A/B test."""


class Recommended(Body):
    item: Any
    """Its ID. One of the request's `items` comes as it was sent."""
    rank: int
    """From 1."""
    score: float
    reasons: list[Reason] | None = None
    """On request. The largest either way is first."""


class RecommendReply(Body):
    items: list[Recommended]
    """The best first."""
    version: str
    arm: Arm | None = None
    """In an A/B test."""


class ModelState(Body):
    version: str
    score_kind: Meaning
    stale: bool
    """Whether the folder has another version, which could not be loaded."""


class JournalState(Body):
    kind: str
    """`sqlite`, `redis`, or `memory`, which a restart empties."""
    connected: bool
    lag_seconds: float
    """How long ago the server last had all of the journal's events."""


class Readiness(Body):
    ready: bool
    models: dict[Arm, ModelState]
    journal: JournalState


class Problem(Body):
    detail: str
    field: str | None = None
    """The part of the request that is at fault."""


RequestT = TypeVar("RequestT", PredictRequest, RankRequest, RecommendRequest, EventsRequest)


def parse(kind: type[RequestT], body: bytes, most_rows: int) -> RequestT:
    try:
        request = kind.model_validate_json(body, strict=True)
    except ValidationError as error:
        # A misspelled key also leaves one missing, and is the likelier cause.
        first = min(error.errors(include_input=False), key=lambda e: e["type"] != "extra_forbidden")
        path = "".join(f"[{at}]" if isinstance(at, int) else f".{at}" for at in first["loc"])
        field = path[1:_LONGEST_FIELD] or "body"
        problem = {
            "extra_forbidden": f"is not known. {suggest(field, kind.model_fields)}",
            "missing": "is missing.",
            "json_invalid": f"is not JSON ({first['msg'].removeprefix('Invalid JSON: ')}).",
        }.get(first["type"], first["msg"].removeprefix("Input ") + ".")
        raise FieldError(field, problem) from None
    for name, value in request:
        if isinstance(value, list) and len(value) > most_rows:
            raise TooLargeError(
                name,
                f"holds {len(value):,}, and the limit is {most_rows:,}. "
                "Send fewer at a time, or raise --max-rows.",
            )
    if (
        isinstance(request, RecommendRequest)
        and request.k > most_rows
        and "k" in request.model_fields_set
    ):
        raise TooLargeError(
            "k", f"is {request.k:,}, and the limit is {most_rows:,}. Lower it, or raise --max-rows."
        )
    if (
        isinstance(request, RankRequest | RecommendRequest)
        and request.reasons
        and request.k > _MOST_EXPLAINED
    ):
        problem = f"is {request.k:,}, and reasons are given for up to {_MOST_EXPLAINED} items."
        raise TooLargeError("k", f"{problem} Lower it, or drop reasons.")
    return request


class TooLargeError(FieldError):
    """A request is past a limit of the server's."""
