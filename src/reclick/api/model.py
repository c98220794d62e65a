"""A trained model: scoring, updating, saving and loading."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property, partial
from numbers import Integral
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, overload

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick import extras
from reclick.api import evaluation, explaining, journals, scoring
from reclick.api.recommending import Recommendations
from reclick.api.requests import Scorer, listed
from reclick.api.runs import checkpoint_folder, warn
from reclick.api.saving import Publisher
from reclick.api.updating import Period, Update
from reclick.data import ArrowStream, Ids, Notices, Scores, Source, score_column
from reclick.display.run import RunDisplay
from reclick.errors import InputError
from reclick.metrics import Metrics
from reclick.model import folder, format
from reclick.model.devices import resolve_device
from reclick.model.predictor import Predictor
from reclick.model.state import TrainingState
from reclick.model.vectors import Vectors
from reclick.ranks import joined
from reclick.recommendation.recommender import Recommenders
from reclick.settings import StrPath, flat, for_reading, layers
from reclick.training.checkpoints import clear_checkpoints
from reclick.training.progress import Callback


class Model:
    """A trained model. Get one from `train` or `load`."""

    def __init__(
        self,
        state: TrainingState,
        summary: dict[str, Any],
        version: folder.Version | None = None,
        checkpoints: Path | None = None,
    ) -> None:
        self._state, self._checkpoints = state, checkpoints
        self._journal: StrPath | None = None
        """One that it was updated from, and that is trimmed once it has been saved."""
        self._publisher = Publisher(state, version)
        self.summary = summary
        """The last run's `passes`, `valid` and `test`, and the first's `data` and `settings`."""

    @property
    def periods(self) -> list[dict[str, Any]]:
        """For each period after the first: its `name`, and the `metrics` before training on it."""
        return [each.model_dump() for each in self._state.lineage.periods]

    @property
    def outcomes(self) -> list[str]:
        """The names of its outcomes, if it has several."""
        return self._state.pipeline.schema.outcome_names

    @property
    def score_kind(self) -> Literal["probability", "ranking", "value"]:
        """What `predict` gives. A `ranking` orders items, but is no click probability."""
        return self._state.calibration.meaning

    @property
    def score_note(self) -> str:
        """How the scores were calibrated, or why they are only a ranking; else empty."""
        return self._state.calibration.note

    def __repr__(self) -> str:
        network = self._state.settings.network.name
        return f"<reclick.Model: {network}, trained with {self.summary['loss']}>"

    def _repr_html_(self) -> str | None:
        """For a notebook. Without the extra `report`, that shows the plain text."""
        if extras.missing("report"):
            return None
        from reclick.display.pages.model_page import notebook_page

        return notebook_page(self).html(inline=True)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the model's folder, so it opens in every release that the folder does."""
        with TemporaryDirectory() as place:
            digests = format.write_version(self._state, self.summary, Path(place))
            files = {path.name: path.read_bytes() for path in Path(place).iterdir()}
        return _unpickled, (files, digests)

    @overload
    def predict(
        self, data: Source, *, events: Source | None = None, join: Source | None = None,
        settings: Mapping[str, Any] | None = None, outcome: str | None = None,
        return_unseen: Literal[False] = False,
    ) -> NDArray[np.float64]: ...  # fmt: skip

    @overload
    def predict(
        self, data: Source, *, events: Source | None = None, join: Source | None = None,
        settings: Mapping[str, Any] | None = None, outcome: str | None = None,
        return_unseen: Literal[True],
    ) -> tuple[NDArray[np.float64], dict[str, float]]: ...  # fmt: skip

    def predict(
        self,
        data: Source,
        *,
        events: Source | None = None,
        join: Source | None = None,
        settings: Mapping[str, Any] | None = None,
        outcome: str | None = None,
        return_unseen: bool = False,
    ) -> NDArray[np.float64] | tuple[NDArray[np.float64], dict[str, float]]:
        """One score for each row of `data`, in order.

        `events` adds to the stored histories and `join` to the stored tables, for this call alone.
        `settings` say how to read them: those under `read`, and `columns.time_format`.
        Of several outcomes it gives the first, or `outcome`; `predict_blocks` gives them all.
        With `return_unseen`, also gives each column's share of IDs that are new or missing.
        """
        scores, unseen = scoring.predict(self._reading(settings), data, events, join, outcome)
        return (scores, unseen) if return_unseen else scores

    def predict_blocks(
        self,
        data: Source,
        *,
        carry: str | Sequence[str] = (),
        events: Source | None = None,
        join: Source | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> scoring.Predictions:
        """As `predict`, for data of any size: frames of the columns to `carry` and `score`."""
        names = carry.split(",") if isinstance(carry, str) else carry
        names = [name.strip() for name in names if name.strip()]
        return scoring.Predictions(self._reading(settings), data, events, join, names)

    def rank(
        self,
        context: Mapping[str, Any],
        candidates: ArrowStream | Iterable[Any],
        *,
        k: int | None = 10,
        events: ArrowStream | Iterable[Mapping[str, Any]] | None = None,
        order_by: str | None = None,
        reasons: int = 0,
    ) -> pl.DataFrame:
        """One user's best `k` candidates, or all with None: their `index`, `item` and `score`.

        `context` has the columns that all share, and is encoded once. `candidates` are item IDs,
        dicts or a frame, and `events` are dicts or a frame. The scores are those of `predict`.
        A repeated candidate comes once. With several outcomes, `score` is the first, or else
        `order_by`: one of them, or a formula such as "click + 2*like" or "click * buy^0.5".
        Each item gets so many `reasons`: its largest contributions, as `explain` gives them.
        """
        if k is not None and k < 1:
            raise InputError(f"k is {k}. Give 1 or more, or None for all the candidates.")
        if not isinstance(reasons, Integral) or reasons < 0:
            raise InputError(f"reasons is {reasons}. Give a whole number, 0 or more.")
        scorer = self._scorer
        given = listed(candidates, "candidates")
        newer = None if events is None else listed(events, "events")
        answer = scorer.rank(context, given, newer, order_by)
        top = scorer.top(given, answer, k)
        each = {score_column(name): own[top["index"]] for name, own in answer.outcomes.items()}
        if reasons > 0:
            top["reasons"] = scorer.reasons(answer, top["index"], reasons, order_by)
        return pl.DataFrame(top | each, strict=False)

    def recommend(
        self,
        users: Ids | None = None,
        *,
        k: int = 20,
        time: date | str | float | None = None,
        items: Ids | None = None,
        repeats: bool | None = None,
        shortlist: bool = True,
        order_by: str | None = None,
        events: Source | None = None,
        join: Source | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> pl.DataFrame:
        """Each user's best `k` items of the whole catalogue: `user`, `item`, `rank` and `score`.

        `users` are IDs, or a file or frame that may have their context too; by default, all that
        the model knows. Only events before `time` count; by default, all do. `items` are IDs, a
        file or a frame, and take the place of the catalogue. `repeats` allows or forbids a user's
        past items; by default they are allowed if users repeat in the log. Without the
        `shortlist`, the model scores every item. The scores, `events`, `join` and `settings` are
        those of `predict`, and `order_by` is as for `rank`.
        """
        frames = self.recommend_blocks(
            users, k=k, time=time, items=items, repeats=repeats, shortlist=shortlist,
            order_by=order_by, events=events, join=join, settings=settings,
        )  # fmt: skip
        return pl.concat(frames, how="vertical_relaxed")

    def recommend_blocks(
        self,
        users: Ids | None = None,
        *,
        k: int = 20,
        time: date | str | float | None = None,
        items: Ids | None = None,
        repeats: bool | None = None,
        shortlist: bool = True,
        order_by: str | None = None,
        events: Source | None = None,
        join: Source | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> Recommendations:
        """As `recommend`, for any number of users: a frame for each block of them."""
        recommenders = Recommenders(self._reading(settings)) if settings else self._recommenders
        return Recommendations(
            recommenders, users, k=k, time=time, items=items, repeats=repeats,
            shortlist=shortlist, order_by=order_by, events=events, join=join,
        )  # fmt: skip

    def evaluate(
        self,
        data: Source,
        *,
        against: "Model | Scores | None" = None,
        by: str | Sequence[str] = (),
        events: Source | None = None,
        join: Source | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> Metrics:
        """The metrics on labelled rows, or on events with fixed sampled negatives.

        An undefined metric is None, with its reason under `undefined`. The others have 95%
        `intervals`. `unseen` has each column's share of IDs that are new or missing, and `drift`
        its distance from its spread in training. `slices` go
        by how often training saw the user and the item, and by each of `by`: a column, or
        `frequency:COLUMN`. `events`, `join` and `settings` are as for `predict`.

        Events also get `catalogue_ndcg` and `catalogue_recall`, of each user's top 20 as of their
        first time, or of the end of the model's log. `baselines` has the simple rules.

        `against` is another model or its folder; a column of `data`, or a file, frame or array,
        with another system's score for each row; or for events, a file or frame of its lists. The
        result's `against` then has its metrics, and `difference` this model's less those.
        """
        if isinstance(against, str | os.PathLike) and Path(against).expanduser().is_dir():
            against = load(against, device=str(self._state.device))
        rival = against._reading(settings) if isinstance(against, Model) else against
        columns = [by] if isinstance(by, str) else by
        return evaluation.evaluate(self._reading(settings), data, events, join, rival, columns)

    def explain(
        self,
        data: Source,
        *,
        rows: Iterable[int] | int | None = None,
        outcome: str | None = None,
        metric: str | None = None,
        events: Source | None = None,
        join: Source | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        """What each column, history and family of signals is worth on labelled rows or events.

        `importance` has the loss in `metric` when each is shuffled, and `intervals` its 95% ends.
        With `rows`, counted from 0, it explains their scores instead: each of the result's `rows`
        has `contributions` that add up to its `total`, the score's logit, less the `baseline`.
        The other arguments are as for `predict`.
        """
        given = self._reading(settings), data, events, join, outcome
        if rows is None:
            usual, ledger = self.summary["settings"]["metric"], self._state.lineage.ledger
            return explaining.of_all_rows(*given, usual, metric, ledger)
        if metric is not None:
            raise InputError("A row's score is explained in no metric. Drop --metric or --rows.")
        return explaining.of_chosen_rows(*given, rows)

    def embeddings(self, column: str = "item") -> pl.DataFrame:
        """A column's IDs, each with its `embedding`. Another model's lie in another space."""
        return Vectors.of(self._predictor, column).frame

    def similar(self, item: Any, *, k: int = 10, column: str = "item") -> pl.DataFrame:
        """The `k` IDs whose embeddings are nearest to that of `item`, with their `similarity`."""
        if column not in self._vectors:
            self._vectors[column] = Vectors.of(self._predictor, column)
        return self._vectors[column].nearest(item, k)

    @cached_property
    def _vectors(self) -> dict[str, Vectors]:
        return {}

    def _reading(self, settings: Mapping[str, Any] | None) -> Predictor:
        """The model as it reads files with these settings."""
        if not settings:
            return self._predictor
        return replace(self._predictor, pipeline=for_reading(self._state.pipeline, settings))

    @cached_property
    def _predictor(self) -> Predictor:
        """It is kept between calls, so that its pipeline encodes the stored events only once."""
        return replace(self._state.predictor(), pipeline=for_reading(self._state.pipeline, {}))

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self._state.predictor())

    @cached_property
    def _recommenders(self) -> Recommenders:
        return Recommenders(self._predictor)

    def update(
        self,
        data: Source | None,
        *,
        journal: StrPath | None = None,
        settle: float | str | None = None,
        since: date | str | float | None = None,
        valid: Source | None = None,
        test: Source | None = None,
        join: Source | None = None,
        events: Source | None = None,
        force: bool = False,
        settings: Mapping[str, Any] | None = None,
        config: StrPath | None = None,
        batch_size: int | None = None,
        seed: int | None = None,
        checkpoints: StrPath | None = None,
        resume: bool = False,
        progress: bool | RunDisplay | None = None,
        callback: Callback | None = None,
    ) -> dict[str, Any]:
        """Score the next period, then give each selected bank one pass over it. Gives `summary`.

        It is all or nothing, and no folder changes until `save`. Settings hold for this update
        alone. Data that was trained on before is refused, and a period or a new model that fails
        the gate raises `HeldBackError`. `force` overrides both.

        With None for `data`, a server's `journal` gives the events that the model lacks, and that
        are older than `settle`: seconds, or as in "30m". Those before `since` are dropped for good.
        """
        period = Period(data, journal, settle, since, valid, test, join, events)
        given = flat(*layers(config, settings, {"batch_size": batch_size, "seed": seed}))
        update = Update(self._state, self.summary, given, force)
        with checkpoint_folder(checkpoints, resume) as place, RunDisplay.of(progress) as display:
            # The caches hold the scoring banks in memory, where the update needs the room.
            self._drop_caches()
            self._state, self.summary = update.on(period, place, resume, display, callback)
        self._journal, self._checkpoints = journal or self._journal, place or self._checkpoints
        # A callback may have scored with the old model in the meantime.
        self._drop_caches()
        return self.summary

    def read_journal(self, journal: StrPath) -> pl.DataFrame:
        """A server's journal as labelled rows, with clicks matched, and each row's A/B `arm`."""
        frame = journals.as_frame(journal, self._state.pipeline, notices := Notices())
        warn(notices.warnings)
        return frame

    def _drop_caches(self) -> None:
        for name in ("_predictor", "_scorer", "_recommenders", "_vectors"):
            vars(self).pop(name, None)

    def save(self, path: StrPath, *, stage: bool = False) -> None:
        """Publish the model as a new version of the folder. The old one stays whole throughout.

        With `stage`, the old one stays current too, until `promote`. After training under
        torchrun, rank 0 writes it, and any other rank that calls waits.
        """
        joined().wait_for_first(partial(self._publish, path, stage))

    def _publish(self, path: StrPath, stage: bool) -> None:
        place = Path(path).expanduser()
        self._publisher.publish(self._state, self.summary, place, stage)
        if self._journal is not None:
            journals.trim(self._journal, place.resolve())
        if self._checkpoints is not None and self._checkpoints.exists():
            with folder.locked(self._checkpoints):
                clear_checkpoints(self._checkpoints)
        self._checkpoints = None


def load(path: StrPath, *, device: str = "cpu") -> Model:
    """Open the current version of a model folder."""
    place, chosen = Path(path).expanduser(), resolve_device(device)
    while True:
        version = folder.current_version(place)
        opened = folder.Version(version.path.resolve())
        try:
            state, summary = format.read_version(opened, chosen)
        except InputError:
            # A writer may have removed the version while it was being read.
            if folder.current_version(place) == version:
                raise
        else:
            return Model(state, summary, version=opened)


def _unpickled(files: Mapping[str, bytes], digests: dict[str, str]) -> Model:
    """Stored pickles name this function."""

    def write(draft: Path) -> dict[str, str]:
        for name, content in files.items():
            (draft / name).write_bytes(content)
        return digests

    with TemporaryDirectory(ignore_cleanup_errors=True) as place:
        version = folder.publish(Path(place), write, 1, False)
        return Model(*format.read_version(version, resolve_device("cpu")))
