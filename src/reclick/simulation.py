"""A made-up click log whose true click probabilities are known."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick.errors import InputError

_START = 1_704_067_200  # 2024-01-01
_DAYS = 28
_CATEGORIES = 20
_DEVICES = ("phone", "desktop", "tablet")


def simulate(
    rows: int, *, users: int | None = None, items: int | None = None, seed: int = 0
) -> pl.DataFrame:
    """Impressions in time order, with a `label` drawn from each row's `true_probability`.

    The log-odds add up the item's quality, the user's eagerness, whether the item is in one of the
    user's two favourite categories, the price and the device. Users and items are skewed.
    """
    users = max(rows // 50, 5) if users is None else users
    items = max(rows // 100, 5) if items is None else items
    for name, value, least in (
        ("rows", rows, 1),
        ("users", users, 1),
        ("items", items, 1),
        ("seed", seed, 0),
    ):
        if value < least:
            raise InputError(f"--{name} is {value}. Give {least} or more.")
    random = np.random.default_rng(seed)
    user, item = _skewed(users, rows, random), _skewed(items, rows, random)
    category = random.integers(_CATEGORIES, size=items)[item]
    price = random.lognormal(3, 0.7, items).round(2)[item]
    device = random.choice(len(_DEVICES), rows, p=[0.6, 0.3, 0.1])
    favourites = random.integers(_CATEGORIES, size=(users, 2))[user]
    log_odds = (
        -2.0
        + random.normal(0, 0.8, items)[item]
        + random.normal(0, 0.5, users)[user]
        + 2.0 * (favourites == category[:, None]).any(axis=1)
        - 0.5 * (np.log1p(price) - 3)
        + np.array([0.3, -0.3, 0.0])[device]
    )
    probability = 1 / (1 + np.exp(-log_odds))
    return pl.DataFrame(
        {
            "timestamp": _START + np.sort(random.integers(_DAYS * 86_400, size=rows)),
            "user": user,
            "item": item,
            "category": category,
            "price": price,
            "device": pl.Series(_DEVICES).gather(device),
            "label": (random.random(rows) < probability).astype(np.int8),
            "true_probability": probability,
        }
    )


def _skewed(count: int, size: int, random: np.random.Generator) -> NDArray[np.int64]:
    return (count * random.random(size) ** 2).astype(np.int64)
