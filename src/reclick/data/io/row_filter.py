"""Which rows of a source are left out, and the checks that need all of its rows."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from reclick.arrays.groups import changes
from reclick.data.io.readers import ReadState
from reclick.data.io.readers.base import rows_that_fit
from reclick.data.parse import clocks, counts, lists, numbers
from reclick.data.parse.cells import reject
from reclick.data.parse.chunk import Chunk
from reclick.data.parse.typed import BadRowsError, check_values, conform, label_column, locating
from reclick.data.parse.values import as_kinds, label_numbers
from reclick.data.schema import names
from reclick.data.schema.notices import Notices
from reclick.data.schema.roles import Schema
from reclick.errors import InputError, NoRowsError, suggest

_MOST_BEHAVIORS = 50
_TOTAL = r"((grand )?totals?|sum|summe|gesamt|合计):?"


class RowFilter:
    def __init__(self, state: ReadState, schema: Schema | None, notices: Notices) -> None:
        self.state, self.schema, self.notices = state, schema, notices
        self.checks = None if schema is None else SourceChecks(schema, notices)
        self.left_out: Counter[str] = Counter()
        self.behaviors: set[str] = set()
        """The kinds of event that were seen."""

    def chunks(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """The rows that stay, in chunks of bounded size. There is at least one chunk."""
        count = 0
        for chunk in chunks:
            size = min(self.state.settings.chunk_rows, rows_that_fit(chunk.frame))
            for start in range(0, len(chunk), size):
                if len(kept := self._filtered(chunk.take(slice(start, start + size)))):
                    count += len(kept)
                    yield kept
        self._report(chunk.name, count)
        self._warn_of_totals(chunk)
        if not count:
            yield chunk

    def _filtered(self, chunk: Chunk) -> Chunk:
        self._check_lists(chunk)
        to_score = self.state.to_score
        if not to_score:
            chunk = self._chosen(self._filled(chunk))
        if self.checks is None:
            return chunk
        kept, places = chunk, np.arange(len(chunk))
        while len(kept):
            try:
                if chunk.skips_broken:
                    check_values(kept, self.checks.schema, labelled=not to_score)
                if not to_score:
                    self.checks.check_labels(kept)
                self.checks.warn_of_doubts(kept)
                if not to_score and self.checks.schema.impressions:
                    return self._weighted(kept, self.checks.schema)
                break
            except BadRowsError as error:
                if not chunk.skips_broken:
                    raise
                self.state.skip(int(error.bad.sum()), str(error))
                kept, places = kept.filter(~error.bad), places[~error.bad]
        if not to_score or kept is chunk:
            return kept
        rows = pl.repeat(None, len(chunk), dtype=pl.Int64, eager=True).scatter(places, places)
        return replace(chunk, frame=chunk.frame[rows], unmended=chunk.frame)

    def _weighted(self, chunk: Chunk, schema: Schema) -> Chunk:
        rows = counts.as_weighted_rows(chunk, schema[schema.labels[0]])
        kept = changes(rows.files, rows.lines).sum() if len(rows) else 0
        if lost := changes(chunk.files, chunk.lines).sum() - kept:
            self.left_out["rows without an impression"] += int(lost)
        return rows

    def _report(self, name: str, kept: int) -> None:
        state, left_out = self.state, self.state.left_out + self.left_out
        for what, count in left_out.items():
            self.notices.note(f"{name}: {what} are left out: {count:,}.")
        broken = f"The first: {state.first_broken}"
        if state.broken:
            fate = "scored as empty" if state.to_score else "skipped"
            rows = "row is" if state.broken == 1 else "rows are"
            self.notices.warn(f"{state.broken:,} broken {rows} {fate}. {broken}")
        for wanted in state.settings.behaviors:
            if self.behaviors and wanted.lower() not in self.behaviors:
                absent = (
                    f"{name} has no {wanted!r} event. {suggest(wanted, sorted(self.behaviors))}"
                )
                if not kept:
                    raise InputError(absent)
                self.notices.warn(absent)
        if not kept and not state.to_score:
            if state.broken:
                raise InputError(f"Every row of {name} is broken. {broken}")
            what = "only empty rows" if left_out["empty rows"] else "no rows"
            raise NoRowsError(f"{name} has {what}. Give data with at least one.")

    def _warn_of_totals(self, last: Chunk) -> None:
        cell = last.frame.to_series()[-1] if len(last) else None
        if isinstance(cell, str) and re.fullmatch(_TOTAL, cell.strip().lower()):
            self.notices.warn(
                f"{last.where(len(last) - 1)} is read as a row, but may hold totals. "
                "If so, remove it."
            )

    def _filled(self, chunk: Chunk) -> Chunk:
        """Without rows of nothing but separators, as spreadsheets leave them."""
        if not all(values.has_nulls() for values in chunk.frame):
            return chunk
        empty = chunk.frame.select(pl.all_horizontal(pl.all().is_null())).to_series().to_numpy()
        self.left_out["empty rows"] += int(empty.sum())
        return chunk.filter(~empty)

    def _chosen(self, chunk: Chunk) -> Chunk:
        if not (wanted := self.state.settings.behaviors):
            return chunk
        name = next(filter(names.says_behavior, chunk.frame.columns), None)
        if name is None:
            if self.schema is not None:
                return chunk
            raise InputError(
                f"read.behaviors needs a column called behavior, event_type or action, and "
                f"{chunk.name} has none. Rename the column, or drop the setting."
            )
        with locating(chunk, name):
            kinds = as_kinds(chunk.frame[name])
        chosen = kinds.is_in([kind.lower() for kind in wanted]).fill_null(False)
        self.behaviors.update(kinds.filter(chosen).unique())
        self.behaviors.update(kinds.drop_nulls().unique().sort().head(_MOST_BEHAVIORS))
        self.left_out[f"events other than {', '.join(wanted)}"] += int((~chosen).sum())
        return chunk.filter(chosen.to_numpy())

    def _check_lists(self, chunk: Chunk) -> None:
        most = self.state.settings.max_list_length
        columns = self.schema.features if self.schema else ()
        as_text = {chunk.find(c.name): c for c in columns if c.role in ("list", "vector")}
        for values in chunk.frame:
            name = values.name
            if values.dtype == pl.String and name in as_text:
                is_long = (values.str.len_bytes() > most).fill_null(False)
                if is_long.any():
                    values = lists.as_lists(values.set(~is_long, None), as_text[name].separator)
            if values.dtype == pl.List and ((sizes := lists.lengths(values)) > most).any():
                row = (sizes > most).arg_true()[0]
                raise InputError(
                    f"{chunk.where(row)}: column {name!r} holds {sizes[row]:,} values, and the "
                    f"limit is {most:,}. If that is real data, raise read.max_list_length."
                )


@dataclass
class SourceChecks:
    """Checks that span the chunks of one source. They never change how a row is read."""

    schema: Schema
    notices: Notices
    _negative: int | None = None

    def check_labels(self, chunk: Chunk) -> None:
        """Refuse a mix of 0 and -1 as negatives, in which -1 often means an unknown label.

        When broken rows are skipped, those are skipped whose negative differs from training's.
        """
        label = label_column(chunk, self.schema)
        if label is None or label.real or label.threshold is not None or label.out_of:
            return
        if (name := chunk.find(label.name)) is None:
            return
        if label.kinds is not None:
            return
        with locating(chunk, name):
            labels = label_numbers(chunk.frame[name])
            if self._negative is None:
                negatives = labels.filter(labels.is_in([0.0, -1.0]))
                if negatives.is_empty():
                    return
                self._negative = label.negative if chunk.skips_broken else int(negatives[0])
            others = "training's" if chunk.skips_broken else "earlier"
            reject(
                chunk.frame[name],
                labels == -1 - self._negative,
                f"but {others} negatives are {self._negative}. Write them one way, or count both "
                "as negative with --set columns.threshold=1.",
            )

    def warn_of_doubts(self, chunk: Chunk) -> None:
        for column in self.schema.read:
            if (name := chunk.find(column.name)) is None:
                continue
            if column.role in ("number", "weight") and chunk.comma is None:
                if numbers.contradict(chunk.frame[name], column.comma):
                    self.notices.warn(
                        f"{chunk.name} marks decimals in {name!r} otherwise than training did, so "
                        "values such as 1.234 or 1,234 may be misread. State its mark with "
                        "--set read.decimal=comma or point."
                    )
            elif column.clock and not chunk.find(column.clock):
                moments = conform(chunk, [column], self.schema.time_format).to_series()
                if clocks.are_whole_days(moments):
                    self.notices.warn(
                        f"{chunk.name} has no column {column.clock!r}, so its rows count as of "
                        f"midnight. Add it, or write the time of day into {name!r}."
                    )
