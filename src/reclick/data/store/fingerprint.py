"""Fingerprints of typed rows: the same for the same content, in any format and any release.

Polars' own hashes may change between its versions, so they cannot be stored.
"""

import hashlib
from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick.arrays import mix
from reclick.arrays.kernels import hash_slices
from reclick.data.parse import lists
from reclick.data.parse.values import as_ids
from reclick.data.schema.names import in_name_order

Hashes = NDArray[np.uint64]


def row_hashes(frame: pl.DataFrame) -> Hashes:
    hashes = np.zeros(frame.height, np.uint64)
    for name in in_name_order(frame.columns):
        hashes = mix(hashes + value_hashes(frame[name]))
    return hashes


def fingerprint(pieces: Iterable[Hashes]) -> str:
    """Of hashes in their order, however they are cut into pieces."""
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(np.ascontiguousarray(piece, "<u8").data)
    return digest.hexdigest()[:32]


def id_hashes(ids: pl.Series) -> Hashes:
    """The same for 7 and "7"."""
    return value_hashes(ids.cast(pl.String))


def value_hashes(values: pl.Series) -> Hashes:
    if lists.is_list(values):
        flat, offsets = lists.flatten(
            lists.as_lists(values) if values.dtype == pl.List else values.arr.to_list()
        )
        each = value_hashes(as_ids(flat) if values.dtype == pl.List else flat)
        return hash_slices(each, offsets)
    if values.dtype.is_float():
        # Rounded, so that the last digit lost in a CSV does not make new content.
        with np.errstate(over="ignore"):
            numbers = values.to_numpy().astype(np.float32)
        numbers[np.isnan(numbers)] = 0
        # Adding 0 makes -0 the same as 0.
        hashes = (numbers + np.float32(0)).view(np.uint32).astype(np.uint64)
    elif values.dtype.is_integer():
        hashes = values.cast(pl.Int64).fill_null(0).to_numpy().view(np.uint64)
    else:
        text = values.cast(pl.String).fill_null("")
        offsets = np.concatenate([[0], np.cumsum(text.str.len_bytes().cast(pl.Int64).to_numpy())])
        hashes = hash_slices(np.frombuffer(text.str.join("").item().encode(), np.uint8), offsets)
    return np.where(values.is_null().to_numpy(), np.uint64(1), mix(hashes))
