"""What the compiled steps are told. Matrices are given by their addresses, as in `matmul`."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

Array = NDArray[Any]

INPUTS, OUTPUTS, STRIDE, WEIGHTS, MEANS, SQUARES, SLOPES = range(7)
VALUES, GRADIENT, GRADIENT_STRIDE = range(7, 10)
"""The columns of `Net.layers`. `INPUTS` counts a last one that is 1, whose weight is the bias.

The weights, Adam's two moments, their `SLOPES` and the batch's input `VALUES` all have rows of
`STRIDE` bytes. `GRADIENT` is the batch's, for the layer's outputs.
"""

ROWS, WIDTH, STATE_WIDTH, TABLE, STATE, TOUCHED, FIRST_READ, END_READ = range(8)
"""The columns of `Tables.facts`. `TOUCHED` is 0 for a table that does not decay."""


class Net(NamedTuple):
    layers: Array
    passed: int
    """The gradient of the first layer's inputs, which is laid out as they are."""
    embedded: int
    """How many of those inputs come from tables. The dense ones follow."""
    products: Array
    """A row for each input that is a product: its column, those of its two factors, and a width."""
    machine: Array
    """The columns of a factorisation machine's fields. Empty without one."""
    dim: int
    linear: Array
    """Terms that go straight to the logit: see `LINEAR_*`."""
    across: Array
    """(shares, numbers): each share's room for a few rows' values, with a row for each unit."""


LINEAR_FIELDS, LINEAR_VALUES, LINEAR_SLOPES, LINEAR_DENSE = range(4)
"""How many first-order weights a row reads, where it gets them, and where their gradient goes.

`LINEAR_DENSE` is 0, or the weights of the dense inputs, with Adam's moments and the slopes in the
next three rows.
"""


class Tables(NamedTuple):
    facts: Array
    staleness: Array
    l2: Array
    """These two are for each table, as `Decay` has them."""
    penalty: float
    """What each embedding that is read adds to its own gradient, times the batch's rows."""
    epsilon: float
    room: Array
    """(shares, numbers): for adding up the gradients of an ID."""


PLACE, FIRST_RIVAL, END_RIVAL = range(3)
"""The columns of `Pairs.rows`. A row's rivals are its user's rows of the other class."""


class Pairs(NamedTuple):
    """For a ranking loss, or else empty. Places are in the order of the users and their classes."""

    rows: Array
    factors: Array
    """For each row: its share times its user's weight, with a minus for a negative."""
    shares: Array
    """For each place: its row's share of the weight of its class."""
    scores: Array
    """For each place: filled by the forward pass."""
    tau: float
    """Smooth-AUC's, or 0 for BPR."""
    on_probabilities: bool


class Steps(NamedTuple):
    bounds: Array
    """Step s has the rows from `bounds[s]` to `bounds[s + 1]`."""
    reads: Array
    """(steps, reads, columns), as `reads.answer` takes them, and sorted by table."""
    writes: Array
    """The same, each with its gradient in place of its answer."""
    dense: Array
    labels: Array
    """(rows, outcomes), NaN where one is."""
    heads: Array
    """A row for each outcome, parents first: its place, its parent's or -1, and its weight."""
    weights: Array
    """Those of the log loss."""
    corrections: Array
    pairs: Pairs
    rates: Array
    """(steps, 3): Adam's step size, the root of its second bias correction, the tables' rate."""
    clocks: Array
    """The bank's clock at each of `bounds`."""
    losses: Array
    """Filled with each row's. No sum then depends on the number of shares."""
