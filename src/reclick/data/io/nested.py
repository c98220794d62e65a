"""Logs that keep their events as a list of records in each row, such as one for each session."""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import polars as pl

from reclick.data.parse.chunk import Chunk
from reclick.data.schema import names
from reclick.data.schema.roles import Column, ColumnSettings, Role
from reclick.errors import InputError, first_line

_ROWS_EXAMINED = 1000
_OF_A_RECORD: tuple[Role, ...] = ("user", "item", "time", "label")


@dataclass(frozen=True)
class Unpacking:
    """Each record of the list `name` becomes a row, and its field `ts` the column `name.ts`."""

    name: str
    fields: tuple[str, ...]

    @classmethod
    def as_trained(cls, chunk: Chunk, expected: Collection[str]) -> "Unpacking | None":
        for values in chunk.frame:
            start = f"{values.name}."
            fields = [name.removeprefix(start) for name in expected if name.startswith(start)]
            if fields and values.name not in expected and (own := _fields_of(values)) is not None:
                # JSON may omit every missing value, but no label is made up.
                absent = [f for f in fields if f not in own and not names.named_for("label", [f])]
                return cls(values.name, (*own, *absent))
        return None

    @classmethod
    def inferred(cls, chunk: Chunk, stated: ColumnSettings) -> "Unpacking | None":
        """The list that the user names a field of, or else the one that holds the items."""
        named = [stated.item, stated.label, stated.user, stated.time]
        own = {chunk.find(name) for name in (stated.item, stated.label) if name} - {None}
        columns = chunk.frame.columns
        is_flat = own or names.named_for("item", columns) or names.named_for("label", columns)
        lists = [cls(v.name, f) for v in chunk.frame if (f := _fields_of(v))]
        for each in lists:
            if not set(each.columns).isdisjoint(named):
                return each
        for each in [] if is_flat else lists:
            is_wanted = each.name not in stated.ignore and not names.says_history(each.name)
            if is_wanted and names.named_for("item", each.fields):
                return each
        return None

    @property
    def columns(self) -> list[str]:
        return [f"{self.name}.{field}" for field in self.fields]

    def hints(self, outer: Collection[str]) -> Iterator[Column]:
        """A record's own time beats its session's. The row's user beats a record's."""
        for role in _OF_A_RECORD:
            if role != "user" or not names.named_for(role, outer):
                for field in names.named_for(role, self.fields)[:1]:
                    yield Column(name=f"{self.name}.{field}", role=role, reason="its name")

    def rows(self, chunk: Chunk, keeps_blanks: bool) -> Chunk:
        """With `keeps_blanks`, a row without a list gives one empty row, as a broken line does."""
        values = self._records(chunk)
        if keeps_blanks and values.has_nulls():
            values = values.fill_null(pl.Series([[None]], dtype=values.dtype))
        chunk = replace(chunk, frame=chunk.frame.with_columns(values)).explode(self.name)
        records = chunk.frame[self.name].struct.unnest()
        fields = {
            column: records[field] if field in records.columns else pl.lit(None, pl.String)
            for field, column in zip(self.fields, self.columns, strict=True)
        }
        return replace(chunk, frame=chunk.frame.drop(self.name).with_columns(**fields))

    def _records(self, chunk: Chunk) -> pl.Series:
        values = chunk.frame[chunk.require(self.name, "it holds the events")]
        if isinstance(values.dtype, pl.List) and values.dtype.inner == pl.Struct:
            return values.alias(self.name)
        # Every field stays text, as in CSV. Only the reader of lines allows that for any value.
        kind = pl.List(pl.Struct(dict.fromkeys(self.fields, pl.String)))
        if values.null_count() == len(values):
            return pl.Series(self.name, [None] * len(values), kind)
        try:
            text = values.cast(pl.String).fill_null("null").str.replace_all(r"[\r\n]", " ")
            lines = ('{"list":' + text + "}").str.join("\n").item().encode()
            return pl.read_ndjson(lines, schema={"list": kind}).to_series().alias(self.name)
        except pl.exceptions.PolarsError as error:
            rows = (at for at, each in enumerate(values) if each and _parsed(each) is None)
            raise InputError(
                f"{chunk.where(next(rows, len(chunk)))}: column {self.name!r} holds something "
                f"other than a list of records ({first_line(error)}). Mend or remove that row."
            ) from error


def _fields_of(values: pl.Series) -> tuple[str, ...] | None:
    """None unless the column holds lists of records, as such or as JSON."""
    if isinstance(values.dtype, pl.List) and isinstance(inner := values.dtype.inner, pl.Struct):
        return tuple(field.name for field in inner.fields)
    if values.dtype != pl.String:
        return None
    text = values.drop_nulls().head(_ROWS_EXAMINED)
    if not len(text) or not text.str.contains(r"^\s*\[\s*[{\]]").all():
        return None
    records = (record for each in text for record in _parsed(each) or ())
    return tuple(dict.fromkeys(field for record in records for field in record))


def _parsed(text: str) -> list[dict[str, object]] | None:
    with suppress(ValueError, TypeError, RecursionError):
        found = json.loads(text)
        if isinstance(found, list) and all(isinstance(each, dict) for each in found):
            return found
    return None
