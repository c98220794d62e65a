"""The loop over steps, which any number of threads run together.

Each phase of a step is cut into shares. A thread takes its own, and then any that nobody has begun.
So no thread waits for one that never comes. No sum is split between shares, so their number changes
no bit of the result.
"""

import numpy as np

from reclick.jit import kernel
from reclick.kernels.lanes import count_up, swap_float_mode, swap_if, watch
from reclick.kernels.rows import address
from reclick.kernels.steps.plan import Array, Net, Steps, Tables
from reclick.kernels.steps.rows import run_rows
from reclick.kernels.steps.weights import step_layers, step_tables

_LINE = 128
_SUBNORMALS_AS_ZERO = 0x8040
"""The moments of a unit that never fires decay into them, where arithmetic is very slow."""


def new_board(shares: int) -> Array:
    """How many phases each share has begun, and then how many all have ended; a line each."""
    return np.zeros((shares + 1, _LINE // 8), np.int64)


@kernel
def take_steps(net: Net, tables: Tables, steps: Steps, board: Array, own: int) -> None:
    shares, begun = len(board) - 1, address(board)
    ended, mode = begun + shares * _LINE, swap_float_mode(-1, _SUBNORMALS_AS_ZERO)
    # A ranking loss needs the scores of all shares before any of them can go backward.
    phases = 3 if len(steps.pairs.rows) else 2
    # Before the first step, its rows of the tables catch up.
    for turn in range(phases * len(steps.reads) + 1):
        step, phase = divmod(turn - 1, phases)
        for offset in range(shares):
            share = (own + offset) % shares
            if swap_if(begun + share * _LINE, turn, turn + 1):
                if phase < phases - 1:
                    ways = phase == 0, phase == phases - 2
                    run_rows(net, steps, step, (share, shares), ways, tables.penalty)
                else:
                    step_tables(tables, steps, step, share, shares)
                    if step >= 0:
                        step_layers(net, steps, step, share, shares)
                count_up(ended)
        while watch(ended) < (turn + 1) * shares:
            pass
    swap_float_mode(0, mode)
