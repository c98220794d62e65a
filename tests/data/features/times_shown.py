"""A toy feature, whole in this file: how often the user was shown the candidate before.

It counts unclicked rows, and depends on both the user and the candidate.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from reclick.data.features.base import Feature, Inputs, Saved


def _frame(rows):
    ids = {entity: rows.ids(entity).series().cast(pl.String) for entity in ("user", "item")}
    return pl.DataFrame(ids | {"time": np.array(rows.times)})


@dataclass(frozen=True)
class TimesShown(Feature):
    shown: pl.DataFrame

    width = 1
    keeps_events = True

    @classmethod
    def fit(cls, state, parts):
        return cls(pl.concat(map(_frame, parts.values())))

    def with_events(self, state, rows, part):
        return TimesShown(pl.concat([self.shown, _frame(rows)]).unique(maintain_order=True))

    def inputs(self, state, query):
        users = query.rows.ids("user").series().cast(pl.String)
        items, moments = query.items.ids("item").series().cast(pl.String), query.rows.moments()

        def numbers(rows, candidates):
            asked = {"user": users[rows], "item": items[candidates], "now": moments[rows]}
            pairs = pl.DataFrame(asked).with_row_index().join(self.shown, on=["user", "item"])
            earlier = pairs.filter(pl.col("time") < pl.col("now"))["index"].to_numpy()
            return np.bincount(earlier, minlength=len(rows))[:, None].astype(np.float32)

        return Inputs(numbers=numbers)

    def save(self):
        return Saved({}, [self.shown])

    @classmethod
    def load(cls, facts, frames, schema):
        return None if facts is None else cls(pl.concat(frames))
