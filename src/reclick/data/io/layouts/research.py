"""The files of research code: CiteULike, DIEN, RecBole and FuxiCTR."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from reclick.data.io.layouts.base import ANY, Format, Headerless, hint
from reclick.data.io.readers import Reader
from reclick.data.io.readers.csv import CsvReader
from reclick.data.io.readers.header import checked_names
from reclick.data.parse import lists
from reclick.data.parse.chunk import Chunk
from reclick.data.schema.roles import Column, Role

_NUMBERS = r"^\d+( +\d+)*$"
_RECBOLE_TYPES: dict[str, Role] = {
    "token": "category",
    "token_seq": "list",
    "float": "number",
    "float_seq": "vector",
}


class _CiteULike(Format):
    """Line n is the library of user n, counted from 0: how many articles, and then their IDs."""

    def recognises(self, reader: Reader) -> bool:
        if not self.fits(reader):
            return False
        assert isinstance(reader, CsvReader)
        rows = [line.split() for line in reader.first_lines]
        counted = [row for row in rows if row[0] == str(len(row) - 1)]
        # In a table with a fixed number of columns, the first may hold that number by chance.
        is_no_chance = len(set(map(len, counted))) > 1 or reader.name.endswith("users.dat")
        return len(counted) >= 0.9 * len(rows) and is_no_chance

    def fits(self, reader: Reader) -> bool:
        return isinstance(reader, CsvReader) and bool(re.match(_NUMBERS, reader.first_lines[0]))

    def read(self, reader: Reader) -> Iterator[Chunk]:
        assert isinstance(reader, CsvReader)
        for chunk in reader.lines():
            text = chunk.frame["text"]
            numbers = text.str.extract_all(r"\S+")
            counted = numbers.list.first() == (numbers.list.len() - 1).cast(pl.String)
            frame = pl.DataFrame({"user": chunk.lines - 1, "item": numbers.list.slice(1)})
            is_sound = (counted & text.str.contains(_NUMBERS)).to_numpy()
            reader.skip_lines(chunk.lines[~is_sound], "is not a count followed by that many IDs")
            yield replace(chunk, frame=frame).filter(is_sound).explode("item")


class _RecBole(Format):
    """Most of its header is like `user_id:token`."""

    def recognises(self, reader: Reader) -> bool:
        typed = [name for name in reader.columns if _name_and_type(name)[1]]
        return 2 * len(typed) > len(reader.columns)

    def roles(self, reader: Reader) -> tuple[Column, ...]:
        rows = reader.cells[1:] if isinstance(reader, CsvReader) else []
        hints: list[Column] = []
        for at, (name, kind) in enumerate(map(_name_and_type, reader.columns)):
            if kind:
                cells = pl.Series([row[at] for row in rows if at < len(row)], dtype=pl.String)
                separator = _sequence_separator(cells) if kind.endswith("_seq") else None
                hints += hint(_RECBOLE_TYPES[kind], name, separator=separator)
        return tuple(hints)

    def read(self, reader: Reader) -> Iterator[Chunk]:
        for chunk in reader.chunks():
            typed = chunk.frame.columns
            names = checked_names([_name_and_type(name)[0] for name in typed], reader.name)
            yield replace(chunk, frame=chunk.frame.rename(dict(zip(typed, names, strict=True))))


def _sequence_separator(cells: pl.Series) -> str:
    """RecBole's configuration names it. Spaces are the default, and words may hold any other."""
    rivals = lists.find_separator(cells, lists.CLEAR_SEPARATORS, 0.2)
    return rivals or lists.find_separator(cells, " " + lists.CLEAR_SEPARATORS + ",;") or " "


def _name_and_type(cell: str) -> tuple[str, str | None]:
    name, _, kind = cell.rpartition(":")
    return (name, kind.lower()) if name and kind.lower() in _RECBOLE_TYPES else (cell, None)


def _recbole_tables(path: Path) -> list[Path]:
    """NAME.train.inter shares NAME.user and NAME.item with the other splits."""
    found = re.fullmatch(r"(.+?)(\.(train|valid|test|part\d+))?\.inter(\.\w+)?", path.name)
    if found is None:
        return []
    return [path.with_name(f"{found[1]}.{kind}{found[4] or ''}") for kind in ("user", "item")]


class _FuxiCtr(Format):
    """CSV whose lists are joined by `^`."""

    def recognises(self, reader: Reader) -> bool:
        return bool(self._lists(reader))

    def fits(self, reader: Reader) -> bool:
        return isinstance(reader, CsvReader) and reader.has_header

    def roles(self, reader: Reader) -> tuple[Column, ...]:
        return hint("list", *self._lists(reader), separator="^")

    def _lists(self, reader: Reader) -> list[str]:
        if not isinstance(reader, CsvReader) or "^" not in reader.head:
            return []
        rows = [row for row in reader.cells[1:] if len(row) == len(reader.columns)]
        return [
            name
            for name, cells in zip(reader.columns, zip(*rows, strict=True), strict=False)
            if sum(bool(re.fullmatch(r"\w+(\^\w+)+", cell)) for cell in cells) > 0.05 * len(cells)
        ]


_DIEN = (
    *hint("category", "category"),
    *hint("list", "item_history", separator="\x02", history_of="item"),
    *hint("list", "category_history", separator="\x02", history_of="category"),
)

FORMATS = (
    _CiteULike("citeulike"),
    Headerless(
        "dien",
        _DIEN,
        fields={"label": "[01]", "user": r"\S+", "item": r"\S+"}
        | {"category": ANY, "item_history": r"\S*", "category_history": ANY},
        signature="\x02",
    ),
    _RecBole("recbole", companions=_recbole_tables),
    _FuxiCtr("fuxictr"),
)
