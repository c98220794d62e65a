"""libsvm and libfm (`index:value`), and libffm (`field:index:value`).

The first lines settle the columns, and their names hold that plan for every later file:
`field_N` is one index, `value_N` a number, and `fields_N` or `features` a list of indices.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from reclick.data.io.layouts.base import Format, hint
from reclick.data.io.readers import Reader
from reclick.data.io.readers.csv import CsvReader
from reclick.data.parse.chunk import Chunk
from reclick.data.schema.roles import Column, Role

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_PLANNED = re.compile(r"label|qid|features|(fields?|value)_\d+")
MOST_NUMBERS = 500
_ROLES: dict[str, Role] = {"field": "category", "value": "number", "qid": "group", "label": "label"}


@dataclass(frozen=True)
class _Sparse(Format):
    has_fields: bool = False
    by_position: bool = False
    """Whether lines that all have as many indices are taken to have one for each field."""

    @property
    def line(self) -> str:
        token = r"\d{1,18}:" * (1 + self.has_fields) + NUMBER
        return rf"^(?:{NUMBER}|{token})(?:\s+qid:\d+)?(?:\s+{token})*$"

    def recognises(self, reader: Reader) -> bool:
        if not isinstance(reader, CsvReader):
            return False
        lines = _without_comments(pl.Series(reader.first_lines))
        lines = lines.filter(lines != "")
        matches = lines.str.contains(self.line)
        has_tokens = bool(lines.filter(matches).str.contains(r"\s\d+:").any())
        return has_tokens and 2 * matches.sum() >= len(lines) and bool(matches[0])

    def roles(self, reader: Reader) -> tuple[Column, ...]:
        return tuple(
            column
            for name in reader.state.columns
            for column in hint(_ROLES.get(name.partition("_")[0], "list"), name)
        )

    def read(self, reader: Reader) -> Iterator[Chunk]:
        assert isinstance(reader, CsvReader)
        state = reader.state
        plan = [c for c in state.columns if state.format == self.name and _PLANNED.fullmatch(c)]
        for chunk in reader.lines():
            text = _without_comments(chunk.frame["text"])
            chunk = replace(chunk, frame=text.to_frame()).filter((text != "").to_numpy())
            malformed = ~chunk.frame["text"].str.contains(self.line).to_numpy()
            if not plan:
                plan = self._plan(chunk.filter(~malformed).frame["text"])
                state.check_width(reader.name, len(plan))
            frame, misfits, loses = self._columns(
                chunk.frame["text"].set(pl.Series(malformed), ""), plan
            )
            if loses:
                state.notices.warn(
                    f"{reader.name}: indices in lists or fields count as present or absent. "
                    "Their values are not read."
                )
            problem = f"is not a label followed by {'field:' * self.has_fields}index:value pairs"
            if misfits.any() and not malformed[(malformed | misfits).argmax()]:
                problem = "has other fields than the first lines of training had"
                problem += "" if self.has_fields else " (--format libsvm-sparse takes any)"
            broken = malformed | misfits
            reader.skip_lines(skipped := chunk.lines[broken], problem)
            yield state.with_blanks(replace(chunk, frame=frame).filter(~broken), skipped)

    def _tokens(self, text: pl.Series) -> pl.DataFrame:
        """A row for each pair that is not 0. Without fields, the index stands for one."""
        found = (
            text.str.extract_all(r"(?:^|\s)\d+:\S+").alias("token").to_frame().with_row_index("row")
        )
        parts = pl.col("token").str.strip_chars().str.split_exact(":", 1 + self.has_fields).struct
        return (
            found.explode("token")
            .drop_nulls()
            .select(
                "row",
                field=parts[0].cast(pl.Int64),
                index=parts[int(self.has_fields)].cast(pl.Int64),
                value=parts[1 + self.has_fields].cast(pl.Float64),
            )
            .filter(pl.col("value") != 0)
        )

    def _plan(self, text: pl.Series) -> list[str]:
        tokens = self._tokens(text)
        fields = tokens.group_by("field").agg(
            is_list=pl.col("row").n_unique() < pl.len(),
            has_values=(pl.col("value") != 1).any(),
            varies=pl.col("index").n_unique() > 1,
        )
        plan = ["label", *["qid"] * bool(text.str.contains("qid:", literal=True).any())]
        if self.has_fields:
            for field, is_list, has_values, varies in fields.sort("field").rows():
                if is_list or varies or not has_values:
                    plan.append(f"fields_{field}" if is_list else f"field_{field}")
                if has_values and not is_list:
                    plan.append(f"value_{field}")
            return plan
        numbers = fields.filter("has_values")["field"].sort()
        numbers = numbers if len(numbers) <= MOST_NUMBERS else numbers.clear()
        rest = _numbered(tokens.filter(~pl.col("field").is_in(numbers.implode())))
        counts = np.bincount(rest["row"].to_numpy(), minlength=len(text))
        # A line that is cut or broken is reported as such, and does not decide for the others.
        usual = int(np.median(counts))
        are_fields = (counts != usual).sum() <= (len(text) > 20)
        are_fields &= rest.n_unique(["field", "index"]) <= 1.1 * rest["index"].n_unique()
        ids = (
            [f"field_{at + 1}" for at in range(usual)] if self.by_position and are_fields else None
        )
        return [*plan, *(f"value_{n}" for n in numbers), *(["features"] if ids is None else ids)]

    def _columns(
        self, text: pl.Series, plan: Sequence[str]
    ) -> tuple[pl.DataFrame, np.ndarray, bool]:
        """The planned columns, the rows that do not fit them, and whether any value is lost."""
        tokens, rows = self._tokens(text), len(text)
        kinds = [name.partition("_") for name in plan]
        planned = {
            kind: [int(number) for each, _, number in kinds if each == kind]
            for kind in ("field", "fields", "value")
        }
        is_number = pl.col("field").is_in(planned["value"])
        ids = tokens if self.has_fields else _numbered(tokens.filter(~is_number))
        misfits = np.zeros(rows, bool)
        if self.has_fields:
            single = ~pl.col("field").is_in(planned["fields"])
            unknown = ~pl.col("field").is_in(planned["field"] + planned["value"])
            repeated = ~pl.struct("row", "field").is_first_distinct()
            misfits[tokens.filter(single & (unknown | repeated))["row"].to_numpy()] = True
        elif "features" not in plan:
            misfits = np.bincount(ids["row"].to_numpy(), minlength=rows) != len(planned["field"])
        by_field = ids.partition_by("field", as_dict=True)
        by_number = tokens.filter(is_number).partition_by("field", as_dict=True)
        columns = []
        for name, (kind, _, number) in zip(plan, kinds, strict=True):
            if kind in ("label", "qid"):
                pattern = r"^([^\s:]+)(?:\s|$)" if kind == "label" else r"qid:(\d+)"
                values = text.str.extract(pattern)
            elif kind == "value":
                own = by_number.get((int(number),), tokens.clear())
                values = _spread(own["row"], own["value"], rows).fill_null(0)
            else:
                own = ids if kind == "features" else by_field.get((int(number),), tokens.clear())
                own = own if kind == "field" else own.group_by("row").agg("index")
                values = _spread(own["row"], own["index"], rows)
            columns.append(values.alias(name))
        loses = bool((tokens.filter(~is_number)["value"] != 1).any())
        return pl.DataFrame(columns), misfits, loses


def _without_comments(lines: pl.Series) -> pl.Series:
    return lines.str.replace(r"\s*#.*", "")


def _numbered(tokens: pl.DataFrame) -> pl.DataFrame:
    """Each token's place in its line, as its field."""
    rows = tokens["row"].to_numpy()
    return tokens.with_columns(field=np.arange(len(rows)) - np.searchsorted(rows, rows) + 1)


def _spread(rows: pl.Series, values: pl.Series, height: int) -> pl.Series:
    nowhere = pl.repeat(None, height, dtype=pl.Int64, eager=True)
    return values.gather(nowhere.scatter(rows, np.arange(len(rows))))


FORMATS = (
    _Sparse("libsvm", by_position=True),
    _Sparse("libfm", by_position=True),
    _Sparse("libsvm-sparse"),
    _Sparse("libffm", has_fields=True),
)
