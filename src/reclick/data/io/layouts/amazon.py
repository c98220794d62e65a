"""Amazon reviews and their metadata, as published in 2014, 2018 and 2023."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import polars as pl

from reclick.data.io.layouts.base import Format, Headerless, Named, hint
from reclick.data.io.readers import Reader
from reclick.data.io.readers.jsonl import JsonLinesReader
from reclick.data.parse.chunk import Chunk

_EVERY_REVIEW = "every review is an event, as in the papers; --label {} learns the rating"
_ASIN, _REVIEWER = r"B[0-9A-Z]{9}|\d{9}[\dX]", r"A[0-9A-Z]{8,}"
_RATED = {"rating": r"[0-5](\.0)?", "timestamp": r"\d+"}
_DETAILS = ("categories", "category", "main_category", "main_cat", "brand", "store", "price")
_STRING = r'"((?:[^"\\]|\\.)*)"'


@dataclass(frozen=True)
class _Reviews(Named):
    keys: tuple[str, ...] = ()
    """What is read of a JSON record. The rest is the review itself, which follows the purchase."""

    def read(self, reader: Reader) -> Iterator[Chunk]:
        if isinstance(reader, JsonLinesReader):
            return reader.chunks([key for key in self.keys if key in reader.columns] or self.keys)
        return reader.chunks()


def _reviews(user: str, item: str, rating: str, time: str) -> Format:
    hints = (
        *(*hint("user", user), *hint("item", item), *hint("time", time)),
        *hint("ignored", rating, reason=_EVERY_REVIEW.format(rating)),
    )
    keys = (user, item, rating, time)
    return _Reviews("amazon", hints, marks=keys, keys=keys)


class _Metadata(Format):
    def recognises(self, reader: Reader) -> bool:
        if not isinstance(reader, JsonLinesReader):
            return False
        keys = set(reader.columns)
        is_review = not keys.isdisjoint({"reviewerID", "user_id"})
        marks = {"categories", "main_category", "main_cat", "salesRank", "imUrl", "also_buy"}
        is_described = not keys.isdisjoint(marks) or {"title", "category"} <= keys
        return not is_review and is_described and not keys.isdisjoint({"asin", "parent_asin"})

    def read(self, reader: Reader) -> Iterator[Chunk]:
        assert isinstance(reader, JsonLinesReader)
        key = "parent_asin" if "parent_asin" in reader.columns else "asin"
        # The last name before the first closing bracket: the finest category of the first path.
        finest = pl.coalesce("categories", "category").str.extract(_STRING + r"\s*\]")
        price = pl.col("price").str.extract(r"^\$?(\d[\d,]*(\.\d+)?)").str.replace_all(",", "")
        for chunk in reader.chunks((key, *_DETAILS)):
            frame = chunk.frame.select(
                key,
                category=pl.coalesce(finest, "main_category", "main_cat"),
                brand=pl.coalesce("brand", "store"),
                price=price,
            )
            yield replace(chunk, frame=frame)


_RATINGS_ONLY = hint("ignored", "rating", reason=_EVERY_REVIEW.format("rating"))

FORMATS = (
    _reviews("reviewerID", "asin", "overall", "unixReviewTime"),
    _reviews("user_id", "parent_asin", "rating", "timestamp"),
    Headerless("amazon", _RATINGS_ONLY, fields={"reviewerID": _REVIEWER, "asin": _ASIN} | _RATED),
    Headerless("amazon", _RATINGS_ONLY, fields={"asin": _ASIN, "reviewerID": _REVIEWER} | _RATED),
    _Metadata(
        "amazon-meta",
        (*hint("category", "category", "brand"), *hint("number", "price")),
        repeats_keys=True,
    ),
)
