import numpy as np
import polars as pl
import pytest
from logs import easy_to_memorise, events_with_taste
from sklearn.metrics import roc_auc_score

import reclick
from reclick.evaluation import evidence
from reclick.evaluation.slices import by_values

QUICK = {"schedule": "direct", "epochs": 1, "batch_size": 256}


def named(metrics, column, by):
    found = next(s for s in metrics["slices"] if (s["column"], s["by"]) == (column, by))
    return {each["name"]: each for each in found["slices"]}


def test_slices_hold_the_rows_that_they_name():
    log = easy_to_memorise(4000)
    trained, later = log[:3000], log[3000:].with_columns(shop=pl.col("segment") % 2)
    model = reclick.train(trained, valid=later.drop("shop"), **QUICK)
    metrics = model.evaluate(later, by=["shop", "frequency:segment"])
    later = later.with_columns(score=model.predict(later))
    counts = later["item"].replace_strict(*trained["item"].value_counts(), default=0)
    for found, rows in [
        (named(metrics, "shop", "value")["1"], later.filter(shop=1)),
        (named(metrics, "item", "frequency")["new (cold)"], later.filter(counts == 0)),
        (named(metrics, "item", "frequency")["1 to 2"], later.filter(counts.is_between(1, 2))),
        (named(metrics, "segment", "frequency")["100 or more"], later),
    ]:
        assert found["rows"] == len(rows)
        assert found["auc"] == pytest.approx(roc_auc_score(rows["label"], rows["score"]))
        assert found["intervals"]["auc"][0] < found["auc"] < found["intervals"]["auc"][1]
    for by, hint in [("shops", "shop"), ("frequency:items", "item")]:
        with pytest.raises(reclick.InputError, match=f"Did you mean '{hint}'"):
            model.evaluate(later, by=by)


@pytest.mark.parametrize(
    ("values", "sizes"),
    [
        ([*map(float, range(100)), None, float("nan")], {"0 to 19": 20, "(missing)": 2}),
        (["a"] * 3 + [f"b{n}" for n in range(20)], {"a": 3, "(9 others)": 9}),
        ([f"{n}.5" for n in range(20)], {"0.5 to 3.5": 4}),
        ([[1], [], [1, 2], [3]], {"1": 2, "0": 1}),
        ([True, None, False], {"True": 1, "(missing)": 1}),
        ([None, None], {"(missing)": 2}),
    ],
)
def test_any_kind_of_column_can_be_sliced(values, sizes):
    slicing = by_values(pl.Series("column", values))
    assert {name: (slicing.codes == slicing.names.index(name)).sum() for name in sizes} == sizes


def test_against_gives_both_models_and_their_difference(run, model, clicks):
    weak = reclick.train(clicks, ignore="item,category,price", history=0, **QUICK)
    model.save("strong")
    weak.save("weak")
    clicks.write_parquet("log.parquet")
    found = run("evaluate", "strong", "log.parquet", "--against", "weak", "--json").json
    alone = weak.evaluate(clicks)
    assert (found["against"]["auc"], found["resampled"]) == (alone["auc"], "users")
    assert found["difference"]["auc"]["value"] == pytest.approx(found["auc"] - alone["auc"])
    assert found["slices"][0]["slices"][0]["difference"]["auc"]["value"] > 0
    assert (
        "weak is worse than strong"
        in run("evaluate", "weak", "log.parquet", "--against", "strong").out
    )


def test_against_scores_the_same_negatives_whatever_the_rival_would_draw():
    events = events_with_taste(2500).with_columns(kind=(pl.col("item") % 10).cast(pl.String))
    past, later = (
        events[:2000],
        events[2000:].with_columns(pl.col("item") + pl.col("time") % 2 * 200),
    )
    model, twin = (reclick.train(past, settings={"negatives.held_out": n}, **QUICK) for n in (1, 5))
    assert twin.evaluate(later, events=later)["rows"] == 3000
    found = model.evaluate(later, against=twin, events=later)
    assert found["against"]["rows"] == found["rows"] == 1000
    assert found["difference"]["auc"]["interval"] == pytest.approx([0, 0], abs=1e-4)


def test_models_of_different_labels_are_not_compared():
    log = easy_to_memorise(1000).with_columns(bought=pl.col("segment") > 4)
    one, other = (
        reclick.train(log, label=label, ignore=ignore, **QUICK)
        for label, ignore in (("label", "bought"), ("bought", "label,segment"))
    )
    with pytest.raises(reclick.InputError, match="different labels"):
        one.evaluate(log, against=other)


def test_a_model_keeps_what_evaluate_would_say_of_its_test_rows(monkeypatch):
    log = easy_to_memorise(3000)
    parts = {"valid": log[2000:2400], "test": log[2400:], **QUICK}
    model = reclick.train(log[:2000], **parts)
    kept, fresh = model.summary["evidence"]["test"], model.evaluate(log[2400:])
    assert (kept["intervals"], kept["curves"]) == (fresh["intervals"], fresh["curves"])
    assert kept["slices"][:2] == fresh["slices"]

    monkeypatch.setattr(evidence, "_MOST_ROWS_PLOTTED", 300)
    bounded = reclick.train(log[:2000], **parts).summary["evidence"]["test"]
    assert bounded["intervals"] == fresh["intervals"]
    assert np.isclose(bounded["rows_plotted"], 300, rtol=0.2)
