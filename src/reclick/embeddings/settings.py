"""The settings of a bank: its size, its optimiser, and its regularisers."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from reclick.config import Config, Names, Width

BETA1, BETA2 = 0.9, 0.999
ADAM_EPSILON = 1e-8
ADAGRAD_EPSILON = 1e-10


class Regularisers(Config):
    """What keeps a table from memorising its rows. Scoring does not depend on any of it."""

    l2: NonNegativeFloat = 0.0
    """Each row's loss gains this times the squared length of the embeddings that it reads."""
    lazy_l2: NonNegativeFloat = 0.0
    """L2 on whole tables, against the loss summed over a pass; a row catches up when it is read."""
    batch_l2: NonNegativeFloat = 0.0
    """The same penalty, mini-batch aware: a row seen n times pays 1/n in each batch that has it."""
    staleness: NonNegativeFloat = 0.0
    """Before its update, a row loses this share of itself for each pass that it lay untouched."""
    strengths: dict[str, NonNegativeFloat] = {}  # noqa: RUF012
    """A factor on `lazy_l2`, `batch_l2` and `staleness` for each column's table. Unset: 1."""
    muted: Names = ()
    """Columns whose tables stay at zero, so that their IDs tell the network nothing."""


class EmbeddingSettings(Regularisers):
    dim: Width = 16
    """The width of an embedding."""
    optimizer: Literal["rowwise-adagrad", "adagrad", "adam"] = "rowwise-adagrad"
    """Each touches only the batch's rows. Row-wise Adagrad keeps one number of state a row."""
    learning_rate: PositiveFloat | None = None
    """Unset: 0.1 for the Adagrads, 0.001 for Adam."""
    init: Literal["uniform", "normal", "glorot", "ones"] = "uniform"
    """How fresh rows are drawn."""
    init_scale: float = Field(0.01, ge=0)
    """The bound of `uniform`, or the deviation of `normal`."""
    start: Names = ()
    """Vector columns of the user or the item. Their tables start from them, at each reset too."""
    unknown_rate: float = Field(0.002, ge=0, lt=1)
    """The least chance that an ID is hidden, which trains the unknown row. 0 hides none."""
    engine: Literal["auto", "torch"] = "auto"
    """`torch` runs the plain PyTorch bank, and so neither compiled steps nor CUDA graphs."""
    mapped: bool = False
    """Whether the tables live in memory-mapped files, so that they may be larger than memory."""

    @model_validator(mode="after")
    def _one_decay(self) -> Self:
        if self.lazy_l2 and self.staleness:
            raise ValueError("embeddings.lazy_l2 and embeddings.staleness both decay. Keep one")
        return self

    @property
    def rate(self) -> float:
        return self.learning_rate or (0.001 if self.optimizer == "adam" else 0.1)

    @property
    def epsilon(self) -> float:
        return ADAM_EPSILON if self.optimizer == "adam" else ADAGRAD_EPSILON


class ResetSettings(Config):
    """A reset makes each table `keep` times itself, plus noise. The defaults are MEDA's."""

    keep: float = Field(0.0, ge=0, le=1)
    """The share of each embedding that a reset leaves."""
    noise: Literal["init", "counts"] = "init"
    """`init` draws as for fresh rows. `counts` is the paper's appendix: less for frequent IDs."""
    epsilon: PositiveFloat = 100.0
    """With `counts`, the noise of an ID seen n times has a mean length of 2 dim / (n epsilon)."""
    min_rows: NonNegativeInt = 0
    """Tables with fewer rows than this are never reset."""
