"""Each user's top k of the whole catalogue, a block of users at a time."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from reclick.api.runs import warn
from reclick.data import (
    NO_TIME,
    IdList,
    Ids,
    Notices,
    Rows,
    Source,
    check_event_attributes,
    ranks,
    read_id_list,
    read_time,
    refreshed,
)
from reclick.errors import InputError
from reclick.recommendation.recommender import Recommenders


class Recommendations(Iterator[pl.DataFrame]):
    """Frames of `user`, `item`, `rank` and `score`. Each is worked out when it is asked for."""

    def __init__(
        self, recommenders: Recommenders, users: Ids | None, *, k: int, time: Any,
        items: Ids | None, repeats: bool | None, shortlist: bool, order_by: str | None,
        events: Source | None, join: Source | None,
    ) -> None:  # fmt: skip
        if k < 1:
            raise InputError(f"k is {k}. Give 1 or more.")
        predictor, notices = recommenders.predictor, Notices()
        self._order = predictor.ordered_by(order_by).order
        pipeline = refreshed(predictor.pipeline, events, join, notices)
        self._items = None if items is None else read_id_list(pipeline, items, "item", notices)
        if self._items and any(
            self._items.rows.has(c.name) for c in pipeline.schema.attributes("item")
        ):
            pipeline = pipeline.with_tables([self._items.rows])
        check_event_attributes(pipeline)
        if pipeline is not predictor.pipeline:
            recommenders = Recommenders(replace(predictor, pipeline=pipeline))
        self._recommenders, self._k, self._whole = recommenders, k, not shortlist
        self.repeats = recommenders.has_repeats if repeats is None else repeats
        """Whether a user's past items may be recommended."""
        self._time = None if time is None else read_time(pipeline.schema, time)
        self._users = (
            IdList.of_keys(pipeline.schema, "user", recommenders.users)
            if users is None
            else read_id_list(pipeline, users, "user", notices)
        )
        self._note_guesses(notices)
        warn(notices.warnings + notices.notes, stacklevel=4)
        self.users, self.rows = len(self._users.rows), 0
        """How many users there are, and how many rows have been given so far."""
        self._frames = self._blocks()

    def __next__(self) -> pl.DataFrame:
        frame = next(self._frames)
        self.rows += frame.height
        return frame

    def _note_guesses(self, notices: Notices) -> None:
        pipeline, users = self._recommenders.predictor.pipeline, self._users.rows
        schema, known = pipeline.schema, {*pipeline.looked_up, *pipeline.keys.values()}
        absent = [c.name for c in schema.given if not (c.name in known or users.has(c.name))]
        for is_of_items, fix in ((False, "as columns of the users"), (True, "with --join")):
            if names := [name for name in absent if (name in schema.item_side) == is_of_items]:
                notices.note(
                    f"The model was trained on {', '.join(map(repr, names))}, which will count as "
                    f"unknown. To use the real values, give them {fix}."
                )
        has_lists = any(
            c.history_of == pipeline.keys["item"] and users.has(c.name) for c in schema.given
        )
        if not (self.repeats or has_lists or self._recommenders.has_events):
            notices.warn(
                "This model holds no events, so it cannot leave out a user's past items. "
                "Train it without signals=false and carry=false."
            )
        if self._time is None and users.has(time := schema.name_of("time")):
            notices.note(
                f"Each user's list is as of the user's own {time!r}. For one time, pass --time."
            )

    def _blocks(self) -> Iterator[pl.DataFrame]:
        """There is always one, so that no users still give the columns."""
        step = self._recommenders.users_at_once(self._k, self._whole, self._keys)
        for start in range(0, max(self.users, 1), step):
            rows = self._users.rows.take(slice(start, start + step))
            times = rows.times if self._time is None else np.full(len(rows), self._time)
            times = np.where(times == NO_TIME, self._recommenders.present, times)
            yield self._block(rows.with_times(times), self._users.written[start:])

    def _block(self, rows: Rows, written: pl.Series) -> pl.DataFrame:
        """Users whose times lie within the log have catalogues of their own."""
        frames, present = [], self._recommenders.present
        times = np.minimum(rows.times, present)
        for time in np.unique(times).tolist() or [present]:
            some = np.flatnonzero(times == time)
            recommender = self._recommenders.at(time, self._keys, self.repeats).in_order(
                self._order
            )
            top = recommender.top(rows.take(some), self._k, self._whole)
            items = recommender.rules.items if self._items is None else self._items.written
            columns = {
                "user": some[top.users],
                "item": items.gather(top.items),
                "rank": ranks(top.users) + 1,
                "score": recommender.predictor.finished(top.scores),
            }
            frames.append(pl.DataFrame(columns))
        frame = frames[0]
        if frames[1:]:
            frame = pl.concat(frames, how="vertical_relaxed").sort("user", "rank")
        return frame.with_columns(written.gather(frame["user"]).alias("user"))

    @cached_property
    def _keys(self) -> pl.Series | None:
        return None if self._items is None else self._items.rows["item"]
