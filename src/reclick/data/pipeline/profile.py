"""How a model's inputs were spread in training, and how far other rows are from that."""

from collections.abc import Iterable, Iterator
from typing import Self

import numpy as np

from reclick.arrays import Array
from reclick.config import Config
from reclick.data.batches.samples import Samples
from reclick.data.pipeline.pipeline import Pipeline
from reclick.data.state.encoder import UNKNOWN

_ROWS_SAMPLED = 50_000
_MOST_VALUES = 50
_BINS_OF_A_NUMBER = 10
_WEIGHT_OF_A_PERIOD = 0.3
_LARGE_DRIFT = 0.3
_FEWEST_ROWS = 200
_MISSING = -1e30


class Spread(Config):
    """Bin i holds the encoded values up to and including edge i. The first has the missing ones."""

    edges: tuple[float, ...]
    shares: tuple[float, ...] = ()

    def counts(self, values: Array) -> Array:
        return np.bincount(np.searchsorted(self.edges, values), minlength=len(self.edges) + 1)


class Profile(Config):
    """Of numbers and of categories with few values. Other IDs are new every day."""

    columns: dict[str, Spread] = {}  # noqa: RUF012

    def after(self, pipeline: Pipeline, samples: Samples) -> Self:
        """With these training samples. Edges never move, and a period moves the shares a part."""
        if self.columns and len(samples) < _FEWEST_ROWS:
            return self
        columns = dict(self.columns)
        for name, values in _values(samples, self.columns or _profiled(pipeline)):
            old = columns.get(name) or Spread(edges=_edges(pipeline, name, values))
            shares = old.counts(values) / len(values)
            if old.shares:
                shares = np.array(old.shares) + _WEIGHT_OF_A_PERIOD * (shares - old.shares)
            columns[name] = Spread(edges=old.edges, shares=tuple(shares.round(6).tolist()))
        return type(self)(columns=columns)


class Drift:
    """Counts scored rows against a profile. Older rows fade, so that about `memory` count."""

    def __init__(self, profile: Profile, memory: float = np.inf) -> None:
        self._profile, self._memory = profile, memory
        self._counts: dict[str, Array] = {}
        self._witnesses = 0

    def add(self, samples: Samples) -> Self:
        for name, values in _values(samples, self._profile.columns):
            left = self._counts.get(name, 0) * np.exp(-len(samples) / self._memory)
            counts = self._profile.columns[name].counts(values) * (len(samples) / len(values))
            self._counts[name] = left + counts
        # One user's rows share their context, so they say little about everybody's.
        users = np.full(len(samples), -1) if samples.users is None else samples.users
        users = users[_some(samples)]
        self._witnesses += len(np.unique(users[users >= 0])) + int(np.sum(users < 0))
        return self

    @property
    def distances(self) -> dict[str, float]:
        """For each column, the share of rows that would have to change to match training."""
        return {
            name: float(
                np.abs(counts / counts.sum() - self._profile.columns[name].shares).sum() / 2
            )
            for name, counts in list(self._counts.items())
        }

    def warnings(self, where: str) -> list[str]:
        return [
            f"Column {name!r} has drifted{where}: {self._how(name, distance)}. "
            "Check its source and its unit."
            for name, distance in self.distances.items()
            if distance > _LARGE_DRIFT + (len(self._counts[name]) / self._witnesses) ** 0.5 / 2
        ]

    def _how(self, name: str, distance: float) -> str:
        counts, usual = self._counts[name], self._profile.columns[name].shares[0]
        if abs((share := counts[0] / counts.sum()) - usual) > distance / 2:
            return f"{share:.0%} of its values are missing or new, against {usual:.0%} in training"
        return f"{distance:.0%} of its values would have to change to be spread as in training"


def _profiled(pipeline: Pipeline) -> list[str]:
    sizes = pipeline.encoder.sizes
    return [
        c.name
        for c in pipeline.schema.given
        if c.role in ("number", "vector")
        or (c.role == "category" and sizes[c.name] <= _MOST_VALUES)
    ]


def _edges(pipeline: Pipeline, name: str, values: Array) -> tuple[float, ...]:
    if pipeline.schema[name].role == "category":
        return tuple(map(float, range(pipeline.encoder.sizes[name])))
    missing = float(UNKNOWN) if values.dtype.kind in "iu" else _MISSING
    known, steps = values[values > missing], np.arange(1, _BINS_OF_A_NUMBER) / _BINS_OF_A_NUMBER
    inner = np.quantile(known, steps, method="lower").tolist() if len(known) else []
    # A value that fills many steps gets a bin of its own.
    below = np.nextafter(inner, -np.inf).tolist() if len(set(inner)) < len(inner) else []
    return tuple(sorted({missing, *map(float, inner), *below}))


def _some(samples: Samples) -> slice:
    return slice(None, None, len(samples) // _ROWS_SAMPLED + 1)


def _values(samples: Samples, names: Iterable[str]) -> Iterator[tuple[str, Array]]:
    """Without sampled negatives. A vector stands for its length, which a change of unit moves."""
    places = np.arange(len(samples))[_some(samples)]
    if samples.catalogue is not None:
        places = places[~(samples.labels[places] == 0).all(axis=1)]
    for name in names if len(places) else ():
        column, at = samples.by_row.get(name), samples.rows
        if samples.items is not None and name in samples.by_item:
            column, at = samples.by_item[name], samples.items
        assert isinstance(column, np.ndarray)
        values = column[at[places]]
        if values.ndim > 1:
            sizes = values[:, 0] if values.shape[1] == 2 else np.linalg.norm(values, axis=1)
            values = np.where(values[:, -1] > 0, _MISSING, sizes.astype(np.float64))
        yield name, values
