"""YiDian's news impressions, with its tables of users and of articles."""

import polars as pl

from reclick.data.io.layouts.base import AFTER_THE_CLICK, ANY, DIGITS, Headerless, Named, hint

_MILLISECONDS = r"\d{13}"
_SHOWN = {
    "userId": DIGITS,
    "itemId": DIGITS,
    "showTime": _MILLISECONDS,
    "network": r"\d",
    "refresh": DIGITS,
}
_LOG = (
    *(*hint("position", "showPos"), *hint("category", "network"), *hint("number", "refresh")),
    *hint("ignored", "duration", reason=AFTER_THE_CLICK),
)
_CHANCES = r"(.+:[\d.eE-]+)?"
_SHARES = {
    "age": ("A_0_24", "A_25_29", "A_30_39", "A_40+"),
    "gender": ("female", "male"),
}


def _with_shares(frame: pl.DataFrame) -> pl.DataFrame:
    """`female:0.3,male:0.7` gives a number for each."""
    return frame.with_columns(
        pl.col(column).str.extract(rf"(?:^|,){pl.escape_regex(name)}:([^,]+)").alias(name)
        for column, names in _SHARES.items()
        for name in names
    ).drop(list(_SHARES))


def _without_weights(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(pl.col("keywords").str.replace_all(r":[\d.eE-]+(,|$)", "$1"))


FORMATS = (
    Headerless(
        "yidian", _LOG, fields=_SHOWN | {"showPos": DIGITS, "click": "[01]", "duration": r"-?\d+"}
    ),
    Headerless("yidian", _LOG, fields={"id": DIGITS} | _SHOWN, signature="\t"),
    Named("yidian", _LOG, marks=(*_SHOWN, "showPos")),
    Headerless(
        "yidian-users",
        adapt=_with_shares,
        fields={"userId": DIGITS}
        | dict.fromkeys(("deviceName", "OS", "province", "city"), ANY)
        | dict.fromkeys(_SHARES, _CHANCES),
        signature="A_0_24:",
    ),
    Headerless(
        "yidian-articles",
        (
            *hint("text", "title"),
            *hint("ignored", "published", reason="a time, but not the row's own"),
            *hint("number", "images"),
            *hint("list", "keywords", separator=","),
        ),
        adapt=_without_weights,
        fields={"itemId": DIGITS, "title": ANY, "published": f"({_MILLISECONDS})?"}
        | {"images": r"\d*", "category": ANY, "subcategory": ANY, "keywords": _CHANCES},
        signature=r"\t\d{13}\t",
    ),
)
