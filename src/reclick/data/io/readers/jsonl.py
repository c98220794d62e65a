"""One record a line, as JSON or as a Python literal. Values stay text, as in CSV."""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import polars as pl

from reclick.data.io.readers.text import TextReader
from reclick.data.parse.chunk import Chunk
from reclick.data.schema.names import plain
from reclick.errors import InputError, first_line

_LONGEST_LITERAL = 1_000_000
_DEEPEST_COLUMN = 4
_KEY = r'"[^"\\]*"\s*:'

Shape = dict[str, "Shape | None"]
"""The keys of a record, each with those of the record that it holds."""


class JsonLinesReader(TextReader):
    kind = "jsonl"

    @staticmethod
    def begins(lines: list[str]) -> bool:
        start = r"""\[?\s*\{\s*("|u?')"""
        return any(re.match(start, "".join(lines[at : at + 3])) for at in (0, 1))

    @cached_property
    def columns(self) -> list[str]:
        """The keys of the first lines only. `chunks` may find more."""
        records = [record for line in self.first_lines if (record := _record(line))]
        if not records or self.first_lines[0].startswith("["):
            raise InputError(f"{self.name} is not JSON Lines. Write one whole record on each line.")
        return list(dict.fromkeys(key for record in records for key in record))

    def chunks(self, keys: Sequence[str] = ()) -> Iterator[Chunk]:
        """Only `keys` are read, if they are given."""
        shape: Shape = dict.fromkeys(keys)
        seen: set[str] = set()
        for chunk in self.lines():
            if not keys:
                self._widen(shape, chunk.frame["text"], seen)
            is_literal = self.first_lines[0].lstrip("{ u").startswith("'")
            found = None if is_literal else self._parse(chunk.frame["text"], shape)
            skipped = chunk.lines[:0]
            if found is None:
                # Python literals and NaN become strict JSON here, and a broken line is found.
                text = pl.Series(map(_as_json, chunk.frame["text"]), dtype=pl.String)
                is_broken = text.is_null().to_numpy()
                chunk, skipped = chunk.filter(~is_broken), chunk.lines[is_broken]
                self.skip_lines(skipped, "is no JSON record")
                found = self._parse(text.drop_nulls(), shape)
            if found is None:
                raise InputError(
                    f"{self.name} has a key, from line {chunk.lines[0]} on, that holds a record in "
                    "some lines and a plain value in others. Write it the same way in each."
                )
            found = found if keys else self._with_expected(found)
            yield self.state.with_blanks(replace(chunk, frame=found), skipped)

    def _parse(self, text: pl.Series, shape: Shape) -> pl.DataFrame | None:
        """None if Polars cannot read every line as a record of that shape."""
        schema = pl.Schema(_types(shape))
        try:
            lines = text.str.join("\n").item().encode()
            frame = pl.read_ndjson(lines, schema=schema) if len(text) else schema.to_frame()
        except pl.exceptions.PolarsError:
            return None
        if frame.height != len(text):
            return None
        try:
            while nested := [name for name, type in frame.schema.items() if type == pl.Struct]:
                frame = frame.unnest(nested, separator=".")
        except pl.exceptions.PolarsError as error:
            raise InputError(f"{self.name} has keys that clash ({first_line(error)}).") from error
        return frame

    def _widen(self, shape: Shape, text: pl.Series, seen: set[str]) -> None:
        """Take `shape` from the first chunk, and warn of keys that only a later one has.

        Polars' own inference fails on a key whose values differ in type. Only the first lines,
        and each line that brings a new key, are parsed here.
        """
        is_first = not shape
        keys = text.str.extract_all(_KEY).alias("key").to_frame().with_row_index().explode("key")
        keys = keys.filter(pl.col("key").is_first_distinct(), ~pl.col("key").is_in(list(seen)))
        rows = keys["index"].unique().sort().head(self.state.settings.max_columns + 1).to_list()
        seen.update(keys["key"].drop_nulls())
        for row in sorted({*rows, *range(min(len(text), 100))}):
            record = _record(text[row]) or {}
            if is_first:
                _merge(shape, record, _DEEPEST_COLUMN)
            elif late := [key for key in record if key not in shape]:
                self.state.notices.warn(
                    f"{self.name} has the key {late[0]!r} only far from its start, so that is not "
                    "read. Give the first line that key too, with null."
                )
        self.state.check_width(self.name, _width(shape))

    def _with_expected(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Add the expected keys that no line has, since JSON may omit every missing value."""
        have = set(map(plain, frame.columns))
        absent = [name for name in self.state.columns if plain(name) not in have]
        if self.state.format != self.kind or 2 * len(absent) > len(self.state.columns):
            return frame
        absent = [name for name in absent if name != self.state.label]
        if absent:
            self.state.notices.warn(
                f"No line of {self.name} has {', '.join(map(repr, absent))}: read as missing."
            )
        return frame.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)


def _record(line: str) -> dict[str, Any] | None:
    try:
        try:
            found = json.loads(line, parse_constant=lambda word: None if word == "NaN" else word)
        except ValueError:
            if len(line) > _LONGEST_LITERAL:
                return None
            with warnings.catch_warnings(action="ignore"):
                found = ast.literal_eval(line)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
    is_record = isinstance(found, dict) and all(isinstance(key, str) for key in found)
    return found if is_record else None


def _as_json(line: str) -> str | None:
    try:
        record = _record(line)
        text = json.dumps(record, ensure_ascii=False, allow_nan=False)
    except (ValueError, TypeError, RecursionError):
        return None
    return None if record is None else text.encode(errors="replace").decode()


def _merge(shape: Shape, record: dict[str, Any], depth: int) -> None:
    for key, value in record.items():
        inner = shape.setdefault(key, None)
        if isinstance(value, dict) and value and depth:
            shape[key] = inner = inner or {}
            _merge(inner, value, depth - 1)


def _types(shape: Shape) -> dict[str, Any]:
    return {key: pl.Struct(_types(inner)) if inner else pl.String for key, inner in shape.items()}


def _width(shape: Shape) -> int:
    return sum(_width(inner) if inner else 1 for inner in shape.values())
