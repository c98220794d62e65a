"""The words of free text. Scripts without spaces give their characters, and each pair of them."""

import polars as pl

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\u{30fc}"
MOST_WORDS = 128

_MOST_CHARACTERS = 2000
_WORD = rf"[\w&&[^{UNSPACED}]]+|\p{{Han}}"
_PAIR = rf"[{UNSPACED}]{{2}}"


def words_of(texts: pl.Series) -> pl.Series:
    """For each text, a list of its first distinct words, in lower case."""
    text = texts.cast(pl.String).fill_null("").str.head(_MOST_CHARACTERS)
    text = text.str.normalize("NFKC").str.to_lowercase()
    words = text.str.extract_all(_WORD)
    if text.str.contains(_PAIR).any():
        # A match cannot overlap another, so every second pair is found one character later.
        later = text.str.replace_all(rf"[{UNSPACED}]([{UNSPACED}]*)", " ${1}")
        words = words.list.concat([text.str.extract_all(_PAIR), later.str.extract_all(_PAIR)])
    return words.list.unique(maintain_order=True).list.head(MOST_WORDS)
