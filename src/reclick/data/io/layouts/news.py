"""Impression lists, MIND's and EB-NeRD's. Each shown article becomes a row of its own."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from reclick.data.io.files import file_at
from reclick.data.io.layouts.base import AFTER_THE_CLICK, ANY, DIGITS, Headerless, Named, hint
from reclick.data.parse import lists
from reclick.data.parse.chunk import Chunk
from reclick.data.parse.typed import locating

_SHOWN, _CLICKED = "article_ids_inview", "article_ids_clicked"
_ARTICLE_COLUMNS = (
    *("article_id", "category", "subcategory", "article_type", "premium", "topics"),
    *("sentiment_label", "sentiment_score"),
)


def _mind_candidates(chunk: Chunk) -> Chunk:
    """`N12-1` was clicked and `N12-0` was not. In the test set there is only `N12`."""
    shown = pl.col("news_id").str.extract_all(r"\S+").fill_null([None])
    chunk = replace(chunk, frame=chunk.frame.with_columns(shown)).explode("news_id")
    parts = pl.col("news_id").str.split_exact("-", 1).struct
    return replace(chunk, frame=chunk.frame.with_columns(news_id=parts[0], clicked=parts[1]))


def _ebnerd_candidates(chunk: Chunk) -> Chunk:
    columns = []
    for name in (_SHOWN, _CLICKED):
        if found := chunk.find(name):
            with locating(chunk, found):
                columns.append(lists.as_lists(chunk.frame[found]).alias(name))
    # The log's own `article_id` is the page that the list was shown on.
    frame = chunk.frame.with_columns(columns).rename({"article_id": "page_id"}, strict=False)
    chunk = replace(chunk, frame=frame).explode(_SHOWN)
    frame = chunk.frame
    if _CLICKED in frame.columns:
        clicked = pl.col(_CLICKED).cast(pl.List(pl.String))
        is_clicked = clicked.list.contains(pl.col(_SHOWN).cast(pl.String)).fill_null(False)
        frame = frame.with_columns(clicked=is_clicked).drop(_CLICKED)
    return replace(chunk, frame=frame.rename({_SHOWN: "article_id"}))


def _beside(path: Path, *names: str) -> list[Path]:
    if "behaviors" not in path.name:
        return []
    return [path.with_name(path.name.replace("behaviors", name)) for name in names]


def _ebnerd_tables(path: Path) -> list[Path]:
    """As published, the articles lie one folder up, where the splits share them."""
    beside = _beside(path, "history", "articles")
    if beside and not file_at(beside[1]):
        beside[1] = path.absolute().parent.parent / beside[1].name
    return beside


FORMATS = (
    Headerless(
        "mind",
        (
            *hint("group", "impression_id"),
            *hint("list", "history", separator=" ", history_of="news_id"),
        ),
        time_format="month-first",
        expand=_mind_candidates,
        companions=lambda path: _beside(path, "news"),
        fields={
            "impression_id": DIGITS,
            "user_id": r"U\w+",
            "time": r"\d+/\d+/\d+ .*",
            "history": r"(N\d.*)?",
            "news_id": r"N\d.*",
        },
    ),
    Headerless(
        "mind-news",
        adapt=lambda frame: frame.select("news_id", "category", "subcategory"),
        fields={"news_id": r"N\d+"}
        | dict.fromkeys(("category", "subcategory", "title", "abstract", "url"), ANY)
        | dict.fromkeys(("title_entities", "abstract_entities"), r"(\[.*)?"),
    ),
    Named(
        "ebnerd",
        (
            *(*hint("item", "article_id"), *hint("group", "impression_id")),
            *hint("category", "page_id", "device_type", "gender", "postcode"),
            *hint("ignored", "session_id", reason="a session never comes again"),
            *hint("ignored", "read_time", "scroll_percentage", reason=AFTER_THE_CLICK),
            *hint("ignored", "next_read_time", "next_scroll_percentage", reason=AFTER_THE_CLICK),
        ),
        expand=_ebnerd_candidates,
        companions=_ebnerd_tables,
        marks=("impression_id", "user_id", _SHOWN),
    ),
    Named(
        "ebnerd-history",
        hint("list", "article_history", history_of="article_id"),
        adapt=lambda frame: frame.select("user_id", article_history="article_id_fixed"),
        marks=("user_id", "article_id_fixed"),
    ),
    Named(
        "ebnerd-articles",
        # The counts of views and of read time take in the very clicks that are to be predicted.
        adapt=lambda frame: frame.select(c for c in _ARTICLE_COLUMNS if c in frame),
        marks=("article_id", "category", "total_inviews", "total_pageviews"),
    ),
)
