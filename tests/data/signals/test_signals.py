"""Signals as a user meets them: what they find, and what they must never give away."""

import numpy as np
import polars as pl
import pytest
from logs import FEW_STEPS, NO_SPLIT, prepared, random_events

import reclick
from reclick.data import TRAIN, VALID

pytestmark = pytest.mark.filterwarnings("ignore::reclick.ReclickWarning")
START = 1_700_000_000


def fads(rows=12_000, seed=0):
    """Each item is hot for one stretch of the log, and cold otherwise. Its ID says nothing."""
    random = np.random.default_rng(seed)
    item, stretch = random.integers(20, size=rows), np.arange(rows) // 600
    is_hot = random.random((20, stretch[-1] + 1))[item, stretch] < 0.5
    click = random.random(rows) < np.where(is_hot, 0.7, 0.1)
    users, times = random.integers(300, size=rows), START + 60 * np.arange(rows)
    return pl.DataFrame({"user": users, "item": item, "time": times, "click": click.astype(int)})


@pytest.fixture(scope="module")
def of_fads():
    settings = {"embeddings.muted": "user,item,hour_of_day,day_of_week", "network.hidden": [16]}
    return reclick.train(fads()[:9000], epochs=4, batch_size=64, schedule="meda", settings=settings)


def log_loss(labels, scores):
    return -np.log(np.where(labels, scores, 1 - scores)).mean()


def test_one_model_is_right_with_fresh_events_and_with_old_ones(of_fads):
    later = fads()[9000:]
    labels = later["click"].to_numpy()
    live, frozen = of_fads.predict(later, events=later), of_fads.predict(later)
    base = log_loss(labels, np.full(len(labels), labels.mean()))
    assert log_loss(labels, live) < 0.9 * base
    assert log_loss(labels, frozen) < 1.03 * base
    assert frozen[600:].std() < live.std() / 2


def test_without_signals_the_fads_are_missed():
    model = reclick.train(fads()[:9000], epochs=1, settings={"signals": False}, **FEW_STEPS)
    assert model.summary["test"]["auc"] < 0.62


@pytest.mark.parametrize("seed", range(3))
def test_later_labels_never_change_an_earlier_score(of_fads, seed):
    random, later = np.random.default_rng(seed), fads()[9000:9600]
    cut = int(random.integers(100, 500))
    flipped = later.with_columns(click=pl.col("click") ^ (pl.int_range(pl.len()) >= cut).cast(int))
    before, after = (of_fads.predict(later, events=each) for each in (later, flipped))
    np.testing.assert_array_equal(before[: cut + 1], after[: cut + 1])
    assert (before[cut + 1 :] != after[cut + 1 :]).mean() > 0.5
    without = of_fads.predict(later, events=later[:cut])
    np.testing.assert_allclose(before[: cut + 1], without[: cut + 1], atol=1e-6)


def test_no_training_row_sees_a_later_or_a_held_out_label():
    log = fads(3000)
    for method, part in (("time", TRAIN), ("random", TRAIN), ("time", VALID)):
        ready = prepared(log, {"split.method": method})
        held_out = np.isin(log["time"] * 10**6, ready.rows[part + 1].times)
        valid = {"valid": log.filter(np.isin(log["time"] * 10**6, ready.rows[VALID].times))}
        rows = [
            log.filter(np.isin(log["time"] * 10**6, ready.rows[each].times)) for each in (TRAIN, 2)
        ]
        flipped = log.filter(held_out).with_columns(click=1 - pl.col("click"))
        given = [valid | {"test": rows[1]}] * 2
        given[1] = given[1] | {"valid" if part == TRAIN else "test": flipped}
        one, other = (prepared(rows[0], **each).samples[part] for each in given)
        places = np.arange(len(one))
        np.testing.assert_array_equal(one.batch(places).dense, other.batch(places).dense)


@pytest.mark.parametrize(
    "kind", ["impressions", "events", "events once each", "no times", "labels, no times"]
)
def test_a_log_with_no_signal_gives_an_auc_of_a_half(kind):
    log = random_events(8000, users=200, items=100 if kind == "events" else 400)
    if kind in ("impressions", "labels, no times"):
        log = log.with_columns(click=pl.Series(np.random.default_rng(1).integers(2, size=8000)))
    log = log.unique(["user", "item"], maintain_order=True) if kind == "events once each" else log
    log = log.drop("time") if "no times" in kind else log
    settings = {"split.valid": 0.2, "split.test": 0.2, "learning_rate": 0.003}
    summary = reclick.train(log, epochs=2, schedule="meda", settings=settings, **FEW_STEPS).summary
    assert summary["test"]["auc"] == pytest.approx(0.5, abs=0.035)


def test_a_sampled_negative_gets_what_its_item_would_get_as_a_row():
    log = random_events(1500, users=30, items=40)
    ready = prepared(log)
    samples, rows = (
        ready.samples[VALID],
        log.filter(np.isin(log["time"], ready.rows[VALID].times // 10**6)),
    )
    model = reclick.train(
        log, epochs=1, settings={"catch_up": False, "negatives.count": 1}, **FEW_STEPS
    )
    asked = rows[np.asarray(samples.rows)].with_columns(
        item=samples.catalogue["item"].gather(samples.items)
    )
    assert not samples.positive.all()
    np.testing.assert_allclose(model._predictor.scores(samples), model.predict(asked), atol=1e-6)


def test_hard_negatives_are_corrected_by_how_often_each_is_drawn():
    random = np.random.default_rng(0)
    log = random_events(2000, users=20).with_columns(
        item=pl.Series((100 * random.random(2000) ** 3).astype(int))
    )
    samples = prepared(log, NO_SPLIT | {"negatives.sampling": "hard"}).samples[TRAIN]
    rare = int(np.argmax(log["item"][1000:].to_numpy())) + 1000
    drawn, _ = samples.drawn(np.array([rare]), 200_000, [0])
    items, size = drawn.items[1:], samples.catalogue.height
    shares = np.bincount(items, minlength=size) / len(items)
    np.testing.assert_allclose(np.exp(drawn.corrections[1:]) / size, shares[items], rtol=0.2)
    assert shares.max() > 10 / size


def test_state_stays_bounded_under_eviction(tmp_path):
    def week(at):
        log = fads(1000, at)
        return log.with_columns(pl.col("user", "item") + 1000 * at, pl.col("time") + 60_000 * at)

    model, sizes = (
        reclick.train(week(0), epochs=1, settings={"vocabulary.evict_after": 2}, **FEW_STEPS),
        [],
    )
    for at in range(1, 6):
        model.update(week(at))
        model.save(tmp_path / str(at))
        sizes.append(pl.read_parquet(next((tmp_path / str(at)).rglob("signals.parquet"))).height)
    assert max(sizes) <= 2000


def test_histories_hold_the_attributes_that_predict_and_not_the_finest():
    random, items = np.random.default_rng(0), np.arange(600)
    table = pl.DataFrame({"item": items, "aisle": items % 6, "shelf": items % 12}).with_columns(
        maker=pl.Series(random.integers(200, size=600)),
        size=pl.Series(random.integers(150, size=600)),
    )
    log = random_events(4000, users=120, items=50).with_columns(
        item=pl.col("item") * 12 + pl.col("user") % 12
    )
    named = table.with_columns(pl.format("c{}", name).alias(name) for name in table.columns[1:])
    built = prepared(log, join=named).pipeline.schema.built
    assert [column.history_of for column in built] == ["item", "shelf", "aisle"]


def test_auto_drops_the_ids_where_they_go_stale():
    """An ID that was clicked early is not clicked late, so its embedding can only mislead."""
    log = fads(6000).with_columns(user=pl.int_range(pl.len()) % 2900)
    model = reclick.train(log, epochs=3, batch_size=64)
    assert model.summary["choice"]["trial"] == "direct without IDs"
    assert {"user", "item"} <= set(model.summary["choice"]["settings"]["embeddings.muted"])


def test_a_model_that_drops_its_signals_scores_updates_and_exports_without_them(
    tmp_path, monkeypatch
):
    def objective(results, result):
        return float("without signals" in result.trial) - 1e-6 * result.epoch

    monkeypatch.setattr("reclick.training.results.Results.objective", objective)
    log, later = fads(2400)[:2000], fads(2400)[2000:]
    model = reclick.train(log, history=0, **FEW_STEPS)
    assert model.summary["choice"]["settings"]["signals"] is False
    monkeypatch.undo()
    np.testing.assert_array_equal(model.predict(later), model.predict(later, events=later))
    model.update(later[:200])
    model.save(tmp_path / "model")
    reclick.export(tmp_path / "model", tmp_path / "export")
    for each in (reclick.load(tmp_path / "model"), reclick.load_export(tmp_path / "export")):
        np.testing.assert_allclose(
            each.predict(later, events=later), model.predict(later), atol=1e-5
        )
