"""LightGBM as both rivals train it: stopped early on the newest period, then fitted to all."""

from collections.abc import Sequence

import lightgbm
import numpy as np

Examples = tuple[np.ndarray, np.ndarray]
"""Features and labels."""

_SETTINGS = {
    "objective": "binary",
    "learning_rate": 0.05,
    "num_leaves": 31,
    "min_data_in_leaf": 200,
    "feature_fraction": 0.6,
    "lambda_l2": 10,
    "force_col_wise": True,
    "verbosity": -1,
}
_MOST_TREES, _PATIENCE = 1000, 30


def boosted(
    older: Examples, newest: Examples, threads: int, seed: int, categories: Sequence[int] = ()
) -> lightgbm.Booster:
    def data(*parts: Examples) -> lightgbm.Dataset:
        features, labels = map(np.concatenate, zip(*parts, strict=True))
        return lightgbm.Dataset(features, labels, categorical_feature=list(categories))

    settings = _SETTINGS | {"num_threads": threads, "seed": seed}
    stop = lightgbm.early_stopping(_PATIENCE, verbose=False)
    trial = lightgbm.train(settings, data(older), _MOST_TREES, [data(newest)], callbacks=[stop])
    return lightgbm.train(settings, data(older, newest), trial.best_iteration)
