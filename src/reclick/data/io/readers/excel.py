"""Excel workbooks. A sheet has about a million rows at most, so it is read whole."""

import os
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

import fastexcel
import polars as pl

from reclick.data.io.files import File, check_expansion, seekable
from reclick.data.io.readers.base import Reader, ReadState
from reclick.data.io.readers.header import checked_names, find_start
from reclick.data.parse.chunk import Chunk
from reclick.errors import InputError, suggest

_HEAD_ROWS = 200
_MOST_CELLS = 200_000_000


class ExcelReader(Reader):
    kind = "xlsx"

    def __init__(self, file: File, state: ReadState) -> None:
        super().__init__(file.name, state)
        plain = seekable(file, state.settings)
        try:
            self._check_size(Path(plain))
            self.book = fastexcel.read_excel(Path(plain).read_bytes())
            sheet = self._sheet(self.book)
            self.sheet_name, self.frame = sheet.name, sheet.to_polars()
        except (fastexcel.FastExcelError, zipfile.BadZipFile, OSError) as error:
            raise file.unreadable(error) from error
        state.check_width(self.name, self.frame.width)
        rows = [
            [(cell or "").strip() for cell in row] for row in self.frame.head(_HEAD_ROWS).rows()
        ]
        places = [at for at, row in enumerate(rows) if any(row)]
        if not places:
            raise InputError(f"{self.name} is empty. Give a sheet with a header and some rows.")
        start = find_start([rows[at] for at in places], self.frame.width)
        if start.at:
            state.notices.note(
                f"{self.name}: the table begins at row {places[start.at] + 1}, below a title."
            )
        self.header, self.first = start.names, places[start.at] + 1

    @property
    def columns(self) -> list[str]:
        if not self.header:
            raise InputError(f"{self.name} has no header. Add a row with the columns' names.")
        return checked_names(self.header, self.name)

    def chunks(self) -> Iterator[Chunk]:
        frame = self.frame.slice(self.first)
        if filled := {values.name for values in frame if values.count()}:
            # Read as text, a number keeps only nine decimals, so numeric columns are read again.
            typed = self.book.load_sheet(
                self.sheet_name,
                header_row=None,
                skip_rows=self.first,
                schema_sample_rows=None,
                use_columns=lambda column: column.name in filled,
            ).to_polars()
            frame = frame.with_columns(typed.select(pl.col(pl.Float64)).get_columns())
        frame.columns = self.columns
        yield Chunk.of(frame, self.name, self.first + 1)

    def _check_size(self, path: os.PathLike[str]) -> None:
        if not zipfile.is_zipfile(path):
            return
        with zipfile.ZipFile(path) as archive:
            size = sum(info.file_size for info in archive.infolist())
            check_expansion(self.name, size, Path(path).stat().st_size, self.state.settings)
            for name in archive.namelist():
                with archive.open(name) as member:
                    corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', member.read(4096))
                # The sheet is loaded as a rectangle, so one far cell could exhaust the memory.
                if corner and _column_number(corner[1]) * int(corner[2]) > _MOST_CELLS:
                    raise InputError(
                        f"{self.name} has cells as far as {(corner[1] + corner[2]).decode()}. "
                        "Clear those outside the table, or save it as CSV."
                    )

    def _sheet(self, book: fastexcel.ExcelReader) -> fastexcel.ExcelSheet:
        wanted, names = self.state.settings.sheet, book.sheet_names
        if wanted is not None and wanted not in names and len(names) > 1:
            raise InputError(f"{self.name} has no sheet {wanted!r}. {suggest(wanted, names)}")
        sheets = (
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            for name in ([wanted] if wanted in names else names)
        )
        sheet = max(sheets, key=lambda each: each.height)
        if len(names) > 1 and wanted is None:
            self.state.notices.note(
                f"{self.name}: the longest sheet, {sheet.name!r}, is read. See read.sheet."
            )
        return sheet


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * int(26**at) for at, letter in enumerate(reversed(letters)))
