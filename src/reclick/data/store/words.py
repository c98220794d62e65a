"""Distinct texts as lists of words."""

import numpy as np
import polars as pl

from reclick.data.parse import lists
from reclick.data.parse.words import words_of
from reclick.data.store.builders import IdColumnBuilder
from reclick.data.store.columns import Counted, IdColumn, ListColumn

_MARK = "#"
"""It keeps words such as `null` and `007` from being read as IDs are."""


def as_words(texts: pl.Series) -> ListColumn:
    """A row for each text, and then an empty one, which the code -1 of a missing text finds."""
    flat, offsets = lists.flatten(words_of(texts))
    builder, lengths = IdColumnBuilder(), np.append(np.diff(offsets), 0).astype(np.int32)
    builder.add(_MARK + flat.cast(pl.String))
    return ListColumn.of(builder.finish(), lengths, np.zeros(len(lengths), bool))


def counted_words(texts: IdColumn) -> Counted:
    """Each word, with the number of rows that have it."""
    keys, rows = texts.counted()
    words = as_words(keys)
    each = np.repeat(np.append(rows, 0), np.diff(words.offsets))
    counts = np.bincount(words.values.codes, each, len(words.values.keys))
    return Counted(words.values.keys, counts.astype(np.int64))
