"""A training run as it happens: a bar on a terminal, plain lines elsewhere."""

import time
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from rich.console import Console

from reclick.display import text
from reclick.display.headline import has_catalogue, scope
from reclick.display.live import LiveDisplay
from reclick.display.sheets import title_of
from reclick.display.tables import show_data
from reclick.evaluation.periods import PeriodResult
from reclick.losses import LOSSES
from reclick.metrics import CATALOGUE_METRICS, Metrics
from reclick.ranks import current, is_quiet
from reclick.settings import Settings
from reclick.training.results import PassResult
from reclick.words import counted

_SECONDS_BETWEEN_LINES = 30.0


class RunDisplay(LiveDisplay):
    def __init__(self, console: Console | None, with_data: bool = True) -> None:
        super().__init__(None if is_quiet() else console)
        self._with_data = with_data
        self._metric, self._loss = "auc", "logloss"
        self._headers: dict[str, str] = {}
        """The table's metrics and their headers, once the first pass shows which there are."""
        self._by_bank = self._by_trial = False
        self._title, self._began = "", 0.0

    def prepared(self, description: Mapping[str, Any], settings: Settings, loss: str) -> None:
        self._clear()
        if self._with_data:
            show_data(self._console, description)
        text.say(self._console)
        self._announce("Training", settings, loss, settings.schedule == "meda-incremental")

    def updating(self, notes: list[str], settings: Settings, loss: str) -> None:
        self._clear()
        self._announce("Updating", settings, loss, by_bank=True)
        for note in notes:
            text.say(self._console, note)

    def _announce(self, verb: str, settings: Settings, loss: str, by_bank: bool) -> None:
        self._by_bank = by_bank
        self._by_trial = settings.schedule == "auto" and not by_bank
        self._metric = settings.metric
        self._loss = "rmse" if LOSSES[settings.loss.name].meaning == "value" else "logloss"
        what = f"{settings.network.name} with {loss}, schedule {settings.schedule}"
        if (ranks := current()).is_job:
            what += f", on {counted(ranks.count, 'rank')} with TorchRec"
        text.say(self._console, f"{verb} {what}", "bold")

    def resumed(self, passes: int, steps: int) -> None:
        text.say(self._console, f"Resuming at step {steps + 1:,} of pass {passes + 1}.")

    def period_scored(self, result: PeriodResult) -> None:
        self._clear()
        metrics = result.metrics
        names = dict.fromkeys(
            [*self._shown_of(metrics), *["calibration"] * (not has_catalogue(metrics))]
        )
        shown = [f"{title_of(name, metrics)} {text.number(metrics[name])}" for name in names]
        if any(metrics["unseen"].values()):
            column = max(metrics["unseen"], key=metrics["unseen"].get)
            shown.append(f"new {column} {metrics['unseen'][column]:.1%}")
        text.say(
            self._console,
            f"Period {result.period}, {result.name}, before training: {', '.join(shown)}",
        )

    def pass_started(self, number: int, planned: int | None, rows: int) -> None:
        self._start(f"pass {number}" + (f" of {planned}" if planned else ""), rows)

    def catch_up_started(self, rows: int, samples: int) -> None:
        self._start(f"catching up on {rows:,} held-out rows", samples)

    def _start(self, title: str, rows: int) -> None:
        self._title, self._rows, self._done = title, rows, 0
        self._began = self._shown = time.monotonic()

    def rows_trained(self, rows: int) -> None:
        self._done += rows
        if self._done == self._rows:
            self._status(text.plain(f"{self._title}  validating...", "dim"))
        elif self._is_due(_SECONDS_BETWEEN_LINES):
            self._show_pace(self._done / (self._shown - self._began))

    def pass_finished(self, result: PassResult, is_best: bool) -> None:
        self._clear()
        if not self._headers:
            self._start_table(result.valid)
        figures = self._figures(result.valid or {})
        valid = [text.number(figures.get(name)) for name in self._headers]
        if is_best and valid:
            self._best = f"Best {next(iter(self._headers.values()))}: {valid[0]}."
        embeddings = "fresh" if result.fresh else "kept"
        if self._by_bank:
            embeddings, is_best = f"bank {result.bank}", False
        elif result.trial:
            embeddings = f"{result.trial} #{result.epoch}"
        cells = [str(result.number), embeddings, text.number(result.train_loss), *valid]
        self._row(
            [*cells, f"{result.rows_per_second:,.0f}"],
            "  rate cut" * (result.rate < 1)
            + ("  best" if is_best else "  warm-up" * result.warm_up),
        )

    def _shown_of(self, metrics: Metrics | None) -> list[str]:
        """The headline and the metric that chooses, or else that and one more."""
        if has_catalogue(metrics):
            return list(dict.fromkeys([*CATALOGUE_METRICS, self._metric]))
        chosen = "auc" if self._metric in CATALOGUE_METRICS else self._metric
        return [chosen, self._loss if chosen == "auc" else "auc"]

    def _figures(self, valid: Metrics) -> Metrics:
        """With several outcomes: the mean that chooses, and then each outcome's part in it."""
        if self._metric not in valid.get("mean", ()):
            return valid
        each = {name.rjust(6): own[self._metric] for name, own in valid["outcomes"].items()}
        return {f"mean {self._metric}": valid["mean"][self._metric]} | each

    def _start_table(self, valid: Metrics | None) -> None:
        is_sampled = valid is not None and valid.get("sampled_negatives")
        if valid and (figures := self._figures(valid)) is not valid:
            self._headers = {name: name for name in figures}
        for name in () if self._headers else self._shown_of(valid):
            self._headers[name] = title_of(name, valid) if is_sampled else f"valid {name}"
        if valid and is_sampled:
            on = f"on {scope(valid)}" if has_catalogue(valid) else "against sampled negatives"
            text.say(self._console, f"Each pass is validated {on}.")
        second = "trial" if self._by_trial else "embeddings"
        self._row(["pass", second, "train loss", *self._headers.values(), "rows/s"], style="bold")

    def _row(self, cells: list[str], suffix: str = "", style: str = "") -> None:
        widths = [22 if self._by_trial else 10, 10, *map(len, self._headers.values()), 9]
        line = cells[0].rjust(end := 4)
        # The cells after a long trial's name give up their padding, and so get back in line.
        for cell, width in zip(cells[1:], widths, strict=True):
            end += 2 + width
            line += f"  {cell}".rjust(end - len(line))
        text.say(self._console, line + suffix, style)

    def _show_pace(self, rate: float) -> None:
        left = timedelta(seconds=round((self._rows - self._done) / rate))
        pace = f"{self._done / self._rows:4.0%}  {rate:,.0f} rows/s  {left} left"
        if self._animated:
            self._bar(text.plain(self._title), pace)
        else:
            text.say(self._console, f"{self._title}: {pace}")
