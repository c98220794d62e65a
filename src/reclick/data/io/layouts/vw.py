"""Vowpal Wabbit's text: `label [importance] [tag]|namespace feature name:value ...`.

The first lines settle the columns, and their names hold that plan for every later file. `ad` is
the one plain feature of the namespace `ad`, and `ad.features` a list of several. A feature like
`price:0.3` or `city=Rome` is the column `price` or `city`, or `ad.price` if that name is taken.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from reclick.data.io.layouts.base import Format, hint
from reclick.data.io.layouts.libsvm import MOST_NUMBERS, NUMBER
from reclick.data.io.readers import Reader
from reclick.data.io.readers.csv import CsvReader
from reclick.data.parse.chunk import Chunk
from reclick.data.schema.roles import Column

_HEAD = rf"^(?:({NUMBER})(?:\s+({NUMBER}))?(?:\s+{NUMBER})?\s+)?(?:'([^\s|]*)\s*|([^\s|]*))\|"
# `1 | 7 | 3` is rather a table with pipes between its columns.
_TELLING = r"\|[^\s|]+\s+[^\s|]|^[^|]*\|(\s+[^\s|]+){2,}$"
_LABEL, _WEIGHT, _TAG = "label", "importance", "tag"
_LIST, _UNNAMED = "features", "default"


class _Vw(Format):
    def recognises(self, reader: Reader) -> bool:
        if not self.fits(reader):
            return False
        assert isinstance(reader, CsvReader)
        lines = pl.Series(reader.first_lines)
        are_vw = lines.str.extract(_HEAD).is_not_null() & lines.str.contains(_TELLING)
        return bool(are_vw[0]) and 2 * are_vw.sum() > len(lines)

    def fits(self, reader: Reader) -> bool:
        if not isinstance(reader, CsvReader) or not re.match(_HEAD, first := reader.first_lines[0]):
            return False
        return reader.state.settings.format == self.name or bool(re.search(_TELLING, first))

    def roles(self, reader: Reader) -> tuple[Column, ...]:
        assert isinstance(reader, CsvReader)
        plan, tokens = reader.state.columns, _tokens(pl.Series(reader.first_lines))
        valued = _placed(tokens, plan).filter("is_number", "is_named")["column"].unique()
        return (
            *hint("label", _LABEL),
            *hint("weight", _WEIGHT),
            *hint("ignored", _TAG, reason="it names the line"),
            *hint("number", *valued.sort()),
            *hint("list", *(name for name in plan if name.endswith(f".{_LIST}")), separator=" "),
        )

    def read(self, reader: Reader) -> Iterator[Chunk]:
        assert isinstance(reader, CsvReader)
        state = reader.state
        plan = list(state.columns) if state.format == self.name else []
        for chunk in reader.lines():
            is_sound = chunk.frame["text"].str.contains(_HEAD).to_numpy()
            chunk, skipped = chunk.filter(is_sound), chunk.lines[~is_sound]
            reader.skip_lines(skipped, "is not a label followed by |namespace and its features")
            heads, tokens = _heads(chunk.frame["text"]), _tokens(chunk.frame["text"])
            plan = plan or _plan(heads, tokens)
            state.check_width(reader.name, len(plan))
            placed = _placed(tokens, plan)
            if lost := placed.filter(pl.col("column").is_null()).head(1).to_dicts():
                state.notices.warn(
                    f"{reader.name} has features of |{lost[0]['space']} that the first lines of "
                    "training had no column for. They are not read."
                )
            if (placed["is_number"] & ~placed["is_named"]).any():
                state.notices.warn(
                    f"{reader.name}: features in lists count as present or absent. "
                    "Their values are not read."
                )
            yield state.with_blanks(replace(chunk, frame=_columns(heads, placed, plan)), skipped)


def _heads(text: pl.Series) -> pl.DataFrame:
    label, weight, quoted, plain = text.str.extract_groups(_HEAD).struct.unnest()
    tag = quoted.fill_null(plain).replace("", None)
    return pl.DataFrame({_LABEL: label, _WEIGHT: weight, _TAG: tag})


def _tokens(text: pl.Series) -> pl.DataFrame:
    """A row for each feature: its line, its namespace, its name, and the value that it may have."""
    section, token = pl.col("section"), pl.col("token")
    number = token.str.extract(rf":({NUMBER})$")
    return (
        text.str.split("|").list.slice(1).to_frame("section").with_row_index("row")
        .explode("section")
        .select(
            "row",
            space=section.str.extract(r"^([^\s:]+)").fill_null(_UNNAMED),
            token=section.str.replace(r"^\S*", "").str.extract_all(r"\S+"),
        )
        .explode("token")
        .drop_nulls()
        .with_columns(token.str.replace(rf":{NUMBER}$", ""), number=number)
        .with_columns(is_number=(pl.col("number").cast(pl.Float64) != 1).fill_null(False))
        .with_columns(
            name=token.str.extract(r"^([^=]+)=.").fill_null(token),
            value=token.str.extract(r"^[^=]+=(.+)").fill_null(pl.col("number")),
        )
    )  # fmt: skip


def _plan(heads: pl.DataFrame, tokens: pl.DataFrame) -> list[str]:
    plan = [each.name for each in heads if each.count() or each.name == _LABEL]
    named = (
        tokens.group_by("space", "name")
        .agg(
            has_values=(pl.col("is_number") | (pl.col("name") != pl.col("token"))).any(),
            is_single=pl.col("row").n_unique() == pl.len(),
        )
        .filter("has_values", "is_single")
        .filter(pl.len().over("space") <= MOST_NUMBERS)
        .sort("space", "name")
    )
    rest = tokens.join(named, ["space", "name"], "anti").group_by("space")
    for space, is_list in rest.agg(pl.col("row").n_unique() < pl.len()).sort("space").rows():
        is_list |= space in heads.columns
        plan.append(f"{space}.{_LIST}" if is_list else space)
    taken = Counter([*heads.columns, *tokens["space"].unique(), *named["name"]])
    pairs = named.select("space", "name").rows()
    return plan + [name if taken[name] == 1 else f"{space}.{name}" for space, name in pairs]


def _placed(tokens: pl.DataFrame, plan: Sequence[str]) -> pl.DataFrame:
    """Each token's column, or null; and whether that column is named after the token."""
    own = [name for name in plan if name not in (_LABEL, _WEIGHT, _TAG)]
    name, space = pl.col("name"), pl.col("space")

    def planned(column: pl.Expr) -> pl.Expr:
        return pl.when(column.is_in(own)).then(column)

    # A plain feature may be spelled like a namespace's column.
    short = pl.when(~name.is_in(tokens["space"].unique().to_list())).then(planned(name))
    named = pl.coalesce(pl.when(name != _LIST).then(planned(space + "." + name)), short)
    tokens = tokens.with_columns(named=named).with_columns(is_named=pl.col("named").is_not_null())
    is_first = pl.struct("row", "space", "is_named").is_first_distinct()
    single = pl.when(is_first).then(planned(space))
    return tokens.with_columns(column=pl.coalesce("named", planned(space + f".{_LIST}"), single))


def _columns(heads: pl.DataFrame, placed: pl.DataFrame, plan: Sequence[str]) -> pl.DataFrame:
    cell = pl.when("is_named").then(pl.col("value").fill_null("1")).otherwise("token")
    cells = placed.drop_nulls("column").select("row", "column", cell=cell)
    by_column = cells.partition_by("column", as_dict=True)
    columns = {}
    for name in plan:
        if name in heads.columns:
            columns[name] = heads[name].fill_null("1") if name == _WEIGHT else heads[name]
            continue
        gathered = pl.col("cell").str.join(" ") if name.endswith(_LIST) else pl.col("cell").first()
        own = by_column.get((name,), cells.clear()).group_by("row").agg(gathered).sort("row")
        blank = pl.repeat(None, heads.height, dtype=pl.String, eager=True)
        columns[name] = blank.scatter(own["row"], own["cell"])
    return pl.DataFrame(columns)


FORMATS = (_Vw("vw"),)
