"""Which signals a log gets. Keys and time scales follow from its training rows."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from reclick import arrays
from reclick.config import Config
from reclick.data.parse.times import CALENDAR_TIMES_FROM, DAY
from reclick.data.schema.names import name_order
from reclick.data.signals.counts import Decay
from reclick.data.signals.segment import ITEM, PAIR, USER, Key
from reclick.data.state.relevance import helpful_attributes
from reclick.data.state.shared import SharedState
from reclick.data.store.columns import ids_of
from reclick.data.store.rows import Rows

_MOST_ATTRIBUTES = 4
_MOST_CONTEXTS = 2
_MOST_CONTEXT_VALUES = 50
_SCALES = 5
_TIMES_SAMPLED = 100_000
_USUAL_END = 0.995


class Plan(Config):
    columns: tuple[str, ...]
    """The user, the item, and the other columns that keys are made of."""
    keys: tuple[Key, ...]
    decay: Decay
    """In microseconds, or in rows where the log has only an order."""
    is_timed: bool
    max_age: int
    """Training rows read their features as of a drawn age, up to this."""
    hit_rate: float = 0.5
    """What the rate of a key with few rows is drawn towards."""
    volumes: tuple[float, ...] = ()
    """For each half-life, the usual decayed sum of all rows. The crowd's sums are scaled to it."""
    has_neighbours: bool = True
    has_visits: bool = False
    kept: tuple[int, ...] = ()
    """The places of the numbers that vary, with their `mean` and `deviation`."""
    mean: tuple[float, ...] = ()
    deviation: tuple[float, ...] = ()

    @classmethod
    def of(cls, state: SharedState, rows: Rows) -> Self:
        attributes = helpful_attributes(rows, state.tables, coarse_only=True)[:_MOST_ATTRIBUTES]
        contexts = [] if state.schema.events or not rows.is_timed else _telling_contexts(rows)
        columns = (state.keys["user"], state.keys["item"], *attributes, *contexts)
        of_item, of_row = (list(map(columns.index, each)) for each in (attributes, contexts))
        keys: list[Key] = [(ITEM,), *((at,) for at in of_item)]
        if not rows.is_timed:
            # A row's own list is its past. The user's other rows would hold its future.
            has_lists = any(c.history_of == columns[ITEM] for c in state.schema.given)
            return cls(
                columns=columns, keys=tuple(keys), decay=Decay(1.0, 1, 1), is_timed=False,
                max_age=0, has_neighbours=not has_lists,
            )  # fmt: skip
        keys += [(ITEM, at) for at in of_row]
        keys += [(USER,), PAIR, *((USER, at) for at in (*of_item, *of_row))]
        decay, max_age = _time_scales(rows)
        returns = state.schema.events and state.log is not None and state.log.repeats_in_training
        return cls(
            columns=columns, keys=tuple(keys), decay=decay, is_timed=True, max_age=max_age,
            has_visits=returns,
        )  # fmt: skip

    def of_one_kind(self) -> Self:
        """Fewer keys, since each kind of event has its own: the item, the user, and their pairs."""
        # The third column is the item's best category, if it has any.
        count = 3 if (2,) in self.keys else 2
        keys = ((ITEM,), (USER,), PAIR, (USER, 2))[: count + 1]
        own = {"columns": self.columns[:count], "keys": keys}
        return self.model_copy(update=own).without_neighbours()

    def without_neighbours(self) -> Self:
        return self.model_copy(update={"has_neighbours": False, "has_visits": False})

    def last_plausible(self, rows: Rows) -> int:
        """A later time is a stray one. As the newest of the log, it would fade every count."""
        return usual_end(rows) + round(self.decay.longest)

    @property
    def unit(self) -> float:
        """The shortest time that matters."""
        return self.decay.half_lives[-1] / 8

    @property
    def summed(self) -> list[Key]:
        """The keys, and then all rows together, or without times the pair that is left out."""
        return [*self.keys, () if self.is_timed else PAIR]

    def name_of(self, key: Key) -> str:
        return " x ".join(self.columns[at] for at in key)


def usual_end(rows: Rows) -> int:
    """The newest time, but for a few that may be stray."""
    return int(np.quantile(_some_times(rows), _USUAL_END, method="higher"))


def _some_times(rows: Rows) -> arrays.Array:
    return rows.times[:: max(len(rows) // _TIMES_SAMPLED, 1)]


def _time_scales(rows: Rows) -> tuple[Decay, int]:
    """By quantiles, so that neither stray times nor a slow start stretch them."""
    middle, earlier, end = np.quantile(_some_times(rows), [0.5, 0.87, _USUAL_END]).tolist()
    span, period = max(2 * (end - middle), 1.0), max(end - earlier, 1.0)
    if rows.schema.events:
        return Decay(2 * span, 2, _SCALES), round(period)
    # Impressions turn over within minutes, and a model that is updated nightly is a day behind.
    day = DAY if end >= CALENDAR_TIMES_FROM else 0
    return Decay(2 * span, 3, _SCALES), round(min(max(period, day), span / 3))


def _telling_contexts(rows: Rows) -> Sequence[str]:
    """The rows' own categories with few values, by how much their click rates differ."""
    positive, spread = rows.positive, {}
    for column in rows.schema.given:
        if column.role == "category" and not column.describes and rows.has(column.name):
            ids = ids_of(rows.column(column.name))
            if 1 < len(ids.keys) <= _MOST_CONTEXT_VALUES:
                shown, hits = (arrays.tally(ids.codes, len(ids.keys), e) for e in (None, positive))
                if (sizes := rows.impressions) is not None:
                    shown, hits = (np.bincount(ids.codes + 1, e) for e in (sizes, sizes * positive))
                expected = np.maximum(shown * hits.sum() / shown.sum(), 1)
                # Chi-squared, less what chance alone would mostly stay under.
                spread[column.name] = ((hits - expected) ** 2 / expected).sum() - 4 * len(ids.keys)
    telling = sorted(
        (n for n in spread if spread[n] > 0), key=lambda n: (-spread[n], name_order(n))
    )
    return telling[:_MOST_CONTEXTS]
