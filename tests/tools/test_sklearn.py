import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import reclick
from reclick.sklearn import Classifier, Regressor

pytestmark = pytest.mark.filterwarnings("ignore::reclick.ReclickWarning")

CANNOT_APPLY = {
    "check_sample_weight_equivalence_on_dense_data": "repeated rows make other batches and splits"
}


def shop(rows=1500):
    random = np.random.default_rng(0)
    colour, price = random.choice(["red", "green", "blue"], rows), random.normal(size=rows)
    words = random.choice([f"word{n}" for n in range(30)], (60, 6))
    columns = {
        "user": random.integers(40, size=rows).astype(str),
        "title": np.array([*map(" ".join, words)])[random.integers(60, size=rows)],
        "colour": colour,
        "price": price,
    }
    return pl.DataFrame(columns), 2 * (colour == "red") - price + random.normal(0, 0.5, rows)


ROWS, VALUES = shop()
FRAMES = {"polars": ROWS, "pandas": ROWS.to_pandas().set_axis(pd.RangeIndex(1500, name="line"))}


@parametrize_with_checks(
    [kind(schedule="direct", epochs=3, batch_size=16) for kind in (Classifier, Regressor)],
    expected_failed_checks=lambda _: CANNOT_APPLY,
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("frame", FRAMES)
def test_a_frame_with_text_is_cross_validated(frame):
    estimator = reclick.sklearn.Classifier(epochs=1)
    scores = cross_val_score(estimator, FRAMES[frame], VALUES > 1, scoring="roc_auc", cv=3)
    assert scores.min() > 0.85


@pytest.mark.parametrize("frame", FRAMES)
def test_a_pipeline_is_searched_explained_and_stored(frame, tmp_path):
    rows, labels = FRAMES[frame], np.where(VALUES > 1, "sold", "left")
    pipeline = make_pipeline(FunctionTransformer(), Classifier(epochs=1))
    grid = {"classifier__ignore": ["price,colour", "title"]}
    search = GridSearchCV(pipeline, grid, scoring="roc_auc", cv=2, error_score="raise")
    best = search.fit(rows, labels).best_estimator_
    assert search.best_params_ == {"classifier__ignore": "title"}
    assert np.mean(best.predict(rows) == labels) > 0.8
    worth = permutation_importance(best, rows, labels, n_repeats=1, random_state=0).importances_mean
    assert worth[1] == 0
    assert min(worth[2:]) > 0.1
    joblib.dump(best, tmp_path / "once")
    joblib.dump(joblib.load(tmp_path / "once"), tmp_path / "twice")
    again = joblib.load(tmp_path / "twice")
    np.testing.assert_array_equal(again.predict_proba(rows), best.predict_proba(rows))
    assert not hasattr(clone(best)[-1], "model_")


def test_values_and_weights_count():
    assert Regressor(epochs=2).fit(ROWS, VALUES).score(ROWS, VALUES) > 0.7
    weighted = Classifier(epochs=2).fit(ROWS, VALUES > 1, sample_weight=1 + 9 * (VALUES > 1))
    plain = Classifier(epochs=2).fit(ROWS, VALUES > 1)
    assert weighted.predict_proba(ROWS)[:, 1].mean() > plain.predict_proba(ROWS)[:, 1].mean() + 0.1


def test_an_arrays_columns_can_be_ids():
    ids = np.random.default_rng(0).integers(200, size=(3000, 2))
    fitted = Classifier(epochs=2, user="x0", item="x1").fit(ids, ids[:, 1] % 2)
    assert fitted.score(ids, ids[:, 1] % 2) > 0.9


def test_lazy_and_arrow_frames_keep_their_text():
    fitted = Classifier(epochs=1).fit(ROWS.lazy(), VALUES > 1)
    np.testing.assert_array_equal(fitted.predict_proba(ROWS.to_arrow()), fitted.predict_proba(ROWS))


def test_a_loss_of_the_other_estimator_is_refused():
    with pytest.raises(reclick.InputError, match="Use Regressor"):
        Classifier(loss="mse").fit(ROWS, VALUES > 1)


def test_a_column_named_like_a_label_is_not_the_target():
    fitted = Classifier(epochs=1).fit(ROWS.with_columns(click=pl.col("price") > 9), VALUES > 1)
    assert fitted.score(ROWS.with_columns(click=False), VALUES > 1) > 0.8


def test_an_unpickled_model_of_two_banks_can_be_updated(clicks, tmp_path):
    model = reclick.train(clicks[:2000], schedule="meda-incremental", banks=2)
    joblib.dump(model, tmp_path / "model")
    copy = joblib.load(tmp_path / "model")
    for each in (model, copy):
        each.update(clicks[2000:])
    np.testing.assert_array_equal(copy.predict(clicks), model.predict(clicks))
