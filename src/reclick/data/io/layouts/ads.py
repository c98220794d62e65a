"""Advertising and shopping logs: Criteo, Avazu and Taobao."""

from reclick.data.io.layouts.base import DIGITS, Headerless, Named, hint

_COUNTS = [f"I{number}" for number in range(1, 14)]
_HASH = "[0-9a-f]{8}"
_HASHES = [f"C{number}" for number in range(1, 27)]
_CRITEO_FIELDS = dict.fromkeys(_COUNTS, r"(-?\d+(\.0)?)?") | dict.fromkeys(_HASHES, r"[0-9a-f]*")
_CRITEO = (*hint("number", *_COUNTS), *hint("category", *_HASHES))

_AVAZU_CATEGORIES = (
    *("C1", "banner_pos", "site_id", "site_domain", "site_category", "app_id", "app_domain"),
    *("app_category", "device_id", "device_ip", "device_model", "device_type", "device_conn_type"),
    *(f"C{number}" for number in range(14, 22)),
)

FORMATS = (
    Headerless("criteo", _CRITEO, fields={"label": "[01]"} | _CRITEO_FIELDS, signature=_HASH),
    Headerless("criteo", _CRITEO, fields=_CRITEO_FIELDS, signature=_HASH),
    Named("criteo", _CRITEO, marks=(*_COUNTS, *_HASHES)),
    Named(
        "avazu",
        hint("category", *_AVAZU_CATEGORIES),
        marks=("hour", "banner_pos", "site_id", "app_id", "device_ip", "C14"),
    ),
    Headerless(
        "taobao",
        (
            *hint("category", "category_id"),
            *hint(
                "ignored",
                "behavior",
                reason="the kind of event; all count, unless --label names one",
            ),
        ),
        fields={
            "user_id": DIGITS,
            "item_id": DIGITS,
            "category_id": DIGITS,
            "behavior": "pv|buy|cart|fav",
            "timestamp": r"-?\d+",
        },
    ),
)
