"""A traced step along ragged histories. Rows of like length go together, one in each lane.

A row that has ended goes on with tokens of zeros, and nothing reads that or gives it a gradient.
"""

from reclick.jit import inlined, kernel
from reclick.kernels.rows import address, clear_row, row_at, set_row
from reclick.kernels.scans.operations import (
    COUNT,
    GROUP,
    OUT,
    Code,
    Table,
    backward,
    forward,
)
from reclick.kernels.stack import Array

Rows = tuple[Table, Table, Table]
"""Their numbers, the places of their first tokens, and their lengths. The longest come first."""


@kernel
def run(
    code: Code,
    matrices: Array,
    rows: Rows,
    tokens: Array,
    states: Array,
    kept: Array,
    values: Array,
) -> None:
    """Turns the first `states` into the last. Unless it is empty, `kept` gets those between.

    The lines of `values` begin with the state and the token. The last operation is the new state.
    """
    (numbers, _, lengths), width, done = rows, states.shape[1], 0
    for first in range(0, len(numbers), GROUP):
        count = min(GROUP, len(numbers) - first)
        clear_row(address(values), width * GROUP)
        for lane in range(count):
            _to_lane(values, 0, lane, states, numbers[first + lane])
        for step in range(lengths[first]):
            if len(kept):
                set_row(row_at(kept, done), address(values), width * GROUP, 1)
                done += 1
            _take_tokens(values, width, rows, first, step, tokens)
            forward(code, address(matrices), address(values))
            set_row(address(values), row_at(values, code[0][-1, OUT]), width * GROUP, 1)
            for lane in range(count):
                if lengths[first + lane] == step + 1:
                    _from_lane(values, 0, lane, states, numbers[first + lane])


@kernel
def run_back(
    code: Code,
    matrices: Array,
    rows: Rows,
    tokens: Array,
    gradients: tuple[Array, Array, Array],
    kept: Array,
    scratch: tuple[Array, Array, Array],
) -> None:
    """Of the `gradients`, the matrices' are added to and the tokens' are written. Those of the last
    states become those of the first. Each step is worked out again from its `kept` state."""
    (numbers, starts, lengths), (values, slopes, spare), done = rows, scratch, 0
    (sums, of_tokens, of_states), (operations, _) = gradients, code
    new_state, width = operations[-1, OUT], operations[-1, COUNT]
    for first in range(0, len(numbers), GROUP):
        count = min(GROUP, len(numbers) - first)
        clear_row(address(slopes), width * GROUP)
        for step in range(lengths[first] - 1, -1, -1):
            set_row(address(values), row_at(kept, done + step), width * GROUP, 1)
            _take_tokens(values, width, rows, first, step, tokens)
            forward(code, address(matrices), address(values))
            set_row(row_at(slopes, new_state), address(slopes), width * GROUP, 1)
            clear_row(address(slopes), (width + tokens.shape[1]) * GROUP)
            for lane in range(count):
                if lengths[first + lane] == step + 1:
                    _to_lane(slopes, new_state, lane, of_states, numbers[first + lane])
            lines = address(values), address(slopes), address(spare)
            backward(code, address(matrices), address(sums), *lines)
            for lane in range(count):
                if step < lengths[first + lane]:
                    _from_lane(slopes, width, lane, of_tokens, starts[first + lane] + step)
        done += lengths[first]
        for lane in range(count):
            if lengths[first + lane]:
                _from_lane(slopes, 0, lane, of_states, numbers[first + lane])


@inlined
def _take_tokens(
    values: Array, line: int, rows: Rows, first: int, step: int, tokens: Array
) -> None:
    _, starts, lengths = rows
    clear_row(row_at(values, line), tokens.shape[1] * GROUP)
    for lane in range(min(GROUP, len(starts) - first)):
        if step < lengths[first + lane]:
            _to_lane(values, line, lane, tokens, starts[first + lane] + step)


@inlined
def _to_lane(lines: Array, first: int, lane: int, matrix: Array, row: int) -> None:
    for at in range(matrix.shape[1]):
        lines[first + at, lane] = matrix[row, at]


@inlined
def _from_lane(lines: Array, first: int, lane: int, matrix: Array, row: int) -> None:
    for at in range(matrix.shape[1]):
        matrix[row, at] = lines[first + at, lane]
