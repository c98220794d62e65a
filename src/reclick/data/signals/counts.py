"""Decayed sums of any key as of any moment.

Rows lie sorted by key and time, and every eighth has its key's sums so far. So a (key, moment)
costs a binary search and a few multiplications, and all the arrays can be mapped.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from reclick import arrays
from reclick.arrays import Array, Indices
from reclick.data.signals.segment import Key, Runs, Segment, find_run, find_runs
from reclick.jit import inlined, kernel
from reclick.kernels.lanes import (
    FLOAT,
    LANES,
    at_least,
    load,
    prefetch,
    splat,
    store,
    where_positive,
)
from reclick.kernels.rows import address, exp, row_at

NEVER = np.float32(1e30)
"""The time since something that has not happened."""
RECENCIES = 3
"""Since the first row, the last row and the last hit."""

_STRIDE = 8
_AHEAD = 8
_LN2 = math.log(2)
_FLOOR = -52.0
"""An exponent below which a product with the least of the stored sums would be subnormal."""


class Decay(NamedTuple):
    """`scales` half-lives. Each is the one before, halved `halvings` times."""

    longest: float
    halvings: int
    scales: int

    @property
    def half_lives(self) -> list[float]:
        return [self.longest / 2 ** (self.halvings * at) for at in range(self.scales)]

    @property
    def width(self) -> int:
        """Of what `Counts.add_to` fills: the sums of rows, the sums of hits, and the recencies."""
        return 2 * self.scales + RECENCIES


class Summed(Protocol):
    def add_to(self, out: Array, first: Indices, second: Indices, now: Array) -> None: ...

    def tally(self, first: Indices, second: Indices, now: Array) -> Array: ...


@dataclass(frozen=True)
class Counts:
    runs: Runs
    hits: Array
    sizes: Array
    """How many impressions each row stands for. Empty if that is always one."""
    sums: Array
    last_hits: Indices
    decay: Decay

    @classmethod
    def of(cls, segment: Segment, key: Key, hits: Array, decay: Decay) -> "Counts":
        """`hits` marks the rows that a rate counts, such as the clicked ones."""
        runs, order = segment.sorted_by(key)
        hits, marks = arrays.plain(arrays.gather(hits, order)), len(segment) // _STRIDE
        sums = arrays.zeros(marks * 2 * decay.scales, np.float32).reshape(marks, 2 * decay.scales)
        last_hits = arrays.zeros(marks, np.int32)
        sizes = np.empty(0, np.float32)
        if segment.impressions is not None:
            sizes = arrays.plain(arrays.gather(segment.impressions, order))
        _accumulate(*runs, hits, sizes, *decay, sums, last_hits)
        return cls(runs, hits, sizes, sums, last_hits, decay)

    def add_to(self, out: Array, first: Indices, second: Indices, now: Array) -> None:
        """Add what rows up to and including `now` give to `out`, of shape (width, queries)."""
        rows = *self.runs, self.hits, self.sizes
        _add(*rows, self.sums, self.last_hits, *self.decay, first, second, now, out)

    def tally(self, first: Indices, second: Indices, now: Array) -> Array:
        """(2, queries): the rows and the hits up to and including `now`, with no decay."""
        return _tally(*self.runs, self.hits, self.sizes, first, second, now)


def blank(queries: int, keys: int, decay: Decay) -> Array:
    """(keys, width, queries), as for keys without a row."""
    out = np.zeros((keys, decay.width, queries), np.float32)
    out[:, -RECENCIES:] = NEVER
    return out


@inlined
def _faster(factor: float, halvings: int) -> float:
    """What is left at the next half-life. The floor keeps slow subnormal numbers away."""
    for _ in range(halvings):
        factor = factor * factor if factor > 1e-15 else 0.0
    return factor


@inlined
def _left(rates: Any, since: int) -> Any:
    """What is left at each half-life, of a row at the negative time `since`."""
    exponents = rates * splat(since)
    return where_positive(exponents - splat(_FLOOR), exp(at_least(exponents, splat(_FLOOR))))


@kernel
def _accumulate(
    offsets: Array, seconds: Array, times: Array, hits: Array, sizes: Array,
    longest: float, halvings: int, scales: int, sums: Array, last_hits: Array,
) -> None:  # fmt: skip
    totals, last_hit = np.zeros(2 * scales), -1
    for group in range(len(offsets) - 1):
        for at in range(offsets[group], offsets[group + 1]):
            factor = 0.0
            if at == offsets[group] or (len(seconds) and seconds[at] != seconds[at - 1]):
                last_hit = -1
            else:
                factor = np.exp2((times[at - 1] - times[at]) / longest)
            size = sizes[at] if len(sizes) else 1.0
            for scale in range(scales):
                totals[scale] = totals[scale] * factor + size
                totals[scales + scale] = totals[scales + scale] * factor + size * hits[at]
                factor = _faster(factor, halvings)
            last_hit = at if hits[at] else last_hit
            if at % _STRIDE == _STRIDE - 1:
                last_hits[at // _STRIDE] = last_hit
                for each in range(2 * scales):
                    sums[at // _STRIDE, each] = totals[each] if abs(totals[each]) > 1e-15 else 0.0


@kernel
def _add(
    offsets: Array, seconds: Array, times: Array, hits: Array, sizes: Array,
    sums: Array, last_hits: Array, longest: float, halvings: int, scales: int,
    firsts: Array, wanted: Array, nows: Array, out: Array,
) -> None:  # fmt: skip
    """A vector has a lane for each of the `scales`, which are 8 at most."""
    totals, start, stop, last_hit = np.zeros(scales + LANES, np.float32), 0, 0, -1
    for scale in range(scales):
        totals[scale] = _LN2 * (1 << halvings * scale) / longest
    rates = load(address(totals), LANES)
    starts, stops = find_runs(offsets, seconds, times, firsts, wanted, nows)
    for row in range(len(nows)):
        later = max(stops[min(row + _AHEAD, len(nows) - 1)] - 1, 0)
        prefetch(row_at(sums, max(later // _STRIDE - 1, 0)))
        prefetch(address(last_hits) + later // _STRIDE * 4)
        prefetch(address(times) + later * 8)
        prefetch(address(hits) + later)
        now = nows[row]
        # An event and its negatives come together, and share the user's keys.
        if starts[row] >= 0:
            start, stop = starts[row], stops[row]
            seen, hit = splat(0), splat(0)
            last_hit, rest = -1, max(stop - stop % _STRIDE, start)
            if rest > start:
                mark, left = rest // _STRIDE - 1, _left(rates, times[rest - 1] - now)
                last_hit = last_hits[mark]
                seen = left * load(row_at(sums, mark), scales)
                hit = left * load(row_at(sums, mark) + scales * FLOAT, scales)
            for at in range(rest, stop):
                left = _left(rates, times[at] - now) * splat(sizes[at] if len(sizes) else 1.0)
                last_hit = at if hits[at] else last_hit
                seen, hit = seen + left, hit + left * splat(np.float32(hits[at]))
            store(address(totals), LANES, seen)
            store(address(totals) + scales * FLOAT, LANES, hit)
        if stop > start:
            for each in range(2 * scales):
                out[each, row] += totals[each]
            at = 2 * scales
            oldest = now - times[start]
            out[at, row] = oldest if out[at, row] >= NEVER else max(out[at, row], oldest)
            out[at + 1, row] = min(out[at + 1, row], now - times[stop - 1])
            if last_hit >= 0:
                out[at + 2, row] = min(out[at + 2, row], now - times[last_hit])


@kernel
def _tally(
    offsets: Array, seconds: Array, times: Array, hits: Array, sizes: Array,
    firsts: Array, wanted: Array, nows: Array,
) -> Array:  # fmt: skip
    out = np.zeros((2, len(nows)))
    for row in range(len(nows)):
        start, stop = find_run(offsets, seconds, times, firsts[row], wanted[row], nows[row] + 1)
        for at in range(start, stop):
            size = sizes[at] if len(sizes) else 1.0
            out[0, row] += size
            out[1, row] += size * hits[at]
    return out
