"""Counts, rates, recencies and neighbours of a row's user and item, as of its moment."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from reclick import arrays
from reclick.arrays import Indices
from reclick.data.features.base import Feature, Inputs, Query, Saved, drawn_cuts
from reclick.data.schema.outcomes import Outcome
from reclick.data.schema.roles import Schema
from reclick.data.signals import wording
from reclick.data.signals.log import SignalLog, refreshes
from reclick.data.signals.plan import Plan
from reclick.data.signals.reader import Reader
from reclick.data.signals.segment import ITEM, USER, Segment
from reclick.data.state.retention import known_ids
from reclick.data.state.shared import SharedState
from reclick.data.state.tables import look_up
from reclick.data.state.vocabulary import VocabularySettings
from reclick.data.store.columns import NO_TIME, ids_of
from reclick.data.store.rows import Rows
from reclick.data.store.split import NEWER, TEST, TRAIN

_ROWS_TO_STANDARDISE = 20_000
_LEAST_DEVIATION = 0.1
_HALF_LIVES_KEPT = 2
_FAR_FEWER = 20


@dataclass(frozen=True)
class Signals(Feature):
    plan: Plan
    log: SignalLog
    kind: int | None = None
    """The label of the one kind of event that it counts, if it does not count the usual rows."""
    outcome: Outcome | None = None
    """Of several: the one whose positives it counts, in the rows where that is not masked."""
    delay: int = 0
    """How old a row must be for that outcome to be known, in microseconds."""

    keeps_events = True

    @classmethod
    def fit(cls, state: SharedState, parts: Mapping[int, Rows]) -> Self | None:
        if not (state.settings.has_signals and len(state.keys) == 2):
            return None
        first = next((each for each in state.schema.outcomes if not each.kinds), None)
        return cls.of(state, parts, Plan.of(state, state.counted(parts[TRAIN])), outcome=first)

    @classmethod
    def of(
        cls, state: SharedState, parts: Mapping[int, Rows], plan: Plan, kind: int | None = None,
        outcome: Outcome | None = None,
    ) -> Self:  # fmt: skip
        pieces = [
            _segment(plan, state, rows, part, kind, outcome)
            for part, rows in parts.items()
            if plan.is_timed or part == TRAIN
        ]
        whole = Segment.merged(pieces)
        starts = (int(each.times.min()) for each in pieces if len(each))
        moments = refreshes(whole, *starts) if plan.is_timed and plan.has_neighbours else ()
        log = SignalLog.of(whole, state.schema.events or kind is not None, moments)
        delay = state.settings.outcomes.delay.get(outcome.name, 0) if outcome else 0
        return cls(plan, log, kind, outcome, round(delay * 1e6))._scaled(state, parts[TRAIN])

    def _scaled(self, state: SharedState, rows: Rows) -> Self:
        """With the usual sizes of its numbers, on some training rows and on other rows' items."""
        random = np.random.default_rng(0)
        rows = rows.take(
            np.sort(random.choice(len(rows), min(len(rows), _ROWS_TO_STANDARDISE), False))
        )
        log = self.log.seen_by(TRAIN, rows.latest)
        trained = log.base.parts == TRAIN
        sizes = log.base.impressions
        hits, shown = (
            np.count_nonzero(each) if sizes is None else sizes.sum(where=each, dtype=float)
            for each in (log.segments[0].hits & trained, trained)
        )
        rate = (hits + 1) / (shown + 1)
        query = Query(rows, candidates=rows, varying=state.schema.item_side)
        reader = replace(self, log=log).reader(
            state, replace(query, cuts=drawn_cuts(rows, self.max_age))
        )
        own = np.arange(len(rows))
        others = np.where(own % 2, random.permutation(own), own) if state.schema.events else own
        sums = reader.sums(own, others)
        volumes = sums.totals[: self.plan.decay.scales].mean(axis=1) + 1
        plan = self.plan.model_copy(
            update={"hit_rate": float(rate), "volumes": tuple(volumes.tolist())}
        )
        numbers = replace(reader, plan=plan).numbers(sums).T.astype(np.float64)
        kept = np.flatnonzero(np.ptp(numbers, axis=0) > 1e-3)
        if self.outcome and self.outcome.name != state.schema.name_of("label"):
            # The usual signals count the same showings.
            kept = kept if state.schema.events else kept[np.isin(kept, reader.of_hits)]
        fitted = {
            "kept": kept,
            "mean": numbers.mean(axis=0)[kept],
            "deviation": numbers.std(axis=0)[kept] + _LEAST_DEVIATION,
        }
        return replace(
            self, plan=plan.model_copy(update={k: tuple(v.tolist()) for k, v in fitted.items()})
        )

    @property
    def width(self) -> int:
        return len(self.plan.kept)

    @property
    def max_age(self) -> int:
        return self.plan.max_age

    @property
    def latest(self) -> int | None:
        return max(
            (int(e.segment.times[-1]) for e in self.log.segments if len(e.segment)), default=None
        )

    def description(self) -> dict[str, Any]:
        plan = self.plan
        return {
            "keys": list(map(plan.name_of, plan.keys)),
            "half_lives": plan.decay.half_lives if plan.is_timed else [],
            "max_age": plan.max_age,
            "neighbours": plan.has_neighbours,
            "visits": plan.has_visits,
        }

    def with_events(self, state: SharedState, rows: Rows, part: int) -> Self:
        # Without times, nothing would keep held-out rows from seeing each other.
        if not self.plan.is_timed and part not in (TRAIN, NEWER):
            return self
        new = _segment(self.plan, state, rows, min(part, TEST), self.kind, self.outcome)
        new = Segment.merged([new])
        return replace(
            self, log=(self.log.with_trained if part == TRAIN else self.log.with_newer)(new)
        )

    def segment_of(self, state: SharedState, rows: Rows) -> Segment:
        """Of rows whose times have been checked, in their order."""
        return _segment(self.plan, state, rows, TEST, self.kind, self.outcome, is_checked=True)

    @property
    def signals(self) -> list["Signals"]:
        return [self]

    def with_signals(self, signals: Iterator["Signals"]) -> "Signals":
        return next(signals)

    def doubts(self, state: SharedState, rows: Rows) -> Iterator[str]:
        """One user's events leave the crowd's counts as they are. Those of more stand for all."""
        rows = state.counted(rows)
        if len(rows.ids("user").counted().ids) < 2:
            return
        if (
            not self.log.of_events
            and rows.positive.all()
            and self.plan.hit_rate ** len(rows) < 1e-6
        ):
            yield (
                "has only clicks, or no label, so signals will overrate these users and items. "
                "Give the unclicked rows too, with their label."
            )
        elif self.plan.is_timed and rows.is_timed and len(times := self.log.base.times):
            newer = np.count_nonzero(rows.times > times[-1])
            start = times[-1] - min(rows.latest - times[-1], self.max_age)
            if (usual := len(times) - times.searchsorted(start)) > _FAR_FEWER * newer > 0:
                yield (
                    f"has {newer:,} newer rows, where the log has {usual:,} or more in as long a "
                    "time. Signals take them for all that has happened, so give every user's rows."
                )

    def trimmed(self, state: SharedState, rows: Rows, settings: VocabularySettings) -> Self:
        whole, known = self.log.whole, known_ids(state, settings)
        oldest = (
            rows.times.min() if rows.is_timed else 0
        ) - _HALF_LIVES_KEPT * self.plan.decay.longest
        keep = whole.times >= oldest
        for at, entity in ((USER, "user"), (ITEM, "item")):
            if entity in known:
                ids = whole.columns[at]
                keep &= (ids.among(known[entity]) >= 0) | (ids.codes < 0) | (whole.parts != TRAIN)
        kept = whole.filter(keep)
        if kept is self.log.base:
            return self
        return replace(self, log=SignalLog.of(kept, self.log.of_events, self.log.moments))

    def inputs(self, state: SharedState, query: Query) -> Inputs:
        return Inputs(numbers=self.reader(state, query))

    def reader(self, state: SharedState, query: Query) -> Reader:
        log = self.log if query.part == TEST else self.log.seen_by(query.part, query.rows.latest)
        names, moments = self.plan.columns, query.rows.moments()
        columns = [ids_of(look_up(query.holding(name), state.tables, name)) for name in names]
        lag, cuts = max(state.settings.history.lag_in_microseconds, self.delay), query.until
        limits = arrays.computed(
            len(cuts), lambda at: np.where(cuts[at] == NO_TIME, NO_TIME, cuts[at] - lag)
        )
        by_item = [name in query.varying for name in names]
        return Reader.of(self.plan, log, columns, by_item, limits, moments, lag)

    def families(self, schema: Schema, of: str = "") -> dict[str, Indices]:
        found = wording.families(self.plan, self.log.of_events)
        return {f"{_title(of)}: {name}": places for name, places in found.items()}

    def words(
        self, state: SharedState, query: Query, rows: Indices, items: Indices, of: str = ""
    ) -> dict[str, list[str]]:
        """`of` names the kind of event or the outcome, if these are not the usual signals."""
        values = [
            ids_of(look_up(query.holding(name), state.tables, name))
            .take(items if name in query.varying else rows)
            .series()
            .to_list()
            for name in self.plan.columns
        ]
        verb, hit = "saw", f"with {self.outcome.name}" if self.outcome else "positive"
        hit *= not (self.outcome.real if self.outcome else state.schema.real_labels)
        if self.log.of_events:
            verb, hit = f"had {of!r} on" if of else "chose", ""
        found = wording.sentences(self.reader(state, query), rows, items, values, verb, hit)
        return {f"{_title(of)}: {name}": said for name, said in found.items()}

    def save(self) -> Saved:
        facts: dict[str, Any] = {"plan": self.plan.model_dump(mode="json")}
        facts["moments"] = list(self.log.moments)
        facts |= {} if self.kind is None else {"label": self.kind}
        facts |= {"outcome": self.outcome.model_dump(), "delay": self.delay} if self.outcome else {}
        return Saved(facts, self.log.whole.stored())

    @classmethod
    def load(
        cls, facts: dict[str, Any] | None, frames: Iterable[pl.DataFrame], schema: Schema
    ) -> Self | None:
        if facts is None:
            return None
        plan = Plan.model_validate(facts["plan"])
        segment = Segment.from_stored(frames, len(plan.columns))
        of_events = schema.events or "label" in facts
        log = SignalLog.of(segment, of_events, tuple(facts["moments"]))
        outcome = Outcome.model_validate(facts["outcome"]) if "outcome" in facts else None
        return cls(plan, log, facts.get("label"), outcome, facts.get("delay", 0))


def _title(of: str) -> str:
    return f"signals of {of}" if of else "signals"


def _segment(
    plan: Plan, state: SharedState, rows: Rows, part: int, kind: int | None,
    outcome: Outcome | None, is_checked: bool = False,
) -> Segment:  # fmt: skip
    """In the order of the rows. Each keeps the attributes that its item has now."""
    rows = state.counted(rows) if kind is None else rows.with_other_kinds
    if state.schema.events:
        rows = rows.filter(rows.positive)
    if plan.is_timed and not rows.is_timed:
        rows = rows.filter(rows.times != NO_TIME)
    may_stray = plan.is_timed and len(rows) and not is_checked
    if may_stray and rows.latest > (last := plan.last_plausible(rows)):
        rows = rows.filter(rows.times <= last)
    if kind is not None:
        rows = rows.filter(np.asarray(rows.labels) == kind)
    if outcome is not None:
        rows = rows.filter(~np.isnan(rows.outcome(outcome)))
    sizes = rows.impressions
    return Segment(
        tuple(ids_of(look_up(rows, state.tables, name)).compacted() for name in plan.columns),
        rows.times if plan.is_timed else np.zeros(len(rows), np.int64),
        rows.positive if outcome is None else rows.outcome(outcome) > 0,
        arrays.constant(len(rows), part, np.int8),
        None if sizes is None else arrays.computed(len(rows), lambda at: sizes[at].astype("f4")),
    )
