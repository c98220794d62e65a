"""The signals of a batch: sums as of each row's moment, and the numbers that a network gets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reclick.arrays import Array, Indices
from reclick.arrays.kernels import first_not_below
from reclick.data.signals import counts, neighbours, visits
from reclick.data.signals.log import SignalLog
from reclick.data.signals.plan import Plan
from reclick.data.signals.segment import ITEM, USER
from reclick.data.store.columns import NO_TIME, IdColumn
from reclick.jit import kernel

LONGEST_OWN_RUN = 1024
_BEFORE_ALL = -(2**62)
_SIMILARITY_UNIT = 1e-3
_PER_CENT = 100
_LINE = 16


class Sums(NamedTuple):
    """Before any transform. Each has one entry for each sample."""

    counts: Array
    """(keys, width, samples), as `Counts.add_to` fills it."""
    totals: Array
    """The same for all rows together."""
    neighbours: Array
    visits: Array
    ages: Array
    """How old the crowd's newest row is."""


@dataclass(frozen=True)
class Reader:
    """A `PairInput`. A row sees the log's rows before its limit.

    Sums are decayed to the newest row that is seen, so they keep their scale however old that is.
    For the crowd's keys, that is the newest row of another user. A user's own fresh events then
    cannot make a day-old model take its other counts for fresh.
    """

    plan: Plan
    log: SignalLog
    codes: Sequence[Sequence[Indices]]
    """For each segment, the query's columns as that segment numbers them."""
    by_item: Sequence[bool]
    """For each column, whether the candidates hold it."""
    limits: Array
    moments: Array
    lists: Indices
    lag: int

    @classmethod
    def of(
        cls, plan: Plan, log: SignalLog, columns: Sequence[IdColumn], by_item: Sequence[bool],
        limits: Array, moments: Array, lag: int,
    ) -> "Reader":  # fmt: skip
        codes = [
            [each.segment.codes(at, ids) for at, ids in enumerate(columns)] for each in log.segments
        ]
        return cls(
            plan, log, codes, by_item, limits, moments, log.lists_for(columns[USER], limits), lag
        )

    def __call__(self, rows: Indices, items: Indices) -> NDArray[np.float32]:
        return _standardised(self.numbers(self.sums(rows, items)), *self._standard)

    @cached_property
    def _standard(self) -> tuple[Array, Array, Array]:
        plan = self.plan
        mean, deviation = np.array([plan.mean, plan.deviation], np.float32)
        return np.array(plan.kept, np.intp), mean, 1 / deviation

    def _asked(self, rows: Indices, items: Indices) -> tuple[list[list[Indices]], Array, Array]:
        """Each segment's codes, and the times of the newest row and of another user's newest."""
        plan, limits = self.plan, self.limits[rows]
        codes = [
            [
                each[items if by_item else rows]
                for each, by_item in zip(own, self.by_item, strict=True)
            ]
            for own in self.codes
        ]
        newest, others = np.full((2, len(rows)), _BEFORE_ALL if plan.is_timed else 0)
        for each, own in zip(self.log.segments, codes, strict=True) if plan.is_timed else ():
            times, users = each.segment.sorted_by(())[0].times, each.segment.columns[USER].codes
            _raise_clocks(times, users, own[USER], limits, newest, others)
        return codes, newest, others

    def tallies(
        self, rows: Indices, items: Indices, sums: Sums
    ) -> list[tuple[Array, Array, Array]]:
        """For each key: its rows and its hits with no decay, and the time of its last row."""
        codes, newest, others = self._asked(rows, items)
        zeros, scales, found = np.zeros(len(rows), np.int32), self.plan.decay.scales, []
        for key, decayed in zip(self.plan.keys, sums.counts, strict=True):
            now, totals = newest if USER in key else others, np.zeros((2, len(rows)))
            for each, own in zip(self.log.segments, codes, strict=True):
                first, second = (*(own[at] for at in key), zeros, zeros)[:2]
                totals += each.counts(key, self.plan.decay).tally(first, second, now)
            seen, hits = totals if self.plan.is_timed else decayed[[0, scales]]
            found.append((seen, hits, now - decayed[2 * scales + 1].astype(np.float64)))
        return found

    def sums(self, rows: Indices, items: Indices) -> Sums:
        plan, size, (codes, newest, others) = self.plan, len(rows), self._asked(rows, items)
        keys, lists = plan.summed, self.lists[rows]
        read = np.unique(lists[lists >= 0]).tolist() if plan.has_neighbours else []
        self.log.index(keys, plan.decay, read)
        found, zeros = counts.blank(size, len(keys), plan.decay), np.zeros(size, np.int32)
        for each, own in zip(self.log.segments, codes, strict=True):
            for key, out in zip(keys, found, strict=True):
                first, second = (*(own[at] for at in key), zeros, zeros)[:2]
                now = newest if USER in key else others
                each.counts(key, plan.decay).add_to(out, first, second, now)
        if not plan.is_timed:
            # Nothing says which rows came first, so the user's own with this item are left out.
            found[:-1] = np.maximum(found[:-1] - found[-1], 0)
            found[:, -counts.RECENCIES :] = 0
        moments = self.moments[rows]
        ages = np.where(
            moments == NO_TIME, self.lag, np.minimum(moments, -_BEFORE_ALL - 1) - others
        )
        near = self._near(codes, lists, read, newest)
        return Sums(found[:-1], found[-1], near, self._visits(codes, newest), ages)

    def _visits(self, codes: list[list[Indices]], now: Array) -> Array:
        sums, after = np.zeros((len(now), visits.SUMS), np.float32), np.zeros(len(now), np.int64)
        if self.plan.has_visits:
            users = [own[USER] for own in codes]
            newest = self.log.newest_positives(users, now, visits.MOST_EVENTS)
            for each, runs, starts, stops in newest:
                events = each.profiles(self.log.base), runs.times, starts, stops
                visits.add_visits(*events, codes[0][ITEM], self.plan.unit, after, sums)
        return sums

    def _near(
        self, codes: list[list[Indices]], lists: Indices, read: list[int], now: Array
    ) -> Array:
        """`read` has the distinct `lists`."""
        plan, log = self.plan, self.log
        near = np.zeros((len(lists), neighbours.SUMS), np.float32)
        if not plan.has_neighbours:
            return near
        most = neighbours.PROFILE_LENGTH if plan.is_timed else NO_TIME
        users = [own[USER] for own in codes]
        for each, runs, starts, stops in log.newest_positives(users, now, most):
            profiles = each.profiles(log.base)
            for at in read:
                some = np.flatnonzero(lists == at)
                sums, half_life = near[some], max(plan.max_age / 2, 1.0)
                asked = starts[some], stops[some], now[some], half_life, codes[0][ITEM][some]
                log.neighbours(at).add_to(sums, profiles, runs.times, *asked)
                near[some] = sums
        return near

    @property
    def of_hits(self) -> Indices:
        """The places among `numbers` of those that depend on which rows are hits."""
        size, keys = len(self.plan.keys) * self.plan.decay.scales, np.arange(len(self.plan.keys))
        return np.append(size + np.arange(size), 2 * size + (keys + 1) * counts.RECENCIES - 1)

    def numbers(self, sums: Sums) -> NDArray[np.float32]:
        """(numbers, samples): logarithms of counts, of rates over the usual one, and of times."""
        plan, scales = self.plan, self.plan.decay.scales
        seen, hits, recencies = np.split(sums.counts, [scales, 2 * scales], axis=1)
        unit = plan.unit
        # A rate is smoothed by one hit.
        rates, amounts = (hits + 1) / (seen * plan.hit_rate + 1), seen + 1
        similar = sums.neighbours[:, :3].T / _SIMILARITY_UNIT
        extras = [similar[0], similar[2]]
        if plan.is_timed:
            volumes = np.array(plan.volumes, np.float32)[:, None]
            to_usual = volumes / (sums.totals[:scales] + volumes / 10)
            for at, key in enumerate(plan.keys):
                if USER not in key:
                    # The crowd's counts are shares of all rows, which hold when traffic changes.
                    amounts[at] = seen[at] * to_usual + 1
                elif key[1:] and self.log.of_events:
                    rates[at] = 1 + _PER_CENT * seen[at] / (seen[plan.keys.index((USER,))] + 1e-12)
            extras += list(similar[:2] / np.maximum(sums.neighbours[:, 3:].T, 1e-30))
        else:
            # An ID's embedding learns its total, so a rate without the row gives its label away.
            rates[:] = 1
        if plan.has_visits:
            extras += visits.numbers_of(sums.visits)
        if plan.is_timed and not self.log.of_events:
            ages = np.clip(sums.ages, 0, plan.max_age + self.lag)
            extras += [ages / unit, ages / max(plan.max_age, 1)]
        times = np.minimum(recencies, 2 * plan.decay.longest) / unit + 1
        blocks = [
            each.reshape(len(each) * each.shape[1], len(sums.ages))
            for each in (amounts, rates, times)
        ]
        out = np.concatenate([*blocks, np.array(extras) + 1], dtype=np.float32)
        return np.log(out, out=out)


@kernel
def _standardised(numbers: Array, kept: Array, mean: Array, scale: Array) -> Array:
    """From (numbers, samples) to (samples, kept), a cache line of samples at a time."""
    out = np.empty((numbers.shape[1], len(kept)), np.float32)
    for first in range(0, len(out), _LINE):
        for at in range(len(kept)):
            own, shift, factor = np.uint64(kept[at]), mean[at], scale[at]
            for row in range(np.uint64(first), np.uint64(min(first + _LINE, len(out)))):
                out[row, at] = (numbers[own, row] - shift) * factor
    return out


@kernel
def _raise_clocks(
    times: Array, users: Array, asking: Array, limits: Array, newest: Array, others: Array
) -> None:
    """To the times of the newest row before each limit, and of the newest by another user."""
    last, other = -1, -1
    for row in range(len(limits)):
        if row == 0 or limits[row] != limits[row - 1] or asking[row] != asking[row - 1]:
            other = last = first_not_below(times, 0, len(times), limits[row]) - 1
            while (
                other >= 0 and users[other] == asking[row] >= 0 and last - other < LONGEST_OWN_RUN
            ):
                other -= 1
        if last >= 0:
            newest[row] = max(newest[row], times[last])
        if other >= 0:
            others[row] = max(others[row], times[other])
