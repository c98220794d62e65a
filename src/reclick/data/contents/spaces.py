"""The frozen spaces of a model: one of words, one of sentences, and one for each given vector."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from reclick import arrays
from reclick.arrays import Indices
from reclick.data.contents.sentences import Sentences
from reclick.data.contents.vectors import Axes, Dense, Sparse
from reclick.data.contents.words import WordWeights
from reclick.data.schema.roles import Column
from reclick.data.state.shared import SharedState
from reclick.data.state.tables import look_up
from reclick.data.store.columns import NumberColumn, TypedColumn, ids_of
from reclick.data.store.rows import Rows
from reclick.data.store.split import TRAIN

WORDS, SENTENCES = "\0words", "\0sentences"
_ROWS_FOR_AXES = 20_000


@dataclass(frozen=True)
class Spaces:
    words: WordWeights
    axes: Mapping[str, Axes]
    sentences: Sentences | None

    @classmethod
    def fit(cls, state: SharedState, parts: Mapping[int, Rows], columns: Sequence[Column]) -> Self:
        """The training rows' texts and vectors choose the weights and the axes."""
        train, axes, sentences = parts[TRAIN], {}, None
        some = train.take(np.arange(0, len(train), -(-len(train) // _ROWS_FOR_AXES)))
        for name in (column.name for column in columns if column.role == "vector"):
            vectors = look_up(some, state.tables, name)
            assert isinstance(vectors, NumberColumn)
            axes[name] = Axes.of(vectors.values)
        trained = _distinct(_texts_of(state, train))
        if state.settings.text.model and len(trained):
            held = (texts for rows in parts.values() for texts in _texts_of(state, rows))
            known = _distinct([*held, *_texts_of_tables(state)])
            sentences = Sentences.fetched(state.settings.text.model).knowing(known)
            axes[SENTENCES] = Axes.of(sentences.of(trained))
        return cls(WordWeights.of(trained), axes, sentences)

    def knowing_tables(self, state: SharedState) -> Self:
        texts = _distinct(_texts_of_tables(state))
        return replace(self, sentences=self.sentences and self.sentences.knowing(texts))

    def table(self, space: str, values: TypedColumn) -> tuple[Sparse | Dense, Indices]:
        """The vectors of a column, and which each row has, or -1."""
        if isinstance(values, NumberColumn):
            rows = np.where(values.missing(slice(None)), -1, arrays.counting(len(values)))
            return self.axes[space].table(values.values), rows.astype(np.int32)
        texts = ids_of(values).compacted()
        if space == WORDS or self.sentences is None:
            return self.words.table(texts.keys), texts.codes
        return self.axes[space].table(self.sentences.of(texts.keys)), texts.codes

    def stored(self) -> Iterator[pl.DataFrame]:
        yield pl.DataFrame({"rarity": self.words.rarities})
        for name, each in self.axes.items():
            yield pl.DataFrame({"center": each.center, "directions": each.directions, "of": name})
        if self.sentences is not None:
            yield self.sentences.files
            bits = self.sentences.vectors.view(np.uint16)
            yield pl.DataFrame({"text": self.sentences.texts, "float16": bits})

    @classmethod
    def from_stored(cls, frames: Iterable[pl.DataFrame]) -> Self:
        first, *rest = frames
        axes = {
            each["of"][0]: Axes(*(np.array(each[n].to_numpy()) for n in ("center", "directions")))
            for each in rest
            if "center" in each.columns
        }
        sentences = None
        if SENTENCES in axes:
            files, known = rest[-2:]
            sentences = Sentences(
                files, known["text"], known["float16"].to_numpy().view(np.float16)
            )
        return cls(WordWeights(first["rarity"].to_numpy()), axes, sentences)


def _texts_of(state: SharedState, rows: Rows) -> Iterator[pl.Series]:
    for column in state.schema.given:
        if column.role == "text":
            yield ids_of(look_up(rows, state.tables, column.name)).counted().ids


def _texts_of_tables(state: SharedState) -> Iterator[pl.Series]:
    for table in state.tables.values():
        yield from (table.frame[name] for name in table.names if state.schema[name].role == "text")


def _distinct(texts: Iterable[pl.Series]) -> pl.Series:
    parts = [pl.Series([], dtype=pl.String), *(each.cast(pl.String).alias("") for each in texts)]
    return pl.concat(parts).drop_nulls().unique().sort()
