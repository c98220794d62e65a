"""Told events against the same events in a file, however they are cut into batches."""

import numpy as np
import polars as pl
import pytest
from logs import FEW_STEPS, as_kinds_of_event, events_with_taste, funnel, requests, shop

import reclick
from reclick.data import EventReader, FreshEvents, Records
from reclick.data.live import chunks

pytestmark = pytest.mark.filterwarnings("ignore::reclick.ReclickWarning")

NOW = 1_800_000_000 * 10**6


def timed(log):
    return log.with_columns(time=1_700_000_000 + 60 * pl.col("time"))


def twice(*labels):
    """Each positive row comes first as a bare impression."""
    is_positive = pl.any_horizontal(pl.col(*labels) > 0)
    return lambda log: pl.concat([log.with_columns(pl.col(*labels) * 0), log.filter(is_positive)])


def simulated():
    return reclick.simulate(3000, users=40, items=60).drop("true_probability")


def counted():
    log = simulated().rename({"label": "clicks"})
    return log.with_columns(impressions=pl.col("clicks") + pl.col("item") % 3 + 1)


CASES = {
    "rows": (simulated, twice("label"), {"history.lag": 600}),
    "requests": (lambda: requests(600), twice("click"), {"model": "din"}),
    "no signals": (simulated, twice("label"), {"signals": False}),
    "outcomes": (
        lambda: funnel(3000),
        twice("click", "buy", "spend"),
        {"label": "click,buy,spend"},
    ),
    "events": (lambda: timed(events_with_taste(3000, 30)), None, {}),
    "showings": (lambda: as_kinds_of_event(simulated()), None, {}),
    "kinds": (lambda: shop(600), None, {"label": "buy"}),
    "counts": (counted, None, {}),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    make, as_told, settings = CASES[request.param]
    log = make()
    past, later = log.head(1500), log.slice(1500)
    model = reclick.train(past, epochs=1, settings=settings, **FEW_STEPS)
    return model, later, (as_told(later) if as_told else later)


def scorer_after(model, told, size):
    pipeline = model._scorer.encoder.pipeline
    fresh, reader = FreshEvents(pipeline, (), lambda: None), EventReader.to_count(pipeline, 99)
    for at, batch in enumerate(told.iter_slices(size)):
        numbers = NOW + at * size + np.arange(len(batch))
        fresh.add(reader.read(Records.of("events", batch.to_dicts()), numbers))
    return model._scorer.with_fresh(fresh.now), fresh._chunks


def assert_scores_as_a_file(model, scorer, rows, later):
    expected = model.predict(rows, events=later)
    assert scorer.predict(Records.of("rows", rows.to_dicts())).scores == pytest.approx(
        expected, abs=1e-5
    )
    assert np.abs(model.predict(rows) - expected).max() > 1e-3


@pytest.mark.parametrize("size", [120, 5000])
def test_in_any_order_and_any_batches(case, size, monkeypatch):
    monkeypatch.setattr(chunks, "_SMALL", 16)
    monkeypatch.setattr(chunks, "_RATIO", 2)
    model, later, told = case
    scorer, _ = scorer_after(model, told.sample(fraction=1, shuffle=True, seed=0), size)
    assert_scores_as_a_file(model, scorer, later.gather_every(5), later)


def test_old_rows_are_folded_and_the_present_is_scored_the_same(case, monkeypatch):
    for name, value in {"_SMALL": 16, "_RATIO": 2, "KEPT": 100}.items():
        monkeypatch.setattr(chunks, name, value)
    model, later, told = case
    time = model._scorer.encoder.schema.name_of("time")
    scorer, state = scorer_after(model, told.sort(time, maintain_order=True), 50)
    assert sum(len(chunk.told) for chunk in (*state.showings, *state.actions)) < len(told) / 2
    present = later.gather_every(7).with_columns(pl.lit(later[time].max() + 1).alias(time))
    assert_scores_as_a_file(model, scorer, present.drop("request_id", strict=False), later)


def test_recommendations_are_those_of_a_file(case):
    model, later, told = case
    scorer, _ = scorer_after(model, told, 500)
    for user in later["user"].head(2):
        expected = model.recommend([user], k=5, events=later)
        found, answer = scorer.recommend({"user": user}, 5)
        assert [answer.scores[at] for _, at in found] == pytest.approx(expected["score"], abs=1e-5)
