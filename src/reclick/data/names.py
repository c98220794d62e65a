"""What a column's name suggests about it."""

from collections.abc import Iterable

from reclick.data.schema import Role
from reclick.data.table import plain, words


def _with_id(*stems: str) -> tuple[str, ...]:
    return tuple(name for stem in stems for name in (stem, f"{stem}id"))


# Most telling first, in the spelling of `plain`.
_ROLE_NAMES: dict[Role, tuple[str, ...]] = {
    "label": (
        *("label", "click", "clicked", "isclick", "isclicked", "clk", "target", "y"),
        *("converted", "conversion", "ltv"),
    ),
    "user": (
        *_with_id("user"),
        "uid",
        *_with_id("customer", "household", "member", "visitor", "reviewer", "shopper", "client"),
    ),
    "item": (
        *_with_id("item"),
        "iid",
        *_with_id("product", "ad", "adgroup", "movie", "article", "video", "news", "song"),
        *_with_id("track", "book", "content", "listing", "offer", "creative", "sku"),
        *("asin", "parentasin"),
    ),
    "time": (
        *("timestamp", "time", "ts", "datetime", "eventtime", "showtime", "impressiontime"),
        *("timems", "createdat", "eventdate", "date", "dt"),
    ),
    "group": (
        *_with_id("request", "impression", "slate", "basket", "group"),
        *("searchid", "orderid", "queryid", "qid"),
    ),
    "position": ("position", "pos", "slot", "showpos", "rank"),
    "weight": ("sampleweight", "rowweight", "weight"),
}
_HISTORY_WORDS = {"history", "hist", "histories", "seq", "sequence", "past", "recent", "previous"}
_LIST_WORDS = {"list", "ids", "tags", "genres", "keywords"}
_EVENT_WORDS = {"click", "clicks", "clicked", "view", "viewed", "purchase", "behavior", "user"}
_ID_WORDS = {
    *("id", "ids", "code", "key", "type", "category", "cate", "cat", "brand", "zip", "zipcode"),
    *("gender", "country", "region", "city", "device", "segment", "class", "genre", "campaign"),
    *("store", "shop", "site", "seller", "advertiser", "publisher", "channel", "occupation"),
}
_NOT_IDS = {"bid", "paid", "unpaid", "valid"}
_NUMBER_WORDS = {
    *("count", "cnt", "num", "price", "cost", "amount", "age", "total", "sum", "score", "rate"),
    *("ratio", "duration", "length", "size", "days", "seconds", "year", "spend", "quantity", "n"),
    *("income", "views", "clicks", "distance", "bid"),
}


def named_for(role: Role, columns: Iterable[str]) -> list[str]:
    """The columns whose names suggest `role`, the likeliest first."""
    known = _ROLE_NAMES[role]
    found = [column for column in columns if plain(column) in known]
    return sorted(found, key=lambda column: known.index(plain(column)))


def says_id(name: str) -> bool:
    parts = words(name)
    return bool(parts) and (
        parts[-1] in _ID_WORDS or (parts[-1].endswith("id") and parts[-1] not in _NOT_IDS)
    )


def says_number(name: str) -> bool:
    return not _NUMBER_WORDS.isdisjoint(words(name))


def says_list(name: str) -> bool:
    return not (_HISTORY_WORDS | _LIST_WORDS).isdisjoint(words(name))


def says_history(name: str) -> bool:
    return not _HISTORY_WORDS.isdisjoint(words(name))


def says_time(name: str) -> bool:
    return not {"time", "timestamp", "ts", "date", "datetime", "at", "unix"}.isdisjoint(words(name))


def says_own_time(name: str) -> bool:
    happenings = {"event", "transaction", "order", "purchase", "request", "impression", "shown"}
    return not (happenings | {"click", "view", "review", "log"}).isdisjoint(words(name))


def says_other_time(name: str) -> bool:
    others = {"birth", "signup", "registration", "registered", "release", "published", "expiry"}
    return not (others | {"first", "last"}).isdisjoint(words(name))


def says_outcome(name: str) -> bool:
    outcomes = {"click", "clicks", "clk", "outcome", "event", "action", "behavior", "behaviour"}
    return not outcomes.isdisjoint(words(name))


def says_truth(name: str) -> bool:
    return words(name)[:1] == ("true",) and len(words(name)) > 1


def history_target(name: str, candidates: Iterable[str], item: str | None) -> str | None:
    """The column that a list is named after: `item` for `item_history` or `hist_item_id`."""
    parts = [word for word in words(name) if word not in _HISTORY_WORDS | {"list"}]
    without_events = [word for word in parts if word not in _EVENT_WORDS]
    if says_history(name) and _stem(without_events) in ("", "item"):
        return item
    by_stem = {_stem(words(candidate)): candidate for candidate in candidates}
    if not says_history(name) and "list" not in words(name):
        return None
    return by_stem.get(_stem(parts)) or by_stem.get(_stem(without_events))


def _stem(parts: Iterable[str]) -> str:
    joined = "".join(word for word in parts if word not in ("id", "ids"))
    return joined.removesuffix("ies") + "y" if joined.endswith("ies") else joined.removesuffix("s")
