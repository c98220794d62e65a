"""What an update holds back, and drift."""

import shutil

import polars as pl
import pytest
from folders import contents
from logs import FEW_STEPS, events_with_taste, funnel
from servers import serving

import reclick
from reclick import HeldBackError, ReclickWarning

pytestmark = pytest.mark.filterwarnings("ignore::reclick.ReclickWarning")

LOG = reclick.simulate(24_000, users=300, items=60).drop("true_probability")
PAST, DAY, NEXT = LOG[:12_000], LOG[12_000:18_000], LOG[18_000:]
LABEL, NTH = pl.col("label"), pl.int_range(pl.len())


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    reclick.train(PAST, epochs=2, **FEW_STEPS).save(path := tmp_path_factory.mktemp("model"))
    return path


@pytest.fixture
def model(trained):
    return reclick.load(trained)


@pytest.mark.parametrize(
    ("label", "check"),
    [
        (0, "click rate"),
        (1, "click rate"),
        (LABEL * (NTH % 10 == 0), "click rate"),
        (LABEL.shuffle(0), "signal"),
    ],
)
def test_a_bad_night_is_held_back_and_changes_nothing(trained, run, tmp_path, label, check):
    folder = shutil.copytree(trained, tmp_path / "model")
    before = contents(folder)
    DAY.with_columns(label=label).write_parquet("day.parquet")
    done = run("update", folder, "day.parquet")
    assert (done.status, f"check of the {check}: day.parquet" in done.err) == (2, True)
    assert contents(folder) == before


def test_a_model_goes_on_as_if_the_bad_night_had_not_come(model, trained):
    with pytest.raises(HeldBackError) as caught:
        model.update(DAY.with_columns(label=0))
    assert caught.value.failures[0].startswith("click rate: the frame has 0.00% positives in 6,000")
    other = reclick.load(trained)
    assert model.update(DAY)["gate"] == other.update(DAY)["gate"] == []
    assert (model.predict(NEXT) == other.predict(NEXT)).all()


def test_a_worse_model_is_held_back_though_its_period_is_fine(model):
    wild = {"learning_rate": 3, "embeddings.learning_rate": 30}
    with pytest.raises(
        HeldBackError, match=r"new model: its auc is .* rows that neither trained on"
    ):
        model.update(DAY, settings=wild)


def test_the_model_of_an_event_log_is_compared_too():
    events = events_with_taste(9000, 600)
    model = reclick.train(events[:6000], epochs=2, **FEW_STEPS)
    with pytest.raises(HeldBackError, match="new model"):
        model.update(events[6000:], settings={"learning_rate": 3, "embeddings.learning_rate": 30})
    assert model.update(events[6000:])["gate"] == []


def test_once_a_change_is_forced_through_the_next_period_like_it_passes(model):
    fewer = {"label": LABEL * (NTH % 4 == 0)}
    with pytest.warns(ReclickWarning, match="--force overrides the check of the click rate"):
        model.update(DAY.with_columns(**fewer), force=True)
    assert len(model.update(NEXT.with_columns(**fewer))["periods"]) == 1


def test_a_period_too_small_to_judge_passes_with_a_note(model):
    assert "too small to judge" in model.update(DAY.head(60).with_columns(label=0))["gate"][0]


def test_a_period_may_be_short_but_not_thin(model):
    model.update([DAY[:3000], DAY[3000:], NEXT[:3000]])
    with pytest.raises(HeldBackError, match="size: the frame has 250 rows"):
        model.update(NEXT[3000:].gather_every(12).with_columns(pl.col("timestamp") + NTH * 3600))
    model.update(NEXT[3000:3250])


def test_each_outcome_is_checked():
    log = funnel(9000).drop("spend")
    model = reclick.train(log[:6000], label="click,buy", epochs=1, **FEW_STEPS)
    with pytest.raises(HeldBackError, match="click rate of buy"):
        model.update(log[6000:].with_columns(buy=0))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"price": pl.col("price") * 100}, "'price' has drifted.* would have to change"),
        (
            {"device": pl.lit("watch")},
            "'device' has drifted.*100% of its values are missing or new",
        ),
    ],
)
def test_drift_is_reported_by_column(model, trained, change, words):
    (name,), rows = change, DAY.with_columns(**change)
    assert max(model.evaluate(DAY)["drift"].values()) < 0.1
    with pytest.warns(ReclickWarning, match=words):
        model.predict(rows)
    with pytest.warns(ReclickWarning, match=words):
        drift = model.evaluate(rows)["drift"]
    assert [column for column in drift if drift[column] > 0.5] == [name]
    with pytest.warns(ReclickWarning, match=words):
        model.update(rows, force=True)
    assert model.periods[-1]["metrics"]["drift"] == drift
    with serving(trained) as client:
        client.post("/predict", json={"rows": rows.to_dicts()})
        lines = client.get("/metrics").text.splitlines()
    (line,) = (each for each in lines if each.startswith("reclick_drift{") and name in each)
    assert float(line.split()[-1]) == pytest.approx(drift[name])


@pytest.mark.parametrize("numbers", ["buckets", "scaled"])
def test_a_column_that_is_all_null_has_drifted_and_one_users_rows_have_not(numbers, recwarn):
    log = LOG[:3000].with_columns(depth=(NTH * 7919 % 1000) / 7)
    model = reclick.train(log, epochs=1, settings={"encoding.numbers": numbers}, **FEW_STEPS)
    with pytest.warns(ReclickWarning, match="'depth' has drifted: 100% of its values are missing"):
        model.predict(log.with_columns(depth=pl.lit(None, pl.Float64)))
    recwarn.clear()
    model.predict(log.with_columns(user=1, depth=3.0, device=pl.lit("phone")))
    assert not recwarn.list
