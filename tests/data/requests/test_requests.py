"""A request is encoded as a file is, whatever shares it."""

import json
import warnings
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from logs import events_with_taste

import reclick
from reclick.api.requests import Scorer
from reclick.data import FieldError, Records
from reclick.data.requests.shortcuts import read_usual
from reclick.data.requests.values import read_single
from reclick.data.schema.roles import Column
from reclick.data.store.builders import stored
from reclick.data.store.index import KeyIndex

START = 1_700_000_000


def impressions(rows=400):
    random = np.random.default_rng(0)
    pasts = [random.integers(30, size=random.integers(6)).tolist() for _ in range(rows)]
    return pl.DataFrame(
        {
            "label": random.integers(2, size=rows),
            "user": [f"u{each}" for each in random.integers(20, size=rows)],
            "item": random.integers(30, size=rows),
            "shelf": random.choice(["7", "007", "x", "0.5", "1"], rows),
            "cost": random.lognormal(size=rows),
            "position": random.integers(5, size=rows),
            "look": random.normal(size=(rows, 3)).tolist(),
            "item_history": pasts,
            "shelf_history": [[str(each % 8) for each in past] for past in pasts],
        }
    )


def purchases():
    events = events_with_taste(600, 30)
    return events.with_columns(time=START + 600 * pl.col("time"), basket=pl.col("time") // 2)


ITEMS = pl.DataFrame(
    {
        "item": range(200),
        "category": [f"c{i % 10}" for i in range(200)],
        "price": [i * 1.5 for i in range(200)],
        "tags": [[f"t{i % 3}", f"t{i % 7}"][: i % 3] for i in range(200)],
    }
)
USERS = pl.DataFrame({"user": range(30), "region": [f"r{i % 3}" for i in range(30)]})


def trained(data, **options):
    with warnings.catch_warnings(action="ignore"):
        return reclick.train(data, **{"model": "din", "epochs": 1} | options)


@pytest.fixture(scope="module")
def of_rows():
    return trained(impressions(), settings={"history.length": 4})


@pytest.fixture(scope="module")
def of_events():
    return trained(purchases(), join=[ITEMS, USERS], settings={"columns.group": "basket"})


def scores(model, rows, events=None):
    return Scorer(model._predictor, 50).predict(Records.of("rows", rows), events).scores


def assert_same(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-6)
    assert np.ptp(np.asarray(expected)) > 1e-4


def assert_ranks_as_it_predicts(model, context, candidates, events=None):
    frame = pl.DataFrame([context | each for each in candidates], infer_schema_length=None)
    told = events and pl.DataFrame(
        [{"user": context["user"]} | each for each in events], infer_schema_length=None
    )
    expected = model.predict(frame, events=told)
    ranked = model.rank(context, candidates, k=None, events=events)
    assert ranked["score"].is_sorted(descending=True)
    assert ranked["item"].to_list() == [candidates[at]["item"] for at in ranked["index"]]
    assert_same(ranked.sort("index")["score"], expected)


@pytest.mark.parametrize("keys", [[5, None, -1, 7], ["7", None, "007", "x", "-1"], []])
@pytest.mark.parametrize("ids", [[7, None, 0, -1], ["7", "007", "+7", None, "x", "y", "-1"], []])
def test_an_index_finds_the_ids_that_are_written_alike(keys, ids):
    keys, ids = (pl.Series(each, dtype=None if each else pl.Int64) for each in (keys, ids))
    places = {str(key): at for at, key in enumerate(keys) if key is not None}
    assert KeyIndex(keys).find(ids).tolist() == [places.get(str(each), -1) for each in ids]


def test_an_index_that_is_asked_again_gives_a_fresh_answer():
    index, ids = KeyIndex(pl.Series([5, 7])), pl.Series([7, 1])
    index.find(ids)[:] = 9
    assert [index.find(each).tolist() for each in (ids, pl.Series([5, 5]), ids)] == [
        [1, -1],
        [0, 0],
        [1, -1],
    ]


USUAL = {
    "category": [
        7,
        -1,
        2**63,
        "7",
        "-0",
        "007",
        "a_B",
        "",
        "NULL",
        "nULL",
        "True",
        "NA",
        " a",
        "7.0",
    ],
    "number": [1, 2**70 + 1, 10**400, -2.5, float("nan"), float("inf"), "1"],
    "time": [
        *(10**9, 4 * 10**9 - 1, 10**12, 4 * 10**12 - 1, 20240131, 45_000, 20240131183000),
        *("2024-01-31T18:30:00Z", "2024-01-31 18:30:00.25-05:30", "2024-01-31T18:30:00.000001"),
        *("2024-01-31T24:00:00", "2024-01-31"),
    ],
}


@pytest.mark.parametrize("role", USUAL)
def test_the_shortcuts_read_as_the_files_reader_does(role):
    column, taken = Column(name="a", role=role, reason="", missing=("NA",)), 0
    for values in (each for value in USUAL[role] for each in ([value], [value, None, value])):
        if (found := read_usual(values, column, None)) is not None:
            expected, taken = stored(read_single(values, column), column), taken + 1
            assert found.series().cast(str).to_list() == expected.series().cast(str).to_list()
    assert 10 <= taken < 2 * len(USUAL[role])


def test_a_date_is_joined_to_its_time_of_day():
    moments = pl.from_epoch("time")
    log = (
        purchases().head(200).select("user", "item", date=moments.dt.date(), time=moments.dt.time())
    )
    model, rows = trained(log.cast(str)), log.gather_every(20)
    assert model._state.pipeline.schema["date"].clock == "time"
    assert_same(scores(model, rows.to_dicts()), model.predict(rows))


def test_labelled_rows_score_as_in_a_file(of_rows):
    frame = impressions(60)
    expected, unseen = of_rows.predict(frame, return_unseen=True)
    answer = Scorer(of_rows._predictor).predict(Records.of("rows", frame.to_dicts()))
    assert_same(answer.scores, expected)
    assert answer.unseen.keys() == unseen.keys()
    lists = pl.col("look", "item_history", "shelf_history").cast(pl.List(pl.String)).list.join("|")
    as_in_a_csv = frame.with_columns(lists).cast(pl.String).rename({"item_history": "ItemHistory"})
    assert_same(scores(of_rows, as_in_a_csv.to_dicts()), expected)


def test_a_row_scores_the_same_whatever_shares_its_request(of_rows):
    odd = {
        "shelf": [7, "7", 7.0, "007", 0.5, "0.5", True, "x", None, 10**30, float("nan"), " 7 "],
        "item": [3, "3", 3.0, 2.5, "new", None, -0.0, 1e15],
        "cost": [1, 1.234, "1.234", None, "NA", True, 10**30, float("inf")],
        "look": [[1, 2.5, "3"], None, [], "1 2 3", [None, 1, 2]],
    }
    base = impressions(60).to_dicts()[1] | {"item_history": [1, "2", 3.0], "shelf_history": "1|x|7"}
    rows = [base | {name: value} for name, values in odd.items() for value in values]
    scorer = Scorer(of_rows._predictor)
    alone = [scorer.predict(Records.of("rows", [row])).scores[0] for row in rows]
    assert_same(scorer.predict(Records.of("rows", rows)).scores, alone)
    assert alone[0] == alone[1] == alone[2] != alone[3]
    assert alone[4] == alone[5] != alone[8]


def test_stored_histories_and_tables_score_as_in_a_file(of_events):
    frame = pl.DataFrame(
        {
            "user": [1, 1, 1, 2, 99, None, 3],
            "item": [11, 21, 21, 999, 5, 5, None],
            "time": [START + 90_000, START + 200_000, START + 300_000, None, None, START, None],
            "basket": [1, 1, None, 2, 3, 4, 5],
            "category": [None, "c5", None, "c2", None, "new", None],
            "tags": [None, ["t2"], [], None, ["t1", "t0"], None, None],
            "price": [None, None, 250.0, None, None, None, 1.0],
        }
    )
    expected, unseen = of_events.predict(frame, return_unseen=True)
    answer = Scorer(of_events._predictor).predict(Records.of("rows", frame.to_dicts()))
    assert_same(answer.scores, expected)
    assert {name: new / of for name, (new, of) in answer.unseen.items()} == unseen
    sparse = [
        {k: v for k, v in row.items() if v is not None or k in ("user", "item")}
        for row in frame.to_dicts()
    ]
    sparse[0]["time"] = datetime.fromtimestamp(START + 90_000, UTC)
    assert_same(scores(of_events, sparse), expected)


@pytest.mark.parametrize("network", ["din", "adfm"])
def test_newer_events_count_as_they_do_in_a_file(of_events, network):
    model = of_events if network == "din" else trained(purchases(), model=network, join=ITEMS)
    known = purchases().row(-1, named=True)
    events = pl.DataFrame(
        {
            "user": [known["user"], 1, 1, 1, 77, 1, 2],
            "item": [known["item"], 31, 500, 41, 7, 51, 11],
            "time": [known["time"], START + 10**6, None, START + 5, None, START + 7, START + 10**7],
            "category": [None, "c9", "c3", None, None, "c4", "c8"],
            "click": [1, 1, 1, 1, 1, 0, 1],
        }
    )
    rows = pl.DataFrame(
        {
            "user": [known["user"], 1, 1, 77, 5],
            "item": [3, 31, 500, 51, 11],
            "time": [None, None, START + 10**5, None, None],
        }
    )
    expected = model.predict(rows, events=events)
    assert_same(scores(model, rows.to_dicts(), events.to_dicts()), expected)
    assert (abs(expected - model.predict(rows)) > 1e-6).sum() >= 4


def test_ranking_equals_predicting(of_rows, of_events):
    row = impressions(60).to_dicts()[1] | {"item_history": [4, 5], "shelf_history": ["1", "7"]}
    context = {name: row[name] for name in ("user", "look", "item_history", "shelf_history")}
    assert_ranks_as_it_predicts(
        of_rows, context, impressions(9)["item", "shelf", "cost"].to_dicts()
    )
    items = [{"item": 1}, {"item": 12, "category": "c7", "region": "r2"}, {"item": 999}]
    assert_ranks_as_it_predicts(of_events, {"user": 1, "time": START + 10**5}, items)
    events = [{"item": 12}, {"item": 777, "category": "c1"}]
    assert_ranks_as_it_predicts(of_events, {"user": 1, "price": 3.0}, items, events)


@pytest.mark.parametrize(
    "blank", [{"item": None}, {"category": None}, {"category": ""}, {"price": "NA"}, {"tags": ""}]
)
def test_a_blank_in_the_context_leaves_it_to_the_candidates(of_events, blank):
    found = of_events.rank({"user": 1} | blank, [1, 12, 999])
    assert found.equals(of_events.rank({"user": 1}, [1, 12, 999]))


@pytest.mark.parametrize(
    "options",
    [
        {"model": "dnn", "ensemble": 2, "epochs": 2, "schedule": "meda"},
        {"model": "dien", "settings": {"vocabulary.hash_buckets": 16, "history.lag": "1d"}},
        {"model": "deepfm", "settings": {"encoding.numbers": "scaled"}},
    ],
    ids=["ensemble", "hashed", "scaled"],
)
def test_other_models_rank_as_they_predict(options):
    model = trained(purchases().head(200), join=ITEMS, **options)
    items = [{"item": 1}, {"item": 12, "price": 9.0}, {"item": 999}]
    assert_ranks_as_it_predicts(model, {"user": 1, "time": START + 10**5}, items, [{"item": 3}])


def test_a_history_is_encoded_once_for_all_the_candidates(of_events):
    encoder, items = Scorer(of_events._predictor).encoder, [{"item": at} for at in range(40)]
    samples = encoder.ranking(Records.one("", {"user": 1}), Records.of("", items), None)
    history = next(samples.in_order(64, share_lists=True)).ids["item_history"]
    assert len(history.offsets) == 2
    assert history.owners.tolist() == [0] * 40


def test_a_request_joins_nothing_with_what_the_model_stores(of_events, monkeypatch):
    of_events.rank({"user": 1}, [1])
    monkeypatch.setattr(pl.DataFrame, "join", None)
    assert of_events.rank({"user": 1}, range(30), k=3).height == 3


def test_long_lists_in_small_batches_score_the_same(of_events, monkeypatch):
    whole = of_events.rank({"user": 1}, np.arange(30), k=None).sort("index")
    monkeypatch.setattr("reclick.api.requests._TOKENS_AT_ONCE", 200)
    pieces = of_events.rank({"user": 1}, pl.DataFrame({"item": range(30)}), k=None).sort("index")
    assert_same(pieces["score"], whole["score"])


def test_a_model_that_carries_nothing_takes_it_all_from_the_request(tmp_path):
    items = ITEMS["item", "category"]
    trained(purchases().head(200), join=items, settings={"carry": False}).save(tmp_path)
    model, some = reclick.load(tmp_path), items.head(4).to_dicts()
    Scorer(model._predictor).warm_up()
    assert_ranks_as_it_predicts(model, {"user": 1}, some, [{"item": 9, "category": "c9"}])
    for events, field in ((None, "events"), ([{"item": 9}], "events[0].category")):
        with pytest.raises(FieldError) as caught:
            model.rank({"user": 1}, some, events=events)
        assert caught.value.field == field


def test_ranking_follows_an_update_and_a_stated_format_costs_nothing_again(tmp_path):
    purchases().head(300).write_csv(tmp_path / "log.csv")
    model = trained(tmp_path / "log.csv", format="csv")
    assert model._reading(None).pipeline is model._reading({}).pipeline
    before = model.rank({"user": 1}, [1, 2])
    model.update(purchases().tail(300))
    assert not model.rank({"user": 1}, [1, 2]).equals(before)
    assert_ranks_as_it_predicts(model, {"user": 1}, [{"item": 1}, {"item": 2}])


@pytest.mark.parametrize(
    ("change", "field", "words"),
    [
        ({"cost": "much"}, "cost", "not a number"),
        ({"cost": "1,234"}, "cost", "decimals or thousands"),
        ({"item": [1]}, "item", "holds a list"),
        ({"user": {"id": 1}}, "user", "holds an object"),
        ({"item": 1e300}, "item", "too large"),
        ({"look": [1, 2]}, "look", "has 3"),
        ({"look": [1, 2, "x"]}, "look", "not a number"),
        ({"item_history": [1, [2]]}, "item_history", "holds a list"),
        ({"item_history": [1] * 51}, "item_history", "limit is 50"),
        ({"item_history": [1] * 9, "shelf_history": [1] * 8}, "shelf_history", "equally long"),
        ({"cost": ..., "cosst": 1}, "cost", "cosst"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_value_is_named(of_rows, change, field, words):
    rows = json.loads(impressions(4).write_json())
    rows[2] = {name: value for name, value in (rows[2] | change).items() if value is not ...}
    with pytest.raises(FieldError, match=words) as caught:
        scores(of_rows, rows)
    assert caught.value.field == f"rows[2].{field}"


@pytest.mark.parametrize(
    ("context", "candidates", "events", "field"),
    [
        ({}, [1], None, "context.user"),
        ({"user": 1, "time": "soon"}, [1], None, "context.time"),
        ({"user": 1}, [1, {"price": 2}], None, "candidates[1].item"),
        ({"user": 1}, [1, {"item": 1, "time": 5}], None, "candidates[1].time"),
        ({"user": 1, "price": 1}, [{"item": 1, "price": 2}], None, "candidates[0].price"),
        ({"user": 1}, [1], [{"item": 1}, {"time": 5}], "events[1].item"),
        ({"user": 1}, [1], [{"item": 1}, {"item": 1, "click": "?"}], "events[1].click"),
    ],
)
def test_a_bad_ranking_is_named(of_events, context, candidates, events, field):
    with pytest.raises(FieldError) as caught:
        of_events.rank(context, candidates, events=events)
    assert caught.value.field == field


def test_what_cannot_be_ranked_is_refused(of_rows):
    row = impressions(1).to_dicts()[0]
    without_signals = trained(impressions(), batch_size=400, settings={"signals": False})
    with pytest.raises(FieldError, match="builds no histories"):
        without_signals.rank(row, [{}], events=[{"item": 1}])
    with pytest.raises(FieldError, match="one place"):
        of_rows.rank(row | {"item_history": None}, [{"item_history": []}])
    with pytest.raises(reclick.InputError, match="a list or a frame"):
        of_rows.rank(row, "items.csv")
    with pytest.raises(reclick.InputError, match="1 or more"):
        of_rows.rank(row, [{}], k=0)
    assert of_rows.rank(row, []).is_empty()
