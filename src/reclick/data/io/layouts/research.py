"""The files of research code: CiteULike, DIEN, RecBole and FuxiCTR."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from reclick.data.io.layouts.base import ANY, Format, Layout, hint
from reclick.data.io.readers import Content
from reclick.data.io.readers.delimited import Delimited
from reclick.data.io.readers.header import checked_names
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

    def recognises(self, content: Content) -> bool:
        if not self.fits(content):
            return False
        assert isinstance(content, Delimited)
        rows = [line.split() for line in content.first_lines]
        counted = [row for row in rows if row[0] == str(len(row) - 1)]
        # In a table with a fixed number of columns, the first may hold that number by chance.
        is_no_chance = len(set(map(len, counted))) > 1 or content.name.endswith("users.dat")
        return len(counted) >= 0.9 * len(rows) and is_no_chance

    def fits(self, content: Content) -> bool:
        return isinstance(content, Delimited) and bool(re.match(_NUMBERS, content.first_lines[0]))

    def read(self, content: Content) -> Iterator[Chunk]:
        assert isinstance(content, Delimited)
        for table, block in content.lines():
            text = table.frame["text"]
            numbers = text.str.extract_all(r"\S+")
            counted = numbers.list.first() == (numbers.list.len() - 1).cast(pl.String)
            frame = pl.DataFrame({"user": table.lines - 1, "item": numbers.list.slice(1)})
            table, _ = content.without_broken(
                replace(table, frame=frame),
                block,
                ~(counted & text.str.contains(_NUMBERS)).to_numpy(),
                "is not a count followed by that many IDs",
            )
            yield table.explode("item")


class _RecBole(Format):
    """Most of its header is like `user_id:token`."""

    def recognises(self, content: Content) -> bool:
        typed = [name for name in content.columns if _name_and_type(name)[1]]
        return 2 * len(typed) > len(content.columns)

    def roles(self, content: Content) -> tuple[Column, ...]:
        return tuple(
            column
            for name, kind in map(_name_and_type, content.columns)
            if kind
            for column in hint(_RECBOLE_TYPES[kind], name, separator=" " if "_" in kind else None)
        )

    def read(self, content: Content) -> Iterator[Chunk]:
        for table in content.tables():
            typed = table.frame.columns
            names = checked_names([_name_and_type(name)[0] for name in typed], content.name)
            yield replace(table, frame=table.frame.rename(dict(zip(typed, names, strict=True))))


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

    def recognises(self, content: Content) -> bool:
        return bool(self._lists(content))

    def fits(self, content: Content) -> bool:
        return isinstance(content, Delimited) and content.has_header

    def roles(self, content: Content) -> tuple[Column, ...]:
        return hint("list", *self._lists(content), separator="^")

    def _lists(self, content: Content) -> list[str]:
        if not isinstance(content, Delimited) or b"^" not in content.head:
            return []
        rows = [row for row in content.cells[1:] if len(row) == len(content.columns)]
        return [
            name
            for name, cells in zip(content.columns, zip(*rows, strict=True), strict=False)
            if sum(bool(re.fullmatch(r"\w+(\^\w+)+", cell)) for cell in cells) > 0.05 * len(cells)
        ]


_DIEN = (
    *hint("category", "category"),
    *hint("list", "item_history", separator="\x02", history_of="item"),
    *hint("list", "category_history", separator="\x02", history_of="category"),
)

FORMATS = (
    _CiteULike("citeulike"),
    Layout(
        "dien",
        _DIEN,
        fields={"label": "[01]", "user": r"\S+", "item": r"\S+"}
        | {"category": ANY, "item_history": r"\S*", "category_history": ANY},
        sign="\x02",
    ),
    _RecBole("recbole", companions=_recbole_tables),
    _FuxiCtr("fuxictr"),
)
