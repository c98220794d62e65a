"""`--schedule auto`: a race between the cures for overfitting, judged on the validation rows.

Each trial is one cure at one strength, trained from the start. The next pass always goes to the
trial with the most promise, and one that cannot catch up gets no more.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf

from reclick.data import Pipeline
from reclick.embeddings.settings import Remedies
from reclick.model.parts import Trial
from reclick.training.progress import PassResult
from reclick.training.schedules import Pass
from reclick.training.settings import TrainingSettings
from reclick.training.stopping import Results, ensemble_extras, is_out_of_time

_FEWEST_PASSES = 2
_BUDGET_FOR_ALL = 8
_GAINS_TO_COME = 3
"""A trial's gains shrink from pass to pass. Those to come may add up to so many of its last."""
_STEP = 3
"""The factor between the strengths that are tried."""
_MOST_STEPS = 3
_RATE_CUT = 0.3
_FEW_ROWS_AN_ID = 20
_THIN_STRENGTH = 10
# As shares of the metric.
_NEGLIGIBLE = 2e-4
_NOISE = 1e-3


@dataclass
class _Runner:
    """A trial, and how it has done."""

    cure: str
    """`meda`, `direct`, or the setting that decays the tables."""
    strength: float = 0.0
    thin: tuple[str, ...] = ()
    """The columns whose decay is stronger, or which are left out where there is no decay."""
    passes: list[PassResult] = field(default_factory=list)
    gain: float = 0.0
    """That of its last pass, over its best before."""
    failures: int = 0
    waits: bool = False
    is_owed_a_cut: bool = False
    """Whether it gets its rate cut even when it lags, as a cure that starts worst may need."""

    @property
    def trial(self) -> Trial:
        name = f"{self.cure} {self.strength:.3g}" if self.strength else self.cure
        remedies: dict[str, object] = {self.cure: self.strength} if self.strength else {}
        columns = self.thin[0] if len(self.thin) == 1 else f"{len(self.thin)} columns"
        if self.thin and self.strength:
            name += f", {columns} x{_THIN_STRENGTH}"
            remedies["strengths"] = dict.fromkeys(self.thin, _THIN_STRENGTH)
        elif self.thin:
            name, remedies["muted"] = f"{name} without {columns}", list(self.thin)
        return Trial(name=name, remedies=remedies)


@dataclass
class Search:
    results: Results
    settings: TrainingSettings
    stated: Remedies
    thin: tuple[str, ...]
    """The columns with so few rows for each ID that they may do harm, the thinnest first."""
    runners: list[_Runner] = field(default_factory=list)

    def passes(self) -> Iterator[Pass]:
        """The first is one ordinary epoch, so the best of them is never worse than that."""
        meda, settings = _Runner("meda"), self.settings
        # Where nearly every pass must be a member, none may be one that has overfitted.
        if settings.epochs is not None and settings.epochs < 2 * settings.ensemble:
            self.runners.append(meda)
        else:
            yield from self._race_the_cures(meda)
            yield from self._try_thin_columns()
            yield from self._tune_strength()
        # MEDA can use any number of passes.
        if settings.epochs is None:
            for _ in ensemble_extras(self.results, settings):
                yield from self._advance(meda)
        while len(self.results) < (settings.epochs or 0):
            yield from self._advance(meda)

    def _race_the_cures(self, meda: _Runner) -> Iterator[Pass]:
        *slower, fastest = self._rivals()
        if not _FEWEST_PASSES < self._passes_left() < _BUDGET_FOR_ALL:
            yield from self._race(meda, *slower, fastest)
            return
        # Too few passes to start everything, so the cure that starts fastest goes first.
        self.runners.append(meda)
        yield from self._advance(meda)
        meda.waits = True
        yield from self._race(fastest)
        meda.waits = False
        yield from self._race()
        yield from self._race(*slower)

    def _try_thin_columns(self) -> Iterator[Pass]:
        """The thinnest alone, and then all of them."""
        if self.thin and not (self.stated.muted or self.stated.strengths):
            leader = self._leader()
            for columns in dict.fromkeys([self.thin[:1], self.thin]):
                yield from self._race(_Runner(leader.cure, leader.strength, columns))

    def _rivals(self) -> list[_Runner]:
        if self.stated.lazy_l2 or self.stated.staleness:
            return [_Runner("direct")]
        first = self.settings.auto
        return [
            _Runner("lazy_l2", first.lazy_l2, is_owed_a_cut=True),
            _Runner("staleness", first.staleness),
        ]

    def _race(self, *entering: _Runner) -> Iterator[Pass]:
        if entering and self.runners and self._passes_left() < _FEWEST_PASSES:
            return
        self.runners += entering
        while not self.results.passes or self._passes_left() > 0:
            runner = max(self.runners, key=self._promise)
            if self._promise(runner) <= self._merit_to_beat():
                return
            yield from self._advance(runner)

    def _tune_strength(self) -> Iterator[Pass]:
        """Walk the best decay's strength up or down for as long as that helps."""
        decays = [each for each in self.runners if each.strength and each.passes]
        if not decays:
            return
        start = best = max(decays, key=self._merit)
        # A trial that fell soon after its peak needs more of the cure.
        peak = self.results.best(start.passes).epoch
        for factor in (_STEP, 1 / _STEP) if peak <= 4 else (1 / _STEP, _STEP):
            for _ in range(_MOST_STEPS):
                rival = _Runner(best.cure, best.strength * factor, best.thin)
                yield from self._race(rival)
                if self._merit(rival) <= self._merit(best):
                    break
                best = rival
            if best is not start:
                return

    def _advance(self, runner: _Runner) -> Iterator[Pass]:
        """One more pass. A trial is done at its second failure to improve."""
        before = self._merit(runner)
        live = (each for each in self.runners if each.cure == "meda" or each.failures < 2)
        start, epoch = self._start(runner)
        yield Pass(
            epoch,
            bank_start="fresh" if runner.cure == "meda" else "kept",
            rate=_RATE_CUT if runner.failures and runner.cure != "meda" else 1.0,
            trial=runner.trial,
            after=start,
            keeping=frozenset({0, *(number for each in live for number in self._needs(each))}),
        )
        runner.passes.append(last := self.results.last)
        runner.gain = self.results.merit(last) - before
        runner.failures += before > -inf and runner.gain <= _NEGLIGIBLE * abs(before)

    def _start(self, runner: _Runner) -> tuple[int, int]:
        """The pass that a trial goes on from, and its next epoch. A rate cut starts at the peak."""
        if not runner.passes:
            return 0, 1
        start = runner.passes[-1]
        if runner.cure != "meda" and runner.failures == 1 and start.rate == 1:
            start = self.results.best(runner.passes)
        return start.number, len(runner.passes) + 1

    def _needs(self, runner: _Runner) -> set[int]:
        best = [self.results.best(runner.passes)] if runner.passes else []
        return {each.number for each in (*best, *runner.passes[-1:])}

    def _promise(self, runner: _Runner) -> float:
        if runner.failures >= 2 or runner.waits:
            return -inf
        if len(runner.passes) < _FEWEST_PASSES:
            return inf
        if runner.is_owed_a_cut and runner.failures and runner.passes[-1].rate == 1:
            return inf
        return self._merit(runner) + _GAINS_TO_COME * max(runner.gain, 0)

    def _merit(self, runner: _Runner) -> float:
        return max(map(self.results.merit, runner.passes), default=-inf)

    def _leader(self) -> _Runner:
        return max(self.runners, key=self._merit)

    def _merit_to_beat(self) -> float:
        best = self._merit(self._leader())
        return best - _NOISE * abs(best)

    def _passes_left(self) -> int:
        if self.settings.epochs is not None:
            return self.settings.epochs - len(self.results)
        if is_out_of_time(self.results, self.settings):
            return 0
        return self.settings.max_epochs - len(self.results)


def thin_columns(pipeline: Pipeline) -> tuple[str, ...]:
    """The columns of IDs with few rows each, but for those that a model cannot do without."""
    schema, vocabularies = pipeline.schema, pipeline.encoder.vocabularies
    needed = {schema.name_of("item"), *(column.history_of for column in schema.features)}
    if not schema.sequences and schema.events:
        needed.add(schema.name_of("user"))
    rows_an_id = {
        name: vocabulary.frame["count"].sum() / max(vocabulary.frame.height, 1)
        for name, vocabulary in vocabularies.items()
        if name not in needed
    }
    thin = sorted((rows, name) for name, rows in rows_an_id.items() if rows < _FEW_ROWS_AN_ID)
    return tuple(name for _, name in thin) if len(thin) < len(pipeline.encoder.sizes) else ()
