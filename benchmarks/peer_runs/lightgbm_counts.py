"""LightGBM on counts and categories. No row's own label, and no held-out label, enters a count."""

import lightgbm
import polars as pl
from common import Recorder, arguments, read_split

FOLDS = 5
SETTINGS = {
    "objective": "binary",
    "metric": "auc",
    "learning_rate": 0.05,
    "num_leaves": 63,
    "min_data_in_leaf": 100,
    "feature_fraction": 0.8,
    "num_iterations": 2000,
    "early_stopping_round": 50,
    "seed": 0,
    "verbosity": -1,
}
COUNTED = (("item",), ("category",), ("last_item", "item"), ("last_category", "category"))


def with_history(rows: pl.DataFrame) -> pl.DataFrame:
    categories = pl.col("category_history").list
    return rows.with_columns(
        last_item=pl.col("item_history").list.last(),
        last_category=categories.last(),
        length=categories.len(),
        same_category=(pl.col("category_history") - pl.col("category")).list.count_matches(0),
        follows_its_category=categories.last() == pl.col("category"),
    )


def features(rows: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """With how often each key is among the positives of `others`."""
    positives = others.filter(pl.col("label") == 1)
    for keys in COUNTED:
        counts = positives.group_by(keys).len("_".join(("count", *keys)))
        rows = rows.join(counts, on=keys, how="left", maintain_order="left")
    unused = ("user", "item", "last_item", "item_history", "category_history")
    return rows.drop(unused).cast(pl.Float32).fill_null(0)


def main() -> None:
    given = arguments(SETTINGS)
    recorder = Recorder(given)
    parts = {part: with_history(rows) for part, rows in read_split(given.folder).items()}
    # Every row gets its counts from the other folds' users, so all parts have counts of one scale.
    train, fold = parts["train"], pl.col("user").hash(0) % FOLDS
    parts = {
        part: pl.concat(
            features(rows.filter(fold == at), train.filter(fold != at)) for at in range(FOLDS)
        )
        for part, rows in parts.items()
    }
    names = parts["train"].drop("label").columns
    inputs = {part: rows.select(names).to_numpy() for part, rows in parts.items()}
    categories = ["category", "last_category"]
    fitted = lightgbm.Dataset(
        inputs["train"],
        parts["train"]["label"].to_numpy(),
        feature_name=names,
        categorical_feature=categories,
    )
    model = lightgbm.train(
        given.settings,
        fitted,
        valid_sets=[fitted.create_valid(inputs["valid"], parts["valid"]["label"].to_numpy())],
        callbacks=[lambda state: recorder.validated(state.evaluation_result_list[0][2])],
    )
    recorder.finish(parts["test"]["label"], model.predict(inputs["test"]))


if __name__ == "__main__":
    main()
