"""The settings of the training loop."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, model_validator

from reclick.config import Config
from reclick.data import PeriodRule
from reclick.embeddings.settings import ResetSettings
from reclick.metrics import Metric
from reclick.model.calibration import CalibrationSettings
from reclick.training.schedules.passes import Schedule, pretrains, selected_banks


def _as_text(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


class AutoSettings(Config):
    lazy_l2: PositiveFloat = 30.0
    """The first strength of `embeddings.lazy_l2` that `auto` tries."""
    staleness: PositiveFloat = 2.0
    """The first strength of `embeddings.staleness` that it tries."""


class TrainingSettings(Config):
    schedule: Schedule = "auto"
    """`auto` tries several regularisers and keeps the best. docs/training.md has each schedule."""
    banks: int | None = Field(None, ge=1, le=256)
    """How many banks `meda-incremental` keeps. Each gets one pass over each period. Unset: 4."""
    periods: PeriodRule = "files"
    """What a period is: one of the `files`, an `hour`, `day` or `week`, or one of N equal parts."""
    select: Annotated[str, BeforeValidator(_as_text)] = "all"
    """Which banks train: `all`, `reversed`, `odd`, `even`, a list like `3,1`, or `budget:N`."""
    epochs: PositiveInt | None = None
    """Run exactly this many. Unset: stop when the validation metric no longer improves."""
    max_epochs: PositiveInt = 40
    """The most passes of a run that stops by itself. By default `auto` takes fewer on big data."""
    max_minutes: PositiveFloat | None = None
    """Such a run starts no pass that would end later than this."""
    patience: PositiveInt = 3
    """How many passes in a row may fail to improve before it stops."""
    metric: Metric = "auc"
    """The validation metric that picks the best pass. A timed event log: `catalogue_ndcg`."""
    keep: Literal["best", "last"] = "best"
    """Which pass is returned."""
    ensemble: int = Field(1, ge=1, le=256)
    """How many passes' models are kept. Their logits are averaged, at that many times the cost."""
    refit: bool = False
    """Whether the chosen passes are then run again on the training and validation rows together."""
    catch_up: bool = True
    """Whether the chosen model then gets one pass over the rows that were split off its data."""
    batch_size: PositiveInt | None = None
    """Unset: the power of two from 32 to 4,096 that gives a pass about 500 steps."""
    learning_rate: PositiveFloat = 0.001
    """The network's rate, with Adam."""
    cooldown: float = Field(0.3, ge=0, le=1)
    """The last share of each pass, over which the network's rate falls to 0."""
    rate_cut: float = Field(1.0, gt=0, le=1)
    """Every learning rate is multiplied by this after each pass that is not the best so far."""
    seed: int = Field(0, ge=0, lt=2**63)
    """The same seed gives the same model, on the same CPU and number of threads."""
    device: str = "cpu"
    """`cpu`, `cuda`, `cuda:N`, or `auto` for CUDA where there is one."""
    checkpoint_seconds: float = Field(300.0, ge=0)
    """How long training goes between checkpoints. There is also one after each pass."""
    keep_versions: PositiveInt = 3
    """How many versions the model folder keeps, the current one among them."""
    auto: AutoSettings = AutoSettings()
    reset: ResetSettings = ResetSettings()
    calibration: CalibrationSettings = CalibrationSettings()

    @model_validator(mode="after")
    def _fit_the_schedule(self) -> Self:
        incremental = self.schedule == "meda-incremental"
        if incremental and self.epochs is not None:
            raise ValueError(
                "meda-incremental runs one pass for each bank. Use --banks, not --epochs"
            )
        if not incremental and self.banks not in (None, 1):
            raise ValueError("--banks needs --schedule meda-incremental")
        most = self.bank_count if incremental else self.epochs or self.ensemble
        if self.ensemble > most:
            flag = "--banks" if incremental else "--epochs"
            raise ValueError(
                f"an ensemble of {self.ensemble} needs {flag} {self.ensemble} or more, not {most}"
            )
        if self.refit and (incremental or pretrains(self.schedule)):
            raise ValueError(f"{self.schedule} goes period by period, and cannot refit. Drop refit")
        if self.schedule == "auto" and self.keep == "last":
            raise ValueError("auto keeps the best pass. For --keep last, name another --schedule")
        for rule in self.select.split("/"):
            selected_banks(rule, self.bank_count, period=1)
        return self

    @property
    def bank_count(self) -> int:
        return self.banks or (4 if self.schedule == "meda-incremental" else 1)

    def rate_factor(self, done: float) -> float:
        """The share of the network's rate that applies when `done` of a pass has been trained."""
        return min(1.0, (1 - done) / self.cooldown) if self.cooldown else 1.0

    def batch_size_for(self, rows: int) -> int:
        return self.batch_size or min(max(1 << (rows // 700).bit_length(), 32), 4096)
