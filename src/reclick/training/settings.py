"""The settings of the training loop."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from reclick.config import Config
from reclick.metrics import Metric
from reclick.model.calibration import CalibrationSettings
from reclick.training.schedules import Schedule


class TrainingSettings(Config):
    schedule: Schedule = "meda"
    """`meda` draws fresh embeddings before each epoch; `direct` keeps them."""
    epochs: PositiveInt | None = None
    """Run exactly this many. Unset: stop when the validation metric no longer improves."""
    max_epochs: PositiveInt = 20
    """The most that early stopping runs."""
    patience: PositiveInt = 3
    """How many passes in a row may fail to improve before it stops."""
    metric: Metric = "auc"
    """The validation metric that picks the best pass."""
    keep: Literal["best", "last"] = "best"
    """Which pass is returned."""
    batch_size: PositiveInt | None = None
    """Unset: the power of two from 32 to 4,096 that gives a pass about 500 steps."""
    learning_rate: PositiveFloat = 0.001
    """The network's rate, with Adam."""
    cooldown: float = Field(0.3, ge=0, le=1)
    """The last share of each pass, over which the network's rate falls to 0."""
    seed: int = Field(0, ge=0, lt=2**63)
    """The same seed gives the same model, on the same CPU and number of threads."""
    device: str = "cpu"
    """`cpu`, `cuda`, `cuda:N`, or `auto` for CUDA where there is one."""
    calibration: CalibrationSettings = CalibrationSettings()

    def rate_factor(self, done: float) -> float:
        """The share of the network's rate that applies when `done` of a pass has been trained."""
        return min(1.0, (1 - done) / self.cooldown) if self.cooldown else 1.0

    def batch_size_for(self, rows: int) -> int:
        return self.batch_size or min(max(1 << (rows // 700).bit_length(), 32), 4096)
