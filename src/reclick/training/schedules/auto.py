"""`--schedule auto`: a race between regularisers and sets of inputs, judged on the validation rows.

Each trial is one method at one strength, trained from the start. The next pass always goes to the
trial that could end highest, and one that cannot catch up gets no more. A difference within the
noise of the validation rows is not followed up.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any, Literal

from reclick.data import Pipeline, in_name_order
from reclick.embeddings.settings import Regularisers
from reclick.model.state import StoredTrial
from reclick.training.results import PassResult, Results
from reclick.training.schedules.early_stop import ensemble_extras, is_out_of_time
from reclick.training.schedules.passes import Pass
from reclick.training.settings import TrainingSettings

Method = Literal["meda", "direct", "lazy_l2", "staleness"]
Without = Literal["IDs", "signals"]
METHODS: dict[Method, str] = {
    "meda": "MEDA",
    "direct": "direct training",
    "lazy_l2": "lazy L2",
    "staleness": "staleness decay",
}

_FEWEST_PASSES = 2
_BUDGET_FOR_ALL = 8
_GAINS_TO_COME = 3
"""A trial's gains shrink from pass to pass. Those to come may add up to so many of its last."""
_STEP = 3
"""The factor between the strengths that are tried."""
_MOST_STEPS = 3
_CLEAR_EFFECT = 3
"""In standard errors. Another strength changes only a part of what a decay does."""
_RATE_CUT = 0.3
_FEW_ROWS_AN_ID = 20
_THIN_STRENGTH = 10
_MOST_VALUES_OF_A_CATEGORY = 50
# These two are shares of the metric.
_NEGLIGIBLE = 2e-4
_NOISE = 1e-3


@dataclass
class Trial:
    """One way to train, and how it has done so far."""

    method: Method
    strength: float = 0.0
    """Set where the method is a setting that decays the tables."""
    thin: tuple[str, ...] = ()
    """The columns whose decay is stronger, or which are left out where there is no decay."""
    without: Without | None = None
    """The inputs that it leaves out. For `IDs`, those are its `thin` columns."""
    loss: dict[str, float] = field(default_factory=dict)
    """The settings of the loss that it changes."""
    passes: list[PassResult] = field(default_factory=list)
    gain: float = 0.0
    """How much its last pass improved on its best before."""
    failures: int = 0
    waits: bool = False
    fewest_passes: int = _FEWEST_PASSES
    is_owed_a_cut: bool = False
    """Whether it gets its rate cut even when it lags, as a method that starts worst may need."""

    @property
    def name(self) -> str:
        return self.method + self._details + self._of_the_loss

    @property
    def title(self) -> str:
        return METHODS[self.method] + self._details + self._of_the_loss

    @property
    def overrides(self) -> dict[str, Any]:
        """The settings of the embeddings that it changes."""
        if not self.strength:
            return {"muted": list(self.thin)} if self.thin else {}
        stronger = {"strengths": dict.fromkeys(self.thin, _THIN_STRENGTH)} if self.thin else {}
        return {self.method: self.strength, **stronger}

    @property
    def _of_the_loss(self) -> str:
        return "".join(f", {name} {value:.3g}" for name, value in self.loss.items())

    @property
    def _details(self) -> str:
        if self.without == "IDs":
            return " without IDs"
        columns = self.thin[0] if len(self.thin) == 1 else f"{len(self.thin)} columns"
        if not self.strength:
            details = f" without {columns}" if self.thin else ""
        else:
            details = f" {self.strength:.3g}" + f", {columns} x{_THIN_STRENGTH}" * bool(self.thin)
        return details + ", without signals" * (self.without == "signals")


@dataclass
class Search:
    results: Results
    settings: TrainingSettings
    stated: Regularisers
    thin: tuple[str, ...]
    """The columns with so few rows for each ID that they may do harm, the thinnest first."""
    ids: tuple[str, ...] = ()
    """The columns that signals could stand in for."""
    has_signals: bool = False
    of_the_loss: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    """Other values to try for settings of the loss, the one that matters most first."""
    trials: list[Trial] = field(default_factory=list)
    expected: list[list[Pass]] = field(default_factory=list)
    """In a race: for each trial that can still win, the passes that it would get next."""

    def passes(self) -> Iterator[Pass]:
        """The first is one ordinary epoch, so the best of them is never worse than that."""
        meda, settings = Trial("meda"), self.settings
        # If nearly every pass must join the ensemble, use MEDA alone: its passes do not overfit.
        if settings.epochs is not None and settings.epochs < 2 * settings.ensemble:
            self.trials.append(meda)
        else:
            later = dict(self.of_the_loss)
            if later and self._passes_left() >= 2 * _BUDGET_FOR_ALL:
                name = next(iter(later))
                yield from self._choose_objective(meda, name, later.pop(name))
                meda = self._leader()
            yield from self._race_the_methods(meda)
            yield from self._tune_loss(later)
            yield from self._try_thin_columns()
            yield from self._tune_strength()
            yield from self._try_without_signals()
        # Any passes that are still wanted go to MEDA, which more passes do not harm.
        if settings.epochs is None:
            for _ in ensemble_extras(self.results, settings):
                yield from self._advance(meda)
        while len(self.results) < (settings.epochs or 0):
            yield from self._advance(meda)

    def trial_of(self, result: PassResult) -> Trial:
        return next(trial for trial in self.trials if trial.name == result.trial)

    def _race_the_methods(self, meda: Trial) -> Iterator[Pass]:
        *slower, fastest = (replace(each, loss=meda.loss) for each in self._rivals())
        if meda.passes or not _FEWEST_PASSES < self._passes_left() < _BUDGET_FOR_ALL:
            yield from self._race(*[meda] * (not meda.passes), *slower, fastest)
            return
        # Too few passes to start everything, so the method that starts fastest goes first.
        self.trials.append(meda)
        yield from self._advance(meda)
        meda.waits = True
        yield from self._race(fastest)
        meda.waits = False
        yield from self._race()
        yield from self._race(*slower)

    def _choose_objective(self, meda: Trial, name: str, values: Sequence[float]) -> Iterator[Pass]:
        """Which method wins depends on the loss, so its main setting gets a short race first."""
        for trial in (meda, *(Trial("meda", loss={name: value}) for value in values)):
            self.trials.append(trial)
            for _ in range(_FEWEST_PASSES):
                yield from self._advance(trial)
            if trial is not meda and self._leader() is trial:
                break
        for trial in self.trials:
            trial.waits = trial is not self._leader()

    def _tune_loss(self, settings: Mapping[str, Sequence[float]]) -> Iterator[Pass]:
        """One setting after another. The first value that takes the lead is kept."""
        for name, values in settings.items():
            leader = self._leader()
            for value in values:
                rival = self._varied(leader, leader.thin, leader.without)
                rival.loss = leader.loss | {name: value}
                yield from self._race(rival)
                if self._leader() is rival:
                    break

    def _try_thin_columns(self) -> Iterator[Pass]:
        """Vary the leading trial for the thinnest column alone, and then for all thin ones."""
        leader = self._leader()
        if self.thin and not (self.stated.muted or self.stated.strengths or leader.without):
            for columns in dict.fromkeys([self.thin[:1], self.thin]):
                yield from self._race(self._varied(leader, columns))

    def _try_without_signals(self) -> Iterator[Pass]:
        """The members of an ensemble share their inputs, so none can do without them alone."""
        leader = self._leader()
        if self.has_signals and not leader.without and self.settings.ensemble == 1:
            yield from self._race(self._varied(leader, leader.thin, "signals"))

    def _varied(self, trial: Trial, thin: tuple[str, ...], without: Without | None = None) -> Trial:
        """Where further passes do not help, other inputs must show their worth in one."""
        fewest = _FEWEST_PASSES if self._has_a_lead() else 1
        return Trial(trial.method, trial.strength, thin, without, trial.loss, fewest_passes=fewest)

    def _rivals(self) -> list[Trial]:
        """The one that starts fastest comes last."""
        wanted = bool(self.ids) and not self.stated.muted
        without_ids = [Trial("direct", thin=self.ids, without="IDs")] * wanted
        if self.stated.lazy_l2 or self.stated.staleness:
            return [Trial("direct"), *without_ids]
        first = self.settings.auto
        return [
            Trial("lazy_l2", first.lazy_l2, is_owed_a_cut=True),
            Trial("staleness", first.staleness),
            *without_ids,
        ]

    def _race(self, *entering: Trial) -> Iterator[Pass]:
        if entering and self.trials and self._passes_left() < _FEWEST_PASSES:
            return
        self.trials += entering
        while not self.results.passes or self._passes_left() > 0:
            trial = max(self.trials, key=self._upper_bound)
            if self._upper_bound(trial) <= self._level_to_beat(trial):
                return
            self.expected = list(self._courses())
            yield from self._advance(trial)
            self.expected = []

    def _courses(self) -> Iterator[list[Pass]]:
        """In the order in which the race would run them as it stands, and within its budget."""
        left = self._passes_left()
        for trial in sorted(self.trials, key=self._upper_bound, reverse=True):
            if left > 0 and self._upper_bound(trial) > self._level_to_beat(trial):
                first = self._next_pass(trial)
                owed = range(first.epoch + 1, trial.fewest_passes + 1)
                course = [first, *(replace(first, epoch=each, after=None) for each in owed)]
                yield course[:left]
                left -= len(course)

    def _tune_strength(self) -> Iterator[Pass]:
        """Walk the best decay's strength up or down for as long as that helps."""
        decays = [each for each in self.trials if each.strength and each.passes]
        if not decays or self._leader().without or not self._has_a_lead():
            return
        start = best = max(decays, key=self._best_of)
        plain = max(self._best_of(each) for each in self.trials if not each.strength)
        if abs(self._best_of(start) - plain) < _CLEAR_EFFECT * self._noise_of(start):
            return
        # A trial that fell soon after its peak needs a stronger decay.
        peak = self.results.best(start.passes).epoch
        for factor in (_STEP, 1 / _STEP) if peak <= 4 else (1 / _STEP, _STEP):
            for _ in range(_MOST_STEPS):
                rival = Trial(best.method, best.strength * factor, best.thin, loss=best.loss)
                yield from self._race(rival)
                gain = self._best_of(rival) - self._best_of(best)
                if abs(gain) < self._noise_of(rival):
                    return
                if gain <= 0:
                    break
                best = rival
            if best is not start:
                return

    def _advance(self, trial: Trial) -> Iterator[Pass]:
        """One more pass. A trial is done at its second failure to improve."""
        before = self._best_of(trial)
        live = (each for each in self.trials if each.method == "meda" or each.failures < 2)
        keeping = frozenset({0, *(number for each in live for number in self._needs(each))})
        yield replace(self._next_pass(trial), keeping=keeping)
        trial.passes.append(last := self.results.last)
        trial.gain = self.results.objective(last) - before
        trial.failures += before > -inf and trial.gain <= _NEGLIGIBLE * abs(before)

    def _next_pass(self, trial: Trial) -> Pass:
        start, epoch = self._start(trial)
        return Pass(
            epoch,
            bank_start="fresh" if trial.method == "meda" else "kept",
            rate=_RATE_CUT if trial.failures and trial.method != "meda" else 1.0,
            trial=StoredTrial(name=trial.name, remedies=trial.overrides, loss=trial.loss),
            mutes_signals=trial.without == "signals",
            after=start,
        )

    def _start(self, trial: Trial) -> tuple[int, int]:
        """The pass that a trial goes on from, and its next epoch. A rate cut starts at the peak."""
        if not trial.passes:
            return 0, 1
        start = trial.passes[-1]
        if trial.method != "meda" and trial.failures == 1 and start.rate == 1:
            start = self.results.best(trial.passes)
        return start.number, len(trial.passes) + 1

    def _needs(self, trial: Trial) -> set[int]:
        best = [self.results.best(trial.passes)] if trial.passes else []
        return {each.number for each in (*best, *trial.passes[-1:])}

    def _upper_bound(self, trial: Trial) -> float:
        if trial.failures >= 2 or trial.waits:
            return -inf
        if len(trial.passes) < trial.fewest_passes:
            return inf
        if trial.is_owed_a_cut and trial.failures and trial.passes[-1].rate == 1:
            return inf
        if len(trial.passes) == 1:
            return self._best_of(trial)
        return self._best_of(trial) + _GAINS_TO_COME * max(trial.gain, 0)

    def _best_of(self, trial: Trial) -> float:
        return max(map(self.results.objective, trial.passes), default=-inf)

    def _leader(self) -> Trial:
        return max(self.trials, key=self._best_of)

    def _level_to_beat(self, trial: Trial) -> float:
        """A pass that beats the first by less than noise would not be kept."""
        best = self._best_of(self._leader())
        level = best - _NOISE * abs(best)
        if noise := self._noise_of(trial):
            return max(level, self.results.objective(self.results.passes[0]) + noise)
        return level

    def _noise_of(self, trial: Trial) -> float:
        return trial.passes[-1].noise if trial.passes else 0.0

    def _has_a_lead(self) -> bool:
        """Whether any pass has beaten the first by more than noise, or noise is not known."""
        (first, *later), value = self.results.passes, self.results.objective
        gains = [(value(each) - value(first), each.noise) for each in later]
        return all(not noise for _, noise in gains) or any(gain > noise for gain, noise in gains)

    def _passes_left(self) -> int:
        if self.settings.epochs is not None:
            return self.settings.epochs - len(self.results)
        if is_out_of_time(self.results, self.settings):
            return 0
        return self.settings.max_epochs - len(self.results)


def stale_columns(pipeline: Pipeline) -> tuple[str, ...]:
    """The columns whose embeddings go stale: the user, the item, fine categories, the calendar."""
    schema, vocabularies = pipeline.schema, pipeline.encoder.vocabularies
    found = (
        name
        for name, vocabulary in vocabularies.items()
        if vocabulary.frame.height > _MOST_VALUES_OF_A_CATEGORY
        or name in schema.keys.values()
        or schema[name].derived
    )
    return tuple(in_name_order(found)) if pipeline.max_age else ()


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
    thin = [name for name in in_name_order(rows_an_id) if rows_an_id[name] < _FEW_ROWS_AN_ID]
    return (
        tuple(sorted(thin, key=rows_an_id.__getitem__))
        if len(thin) < len(pipeline.encoder.sizes)
        else ()
    )
