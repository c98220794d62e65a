"""Reading and updating all the tables of one width, in a launch each.

A launch has a row of `facts` for each of its columns of IDs, and a job for each program: which row,
and which block of it. A negative ID is padding, which reads as zeros and changes nothing.

An update needs no sort. Every token writes its own place into its ID's claim, and whichever write
stays has won. All of an ID's gradients are added up at that place, and the winner takes the step.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl


class Facts(NamedTuple):
    """A column of IDs and its table. Addresses that do not apply are 0."""

    ids: int
    size: int
    """Of the IDs, or of the rows where they are pooled."""
    weights: int
    state: int = 0
    touched: int = 0
    claims: int = 0
    counts: int = 0
    place: int = 0
    """That of its first token among the sums, or of its first answer among all."""
    stride: int = 0
    offsets: int = 0
    """Set where lists are pooled."""
    owners: int = 0
    newest: int = 0
    halves: int = 0
    """A pooled sum is divided by its length to the power of so many halves."""
    l2: int = 0
    """The bits of a float32, as are the next two."""
    staleness: int = 0
    penalty: int = 0


(
    IDS, SIZE, WEIGHTS, STATE, TOUCHED, CLAIMS, COUNTS, PLACE, STRIDE, OFFSETS, OWNERS, NEWEST,
    HALVES, L2, STALENESS, PENALTY, FACTS,
) = map(tl.constexpr, range(len(Facts._fields) + 1))  # fmt: skip
RATE, BEFORE, AFTER = map(tl.constexpr, range(3))
"""A step's `moment`: its rate, and the bank's clock before and after it."""


@triton.jit
def read(
    facts: tl.tensor, jobs: tl.tensor, answers: tl.tensor,
    width: tl.constexpr, lanes: tl.constexpr, tile: tl.constexpr, depth: tl.constexpr,
) -> None:  # fmt: skip
    """A program takes `tile` IDs at a time. Of pooled lists, those are `depth` of each row."""
    fact, block = _job(facts, jobs)
    weights, lane = _floats(fact, WEIGHTS), tl.arange(0, lanes)[None, :]
    answer, stride = answers + tl.load(fact + PLACE) + lane, tl.load(fact + STRIDE)
    if tl.load(fact + OFFSETS) == 0:
        tokens, ids = _tokens(fact, block, tile)
        rows = tl.load(weights + ids * width + lane, (ids >= 0) & (lane < width), 0.0)
        tl.store(answer + tokens * stride, rows, (tokens < tl.load(fact + SIZE)) & (lane < width))
    else:
        samples, starts, sizes, shares = _lists(fact, block, tile // depth)
        sums = tl.zeros((tile // depth, depth, lanes), tl.float32)
        done, longest = 0, tl.max(sizes)
        while done < longest:
            some = _listed(fact, starts, sizes, done, depth)[:, :, None]
            is_read = (some >= 0) & (lane[None, :, :] < width)
            sums += tl.load(weights + some * width + lane[None, :, :], is_read, 0.0)
            done += depth
        is_kept = (samples < tl.load(fact + SIZE)) & (lane < width)
        tl.store(answer + samples * stride, tl.sum(sums, 1) * shares, is_kept)


@triton.jit
def claim(
    facts: tl.tensor, jobs: tl.tensor, sums: tl.tensor, hits: tl.tensor,
    width: tl.constexpr, lanes: tl.constexpr, tile: tl.constexpr,
) -> None:  # fmt: skip
    """It also clears the places."""
    fact, block = _job(facts, jobs)
    tokens, ids = _tokens(fact, block, tile)
    places, lane = tl.load(fact + PLACE) + tokens, tl.arange(0, lanes)[None, :]
    tl.store(_integers(fact, CLAIMS) + ids, places.to(tl.int32), ids >= 0)
    tl.store(hits + places, 0, ids >= 0)
    tl.store(sums + places * width + lane, 0.0, (ids >= 0) & (lane < width))


@triton.jit
def add_up(
    facts: tl.tensor, jobs: tl.tensor, slopes: tl.tensor, sums: tl.tensor, hits: tl.tensor,
    width: tl.constexpr, lanes: tl.constexpr, tile: tl.constexpr, depth: tl.constexpr,
) -> None:  # fmt: skip
    """The reverse of `read`, into the places that were claimed. Each is marked in `hits`."""
    fact, block = _job(facts, jobs)
    claims, lane = _integers(fact, CLAIMS), tl.arange(0, lanes)[None, :]
    slope, stride = slopes + tl.load(fact + PLACE) + lane, tl.load(fact + STRIDE)
    if tl.load(fact + OFFSETS) == 0:
        tokens, ids = _tokens(fact, block, tile)
        places, is_real = tl.load(claims + ids, ids >= 0, 0).to(tl.int64), ids >= 0
        values = tl.load(slope + tokens * stride, is_real & (lane < width), 0.0)
        tl.atomic_add(sums + places * width + lane, values, is_real & (lane < width), "relaxed")
        tl.store(hits + places, 1, is_real)
    else:
        samples, starts, sizes, shares = _lists(fact, block, tile // depth)
        each = tl.load(slope + samples * stride, (sizes > 0) & (lane < width), 0.0) * shares
        spread = tl.broadcast_to(each[:, None, :], (tile // depth, depth, lanes))
        done, longest = 0, tl.max(sizes)
        while done < longest:
            some = _listed(fact, starts, sizes, done, depth)[:, :, None]
            at = tl.load(claims + some, some >= 0, 0).to(tl.int64)
            is_added = (some >= 0) & (lane[None, :, :] < width)
            tl.atomic_add(sums + at * width + lane[None, :, :], spread, is_added, "relaxed")
            tl.store(hits + at, 1, some >= 0)
            done += depth


@triton.jit
def shrink(
    facts: tl.tensor, jobs: tl.tensor, moment: tl.tensor,
    width: tl.constexpr, lanes: tl.constexpr, tile: tl.constexpr, state_width: tl.constexpr,
) -> None:  # fmt: skip
    """Apply the L2 of the steps that each claimed row has missed."""
    fact, block = _job(facts, jobs)
    _, ids, has_won = _winners(fact, block, tile)
    lane, now = tl.arange(0, lanes)[None, :], tl.load(moment + AFTER)
    own, touched = _floats(fact, WEIGHTS) + ids * width + lane, _floats(fact, TOUCHED) + ids
    is_own, state = has_won & (lane < width), _floats(fact, STATE) + ids * state_width
    if state_width == 1:
        squares = tl.load(state, has_won, 0.0)
    else:
        squares = tl.load(state + (state_width - width) + lane, is_own, 0.0)
    row, idle = tl.load(own, is_own, 0.0), tl.maximum(now - tl.load(touched, has_won, 0.0), 0.0)
    pull = _number(fact, L2) * idle / tl.sqrt_rn(tl.where(squares > 0, squares, 1.0))
    # Several threads may read a number that one of them writes.
    tl.debug_barrier()
    tl.store(own, row * tl.exp(-pull), is_own & (squares > 0) & (idle > 0))
    tl.store(touched, now, has_won)


@triton.jit
def step(
    facts: tl.tensor, jobs: tl.tensor, moment: tl.tensor, sums: tl.tensor, hits: tl.tensor,
    width: tl.constexpr, lanes: tl.constexpr, tile: tl.constexpr, state_width: tl.constexpr,
    epsilon: tl.constexpr, beta1: tl.constexpr, beta2: tl.constexpr,
) -> None:  # fmt: skip
    """Each claimed row decays if it is stale, and is updated if it has a gradient."""
    fact, block = _job(facts, jobs)
    places, ids, has_won = _winners(fact, block, tile)
    lane, is_hit = tl.arange(0, lanes)[None, :], tl.load(hits + places, has_won, 0) != 0
    own, state = _floats(fact, WEIGHTS) + ids * width, _floats(fact, STATE) + ids * state_width
    row, moves = tl.load(own + lane, has_won & (lane < width), 0.0), is_hit & (lane < width)
    staleness, touched = tl.where(has_won, _number(fact, STALENESS), 0.0), _floats(fact, TOUCHED)
    idle = tl.maximum(tl.load(moment + BEFORE) - tl.load(touched + ids, staleness > 0, 0.0), 0.0)
    row *= tl.maximum(1 - staleness * idle, 0.0)
    penalty = tl.where(is_hit, _number(fact, PENALTY), 0.0)
    pull = penalty / tl.load(_floats(fact, COUNTS) + ids, penalty > 0, 1.0)
    slope = tl.load(sums + places * width + lane, moves, 0.0) + pull * row
    if state_width == 1:
        squares = tl.load(state, is_hit, 0.0) + tl.sum(slope * slope, 1)[:, None] / width
        tl.debug_barrier()
        tl.store(state, squares, is_hit)
    elif state_width == width:
        squares = tl.load(state + lane, moves, 0.0) + slope * slope
        tl.debug_barrier()
        tl.store(state + lane, squares, moves)
    else:
        mean, squares = tl.load(state + lane, moves, 0.0), tl.load(state + width + lane, moves, 0.0)
        squares += (1 - beta2) * (slope * slope - squares)
        slope = mean + (1 - beta1) * (slope - mean)
        tl.debug_barrier()
        tl.store(state + lane, slope, moves)
        tl.store(state + width + lane, squares, moves)
    move = tl.load(moment + RATE) * slope / (tl.sqrt_rn(squares) + epsilon)
    tl.store(own + lane, tl.where(is_hit, row - move, row), has_won & (lane < width))
    tl.store(touched + ids, tl.load(moment + AFTER), staleness > 0)


@triton.jit
def _job(facts: tl.tensor, jobs: tl.tensor) -> Any:
    job = jobs + 2 * tl.program_id(0)
    return facts + tl.load(job) * FACTS, tl.load(job + 1).to(tl.int64)


@triton.jit
def _tokens(fact: tl.tensor, block: tl.tensor, tile: tl.constexpr) -> Any:
    """(tile, 1) each: a block's places in its column, and their IDs."""
    tokens = block * tile + tl.arange(0, tile)[:, None]
    ids = tl.load(_integers(fact, IDS) + tokens, tokens < tl.load(fact + SIZE), -1)
    return tokens, ids.to(tl.int64)


@triton.jit
def _winners(fact: tl.tensor, block: tl.tensor, tile: tl.constexpr) -> Any:
    tokens, ids = _tokens(fact, block, tile)
    places = tl.load(fact + PLACE) + tokens
    return places, ids, tl.load(_integers(fact, CLAIMS) + ids, ids >= 0, -1) == places


@triton.jit
def _lists(fact: tl.tensor, block: tl.tensor, rows: tl.constexpr) -> Any:
    """(rows, 1) each: a block's samples, where their IDs start, how many, and their factors."""
    samples = block * rows + tl.arange(0, rows)[:, None]
    is_real = samples < tl.load(fact + SIZE)
    owners = tl.where(is_real, tl.load(fact + OWNERS), 0)
    owned = tl.load(owners.to(tl.pointer_type(tl.int64)) + samples, owners != 0, 0)
    offsets = tl.load(fact + OFFSETS).to(tl.pointer_type(tl.int64))
    offsets += tl.where(owners != 0, owned, samples)
    stops = tl.load(offsets + 1, is_real, 0)
    sizes = tl.minimum(stops - tl.load(offsets, is_real, 0), tl.load(fact + NEWEST)).to(tl.int32)
    share, halves = 1.0 / tl.maximum(sizes, 1).to(tl.float32), tl.load(fact + HALVES)
    halves = tl.broadcast_to(halves, (rows, 1))
    shares = tl.where(halves == 0, 1.0, tl.where(halves == 1, tl.sqrt_rn(share), share))
    return samples, stops - sizes, sizes, shares


@triton.jit
def _listed(
    fact: tl.tensor, starts: tl.tensor, sizes: tl.tensor, done: tl.tensor, depth: tl.constexpr
) -> Any:
    nth = done + tl.arange(0, depth)[None, :]
    return tl.load(_integers(fact, IDS) + starts + nth, nth < sizes, -1).to(tl.int64)


@triton.jit
def _floats(fact: tl.tensor, column: tl.constexpr) -> Any:
    return tl.load(fact + column).to(tl.pointer_type(tl.float32))


@triton.jit
def _integers(fact: tl.tensor, column: tl.constexpr) -> Any:
    return tl.load(fact + column).to(tl.pointer_type(tl.int32))


@triton.jit
def _number(fact: tl.tensor, column: tl.constexpr) -> Any:
    return tl.load(fact + column).to(tl.int32).to(tl.float32, bitcast=True)
