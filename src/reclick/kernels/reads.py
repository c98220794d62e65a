"""Reading a batch's rows from its tables, and sending their gradients back.

Rows lie scattered over tables far larger than the cache, so each loop asks for the rows that it
will need a little later. One call serves all the fields, so threads seldom meet at Python's lock.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reclick.jit import helper, inlined, kernel
from reclick.kernels.lanes import FLOAT, LANES, load, peek_id, peek_index, prefetch, splat, store
from reclick.kernels.rows import add_row, address, clear_row, set_row

Array = NDArray[Any]

Reads = NDArray[np.int64]
"""A row for each field of each lookup, with the columns below."""
TABLE, WIDTH, IDS, TOKENS, ANSWER, STRIDE, ROWS, STARTS, STOPS, HALVES = range(10)
"""Addresses and counts. `STARTS` is 0 unless it pools, by the length to the power `HALVES` / 2."""

AHEAD = 32
USUAL_WIDTH = 16
"""Inner loops get a copy for this width, in which it is a constant."""
_GOLDEN_RATIO = 2654435761


@kernel
def answer(reads: Reads, share: int, shares: int) -> None:
    """Write one of `shares` runs of rows of every answer."""
    for at in range(len(reads)):
        first, end = reads[at, ROWS] * share // shares, reads[at, ROWS] * (share + 1) // shares
        answer_rows(reads[at], first, end)


@helper
def answer_rows(read: Array, first: int, end: int) -> None:
    if read[WIDTH] == USUAL_WIDTH:
        _answer(read, first, end, USUAL_WIDTH)
    else:
        _answer(read, first, end, read[WIDTH])


@inlined
def _answer(read: Array, first: int, end: int, width: int) -> None:
    if read[STARTS]:
        _pool(read, first, end, width)
        return
    table, ids, out, stride = read[TABLE], read[IDS], read[ANSWER], read[STRIDE]
    for token in range(first, end):
        prefetch(table + peek_id(ids, min(token + AHEAD, end - 1)) * width * FLOAT)
        set_row(out + token * stride, table + peek_id(ids, token) * width * FLOAT, width, 1)


@inlined
def _pool(read: Array, first: int, end: int, width: int) -> None:
    """A list that is the same slice as the one before is copied from it."""
    table, ids, stride = read[TABLE], read[IDS], read[STRIDE]
    last, size, start, stop = read[TOKENS] - 1, width * FLOAT, -1, -1
    for row in range(first, end):
        before, out = (start, stop), read[ANSWER] + row * stride
        start, stop = peek_index(read[STARTS], row), peek_index(read[STOPS], row)
        if before == (start, stop):
            set_row(out, out - stride, width, 1)
            continue
        share = splat(_share(stop - start, read[HALVES]))
        for at in range(0, width, 2 * LANES):
            left, right, count = splat(0), splat(0), width - at
            for token in range(start, stop):
                prefetch(table + peek_id(ids, min(token + AHEAD, last)) * size + at * FLOAT)
                source = table + peek_id(ids, token) * size + at * FLOAT
                left += load(source, count)
                if count > LANES:
                    right += load(source + LANES * FLOAT, count - LANES)
            store(out + at * FLOAT, count, left * share)
            if count > LANES:
                store(out + (at + LANES) * FLOAT, count - LANES, right * share)


@inlined
def _share(length: int, halves: int) -> np.float32:
    divisor = max(length, 1)
    return np.float32(1 / divisor if halves == 2 else 1 / math.sqrt(divisor) if halves else 1)


@helper
def add_up(
    reads: Reads, table_rows: int, shard: int, shards: int, room: Array
) -> tuple[Array, int]:
    """The distinct IDs of one shard of a table, and where in `room` their gradients' sums are.

    Here each read's `ANSWER` is its gradient. The work follows the batch, and not the table.
    """
    width, tokens = reads[0, WIDTH], 0
    for at in range(len(reads)):
        tokens += reads[at, TOKENS]
    ids, sources = np.empty(tokens + 1, np.int32), np.empty(tokens + 1, np.int64)
    count, free = 0, address(room)
    for at in range(len(reads)):
        count = _collect(reads[at], shard, shards, ids, sources, count, free)
        free += reads[at, ROWS] * width * FLOAT if reads[at, STARTS] else 0
    rows = _number(ids[:count], table_rows)
    clear_row(free, len(rows) * width)
    if width == USUAL_WIDTH:
        _add(free, ids[:count], sources, USUAL_WIDTH)
    else:
        _add(free, ids[:count], sources, width)
    return rows, free


@inlined
def _add(totals: int, places: Array, sources: Array, width: int) -> None:
    last, size, at = len(places) - 1, width * FLOAT, address(places)
    for token in range(len(places)):
        prefetch(totals + peek_id(at, min(token + AHEAD, last)) * size)
        add_row(totals + peek_id(at, token) * size, sources[token], width, 1)


@helper
def _collect(
    read: Array, shard: int, shards: int, ids: Array, sources: Array, count: int, room: int
) -> int:
    """Append the shard's tokens, with their gradients' addresses. `shards` is a power of two."""
    given, width, rows = read[IDS], read[WIDTH], read[ROWS]
    answer, stride = read[ANSWER], read[STRIDE]
    free = np.uint64(count)
    if not read[STARTS]:
        for token in range(rows):
            row = peek_id(given, token)
            ids[free], sources[free] = row, answer + token * stride
            free += is_in(row, shard, shards)
        return np.int64(free)  # type: ignore[return-value]
    start = stop = -1
    for sample in range(rows):
        before, gradient = (start, stop), answer + sample * stride
        start, stop = peek_index(read[STARTS], sample), peek_index(read[STOPS], sample)
        share = _share(stop - start, read[HALVES])
        if before == (start, stop):
            add_row(room - width * FLOAT, gradient, width, share)
            continue
        set_row(room, gradient, width, share)
        for token in range(start, stop):
            row = peek_id(given, token)
            ids[free], sources[free] = row, room
            free += is_in(row, shard, shards)
        room += width * FLOAT
    return np.int64(free)  # type: ignore[return-value]


@inlined
def is_in(row: int, shard: int, shards: int) -> np.uint64:
    """By runs of rows, so that no two threads write to one cache line."""
    return np.uint64((row >> 6) & (shards - 1) == shard)


@helper
def _number(ids: Array, table_rows: int) -> Array:
    """Gives the distinct IDs, and turns each of `ids` into its place among them."""
    bits = 4
    while 1 << bits < min(4 * len(ids), table_rows):
        bits += 1
    slots, rows = np.full(1 << bits, -1, np.int32), np.empty(len(ids) + 1, np.int32)
    factor, shift = (1, 0) if table_rows <= len(slots) else (_GOLDEN_RATIO, 32 - bits)
    mask, count = len(slots) - 1, 0
    for token in range(len(ids)):
        row, later = ids[token], peek_id(address(ids), min(token + AHEAD, len(ids) - 1))
        prefetch(address(slots) + ((later * factor >> shift) & mask) * 4)
        # With the ID already in the next free place, a new one needs no branch of its own.
        slot, rows[np.uint32(count)] = np.uint64((row * factor >> shift) & mask), row
        place = min(np.uint32(slots[slot]), np.uint32(count))
        while rows[place] != row:
            slot = np.uint64((np.int64(slot) + 1) & mask)
            place = min(np.uint32(slots[slot]), np.uint32(count))
        slots[slot] = ids[token] = place
        count += place == count
    return rows[:count]
