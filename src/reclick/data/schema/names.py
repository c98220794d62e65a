"""What a column's name suggests about it."""

import re
from collections.abc import Iterable
from functools import lru_cache

from reclick.data.schema.roles import Role


@lru_cache(maxsize=1 << 15)
def words(name: str) -> tuple[str, ...]:
    """The lower-case words of a column's name: `userId` and `User ID` both give user, id."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", name)
    return tuple(re.findall(r"[^\W_]+", spaced.casefold()))


def plain(name: str) -> str:
    """A column's name without its letter case, spaces and punctuation."""
    return "".join(words(name)) or name


def name_order(name: str) -> tuple[str, str]:
    """A sort key, so that neither the order of columns nor their spelling changes the model."""
    return plain(name), name


def in_name_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=name_order)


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
        "aid",
    ),
    "time": (
        *("timestamp", "time", "ts", "datetime", "eventtime", "showtime", "impressiontime"),
        *("timems", "createdat", "eventdate", "date", "dt"),
    ),
    "group": (
        *_with_id("request", "impression", "slate", "basket", "group"),
        *("searchid", "orderid", "queryid", "qid", "displayid", "auctionid"),
    ),
    "position": ("position", "pos", "slot", "showpos", "rank"),
    "weight": ("sampleweight", "rowweight", "weight"),
}
_HISTORY_WORDS = {"history", "hist", "histories", "seq", "sequence", "past", "recent", "previous"}
_TEXT_WORDS = {
    *("title", "headline", "subtitle", "caption", "abstract", "summary", "description"),
    *("text", "body", "content", "bio"),
}
_LIST_WORDS = {"list", "ids", "tags", "genres", "keywords"}
_EVENT_WORDS = {"click", "clicks", "clicked", "view", "viewed", "purchase", "behavior", "user"}
_KEY_WORDS = {"id", "ids", "code", "key"}
_CATEGORY_WORDS = {
    *("type", "category", "cate", "cat", "brand", "zip", "zipcode"),
    *("gender", "country", "region", "city", "device", "segment", "class", "genre", "campaign"),
    *("store", "shop", "site", "seller", "advertiser", "publisher", "channel", "occupation"),
    *("postcode", "os", "level", "group", "bucket", "band"),
}
_OWNER_WORDS = {"customer", "user", "item", "product", "author", "merchant", "vendor"}
_NOT_IDS = {"bid", "paid", "unpaid", "valid", "invalid", "prepaid", "android", "grid"}
_NUMBER_WORDS = {
    *("count", "cnt", "num", "price", "cost", "amount", "age", "total", "sum", "score", "rate"),
    *("ratio", "duration", "length", "size", "days", "seconds", "year", "spend", "quantity", "n"),
    *("income", "views", "clicks", "distance", "bid", "affinity", "similarity"),
}
_AFTER_CLICK_WORDS = {
    *("dwell", "duration", "read", "watch", "play", "stay", "scroll", "spent", "spend", "revenue"),
    *("like", "liked", "follow", "comment", "forward", "share", "shared", "hate", "long", "cart"),
    *("conversion", "converted", "purchase", "purchased", "bought", "buy", "order", "ordered"),
    *("click", "clicked", "install", "attributed", "rating", "landing", "bounce", "enter", "next"),
}
_SHOWINGS = r"imps?|impr|impressions?|shows?|shown|served|display(s|ed)?|expos(e|ed|ures?)"
_OF = r"(ad|item|product|article|content|card|banner|promotion|rec|recommendation|event)?"
_EARLIER_WORDS = _HISTORY_WORDS | {"last", "prev", "prior", "avg", "mean", "rate", "user", "item"}


def named_for(role: Role, columns: Iterable[str]) -> list[str]:
    """The columns whose names suggest `role`, the likeliest first."""
    known = _ROLE_NAMES[role]
    found = [column for column in columns if plain(column) in known]
    return sorted(found, key=lambda column: known.index(plain(column)))


def is_role_name(name: str) -> bool:
    """Whether a cell reads like a header. `y` and `click` are values too, so they do not count."""
    known = {each for role in ("user", "item", "time", "group") for each in _ROLE_NAMES[role]}
    return plain(name) in known | {"label", "clicked", "isclick", "clk", "target", "rating"}


def says_id(name: str) -> bool:
    parts = words(name)
    if not parts or re.fullmatch(r"C\d+|(sparse|cat)_?\d+", name):
        return bool(parts)
    # `clicks_user` and `clicks_per_city` are numbers.
    if parts[-1] in _OWNER_WORDS:
        return len(parts) == 1
    if parts[-1] in _KEY_WORDS | _CATEGORY_WORDS:
        return parts[-1] in ("id", "ids") or {"per", "by", "n", "num"}.isdisjoint(parts)
    return parts[-1].endswith("id") and parts[-1] not in _NOT_IDS


def says_key(name: str) -> bool:
    """Whether it names an identifier outright. `says_id` holds for `device` and `C1` too."""
    last = words(name)[-1] if words(name) else ""
    return says_id(name) and (last in _KEY_WORDS or last.endswith("id"))


def says_visitor(name: str) -> bool:
    """An ID of a person or of their browser, such as `anonymous_id`."""
    people = {*_ROLE_NAMES["user"], "anonymous", "anon", "cookie", "device", "browser", "guest"}
    *owner, last = words(name) or ("",)
    marks = {"pseudo", "full", "unique", "hashed"}
    is_id = last == "id" and not people.isdisjoint(owner) and set(owner) <= people | marks
    return is_id or plain(name) in _ROLE_NAMES["user"]


def says_session(name: str) -> bool:
    return plain(name) in (*_with_id("session", "usersession", "visit"), "sid")


def says_number(name: str) -> bool:
    """By convention, I1 and dense_1 are numbers where C1 and sparse_1 are categories."""
    is_conventional = re.fullmatch(r"I\d+|(dense|int|num)_?\d+", name)
    return bool(is_conventional) or not _NUMBER_WORDS.isdisjoint(words(name))


def says_index(name: str) -> bool:
    """As pandas, R and spreadsheets name a column of row numbers."""
    return bool(
        re.fullmatch(r"unnamed[01]|indexlevel0|level0|row(num|number|no|index)", plain(name))
    )


def says_row_id(name: str) -> bool:
    return plain(name) in ("id", "index", "idx", "row", "rowid", "uuid", "instanceid", "sampleid")


def says_rating(name: str) -> bool:
    return plain(name) in ("rating", "ratings", "overall", "stars", "starrating", "userrating")


def may_say_rating(name: str) -> bool:
    """Also `Book-Rating`, but not `avg_rating` or `num_ratings`, which sum up other rows."""
    *before, last = words(name) or ("",)
    summaries = _HISTORY_WORDS | _NUMBER_WORDS | {"avg", "average", "mean", "median", "min", "max"}
    others = {
        "host",
        "seller",
        "shop",
        "store",
        "merchant",
        "vendor",
        "driver",
        "credit",
        "content",
    }
    is_own = (summaries | others | {"last", "prev", "prior", "predicted"}).isdisjoint(before)
    return says_rating(name) or (last in ("rating", "stars") and is_own)


def says_showing(name: str) -> bool:
    """Whether a column counts how often an item was shown."""
    pattern = rf"(total|num|numberof|n|ad|all|times|metrics)*({_SHOWINGS})(count|cnt|num|total)?"
    return bool(re.fullmatch(pattern, plain(name)))


def says_showing_kind(kind: str) -> bool:
    """Google Analytics calls an impression `view_item_list`, and a click `select_item`."""
    return bool(re.fullmatch(rf"{_OF}({_SHOWINGS}){_OF}|view(itemlist|promotion)", plain(kind)))


def says_click_kind(kind: str) -> bool:
    return bool(re.fullmatch(rf"{_OF}(click(s|ed)?|clk|tap(s|ped)?|select){_OF}", plain(kind)))


def says_view(name: str) -> bool:
    return bool(re.fullmatch(rf"{_OF}(views?|viewed|pv)", plain(name)))


def says_goal(kind: str) -> bool:
    return bool(re.search("buy|purchase|order|transaction|conver|^like|^click", plain(kind)))


def says_behavior(name: str) -> bool:
    return bool(re.fullmatch(r"(behaviou?r|action|event)(type)?|btag", plain(name)))


def says_event_kind(name: str) -> bool:
    kinds = r"(behaviou?r|action|event|interaction|activity|log)?(type|name|kind)?"
    own = plain(name.rpartition(".")[2])
    return says_behavior(name) or (own not in ("name", "") and bool(re.fullmatch(kinds, own)))


def says_propensity(name: str) -> bool:
    return plain(name) in ("propensity", "propensityscore", "pscore", "loggingpropensity")


def says_no_click(name: str) -> bool:
    return bool(re.fullmatch(r"(is)?(no|non|not|un)(clk|click|clicked)", plain(name)))


def says_after_click(name: str) -> bool:
    parts = set(words(name))
    return not parts.isdisjoint(_AFTER_CLICK_WORDS) and parts.isdisjoint(_EARLIER_WORDS)


def says_result(name: str) -> bool:
    """What a report of clicks gives beside them. An `avg_cpc` is of the row's own clicks."""
    results = {"ctr", "cvr", "cpc", "cpa", "cpm", "roas", "cost", "spend", "spent", "revenue"}
    results |= {"conversions", "conv", "installs", "orders", "purchases", "clicks", "interactions"}
    parts = set(words(name))
    earlier = _EARLIER_WORDS - {"avg", "mean", "rate"} | {"max", "target", "predicted", "expected"}
    is_of_the_past = not earlier.isdisjoint(parts) or any(
        re.fullmatch(r"\d+[dhw]", p) for p in parts
    )
    return not results.isdisjoint(parts) and not is_of_the_past


def says_list(name: str) -> bool:
    return not (_HISTORY_WORDS | _LIST_WORDS).isdisjoint(words(name))


def says_text(name: str) -> bool:
    parts = set(words(name))
    is_an_items_name = "name" in parts and parts <= {"name", "item", "product", "display", "full"}
    return is_an_items_name or says_query(name) or not _TEXT_WORDS.isdisjoint(parts)


def says_query(name: str) -> bool:
    return not {"query", "search"}.isdisjoint(words(name))


def says_review(name: str) -> bool:
    return not {"review", "comment", "feedback", "reply"}.isdisjoint(words(name))


def says_history(name: str) -> bool:
    return not _HISTORY_WORDS.isdisjoint(words(name))


def says_time(name: str) -> bool:
    return not {"time", "timestamp", "ts", "date", "datetime", "at", "unix"}.isdisjoint(words(name))


def says_clock_of(name: str, date: str) -> bool:
    """`time`, or `order_time` beside `order_date`. A `watch_time` of 03:45 is none."""
    own, clock = set(words(name)), {"time", "clock", "hour", "hms", "timeofday"}
    return bool(own & clock) and own <= {*clock, "of", "day", "local", "utc", "event", *words(date)}


def says_day(name: str) -> bool:
    return plain(name) in ("date", "dt", "eventdate")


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
