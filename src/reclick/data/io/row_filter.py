"""Which rows of a source are left out, and telling the user so."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from reclick.data.io.readers import Reading
from reclick.data.io.readers.content import rows_that_fit
from reclick.data.io.spellings import Spellings
from reclick.data.parse import lists
from reclick.data.parse.chunk import Chunk
from reclick.data.parse.typed_columns import BadRowsError, locating
from reclick.data.parse.typed_rows import check_values
from reclick.data.parse.values import as_ids
from reclick.data.schema import names
from reclick.data.schema.notices import Notices
from reclick.data.schema.roles import Schema
from reclick.errors import InputError, suggest

_MOST_KINDS = 50
_TOTAL = r"((grand )?totals?|sum|summe|gesamt|合计):?"


class RowFilter:
    def __init__(self, reading: Reading, schema: Schema | None, notices: Notices) -> None:
        self.reading, self.schema, self.notices = reading, schema, notices
        self.spellings = None if schema is None else Spellings(schema, notices)
        self.left_out: Counter[str] = Counter()
        self.behaviors: set[str] = set()
        """The kinds of event that were seen."""

    def chunks(self, tables: Iterable[Chunk]) -> Iterator[Chunk]:
        """The rows that stay, in tables of bounded size. There is at least one table."""
        count = 0
        for table in tables:
            size = min(self.reading.settings.chunk_rows, rows_that_fit(table.frame))
            for start in range(0, len(table), size):
                if len(chunk := self._sifted(table.take(slice(start, start + size)))):
                    count += len(chunk)
                    yield chunk
        self._report(table.name, count)
        self._warn_of_totals(table)
        if not count:
            yield table

    def _sifted(self, table: Chunk) -> Chunk:
        self._check_lists(table)
        to_score = self.reading.to_score
        if not to_score:
            table = self._chosen(self._filled(table))
        if self.spellings is None:
            return table
        kept, places = table, np.arange(len(table))
        while len(kept):
            try:
                if table.skips_broken:
                    check_values(kept, self.spellings.schema, labelled=not to_score)
                if not to_score:
                    self.spellings.check_labels(kept)
                self.spellings.warn_of_doubts(kept)
                break
            except BadRowsError as error:
                if not table.skips_broken:
                    raise
                self.reading.skip(int(error.bad.sum()), error.problem)
                kept, places = kept.filter(~error.bad), places[~error.bad]
        if not to_score or kept is table:
            return kept
        rows = pl.repeat(None, len(table), dtype=pl.Int64, eager=True).scatter(places, places)
        return replace(table, frame=table.frame[rows], unmended=table.frame)

    def _report(self, name: str, kept: int) -> None:
        reading, left_out = self.reading, self.reading.left_out + self.left_out
        for what, count in left_out.items():
            self.notices.note(f"{name}: {what} are left out: {count:,}.")
        broken = f"The first: {reading.first_broken}"
        if reading.broken:
            fate = "scored as empty" if reading.to_score else "skipped"
            rows = "row is" if reading.broken == 1 else "rows are"
            self.notices.warn(f"{reading.broken:,} broken {rows} {fate}. {broken}")
        for wanted in reading.settings.behaviors:
            if self.behaviors and wanted.lower() not in self.behaviors:
                absent = (
                    f"{name} has no {wanted!r} event. {suggest(wanted, sorted(self.behaviors))}"
                )
                if not kept:
                    raise InputError(absent)
                self.notices.warn(absent)
        if not kept and not reading.to_score:
            if reading.broken:
                raise InputError(f"Every row of {name} is broken. {broken}")
            what = "only empty rows" if left_out["empty rows"] else "no rows"
            raise InputError(f"{name} has {what}. Give data with at least one.")

    def _warn_of_totals(self, last: Chunk) -> None:
        cell = last.frame.to_series()[-1] if len(last) else None
        if isinstance(cell, str) and re.fullmatch(_TOTAL, cell.strip().lower()):
            self.notices.warn(
                f"{last.where(len(last) - 1)} is read as a row, but may hold totals. "
                "If so, remove it."
            )

    def _filled(self, table: Chunk) -> Chunk:
        """Without rows of nothing but separators, as spreadsheets leave them."""
        if not all(values.has_nulls() for values in table.frame):
            return table
        empty = table.frame.select(pl.all_horizontal(pl.all().is_null())).to_series().to_numpy()
        self.left_out["empty rows"] += int(empty.sum())
        return table.filter(~empty)

    def _chosen(self, table: Chunk) -> Chunk:
        if not (wanted := self.reading.settings.behaviors):
            return table
        name = next(filter(names.says_behavior, table.frame.columns), None)
        if name is None:
            if self.schema is not None:
                return table
            raise InputError(
                f"read.behaviors needs a column called behavior, event_type or action, and "
                f"{table.name} has none. Rename the column, or drop the setting."
            )
        with locating(table, name):
            kinds = as_ids(table.frame[name]).cast(pl.String).str.to_lowercase()
        chosen = kinds.is_in([kind.lower() for kind in wanted]).fill_null(False)
        self.behaviors.update(kinds.filter(chosen).unique())
        self.behaviors.update(kinds.drop_nulls().unique().sort().head(_MOST_KINDS))
        self.left_out[f"events other than {', '.join(wanted)}"] += int((~chosen).sum())
        return table.filter(chosen.to_numpy())

    def _check_lists(self, table: Chunk) -> None:
        most = self.reading.settings.max_list_length
        columns = self.schema.features if self.schema else ()
        as_text = {table.find(c.name): c for c in columns if c.role in ("list", "vector")}
        for values in table.frame:
            name = values.name
            if values.dtype == pl.String and name in as_text:
                is_long = (values.str.len_bytes() > most).fill_null(False)
                if is_long.any():
                    values = lists.as_lists(values.set(~is_long, None), as_text[name].separator)
            if (
                values.dtype == pl.List
                and (too_long := (sizes := lists.lengths(values)) > most).any()
            ):
                row = too_long.arg_true()[0]
                raise InputError(
                    f"{table.where(row)}: column {name!r} holds {sizes[row]:,} values, and the "
                    f"limit is {most:,}. If that is real data, raise read.max_list_length."
                )
