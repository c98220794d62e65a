"""Telling free text from IDs that have spaces in them."""

import polars as pl

from reclick.data.parse.words import UNSPACED
from reclick.data.schema import names
from reclick.data.schema.roles import Column

_TEXTS_EXAMINED = 2000
_FEWEST_TEXTS, _FEWEST_WORDS = 50, 5
_FEWEST_IF_NAMED_SO = 20, 1.5


def as_free_text(values: pl.Series) -> Column | None:
    """A category's name is short, and there are few of them."""
    if values.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return None
    distinct = values.cast(pl.String).drop_nulls().unique(maintain_order=True)
    texts = distinct.head(_TEXTS_EXAMINED)
    spaced = texts.str.replace_all(rf"[{UNSPACED}]{{1,2}}", " x ")
    words = spaced.str.count_matches(r"(^|\s)\S*\p{L}").sum() / max(len(texts), 1)
    is_named = names.says_text(values.name)
    fewest_texts, fewest_words = _FEWEST_IF_NAMED_SO if is_named else (_FEWEST_TEXTS, _FEWEST_WORDS)
    if len(distinct) < fewest_texts or words < fewest_words:
        return None
    reason = f"{len(distinct):,} texts of about {words:.0f} words; the IDs are its words"
    return Column(name=values.name, role="text", reason=reason)


def unless_written_later(column: Column, values: pl.Series) -> Column:
    """A review in the log tells the rating, and no row that is to be scored has one."""
    is_each_rows_own = values.n_unique() > 0.9 * values.count() and not names.says_query(
        column.name
    )
    if column.role != "text" or not (is_each_rows_own or names.says_review(column.name)):
        return column
    reason = "text that may be written after the outcome; if it is not, list it under columns.text"
    return Column(name=column.name, role="ignored", reason=reason)
