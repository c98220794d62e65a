import polars as pl
import pytest
from logs import FEW_STEPS, events_with_taste, parity_of_three
from servers import serving

import reclick
from reclick.recommendation import recommender

EVENTS = events_with_taste(900, 30).with_columns(pl.col("time") * 3600 + 10**9)
EVENTS = EVENTS.unique(["user", "item"], keep="first", maintain_order=True)
END = EVENTS["time"].max()
USER = {"context": {"user": 3}}


@pytest.fixture(scope="module", params=[True, False], ids=["signals", "histories alone"])
def saved(request, tmp_path_factory):
    model = reclick.train(EVENTS, epochs=1, settings={"signals": request.param}, **FEW_STEPS)
    model.save(folder := tmp_path_factory.mktemp("served"))
    return folder


@pytest.fixture(scope="module")
def client(saved):
    with serving(saved, max_rows=300) as client:
        yield client


@pytest.mark.parametrize("time", [None, END - 10**6, END + 10**6])
@pytest.mark.parametrize(
    "options",
    [{}, {"k": 300, "repeats": True}, {"items": ["13", "14", "new", "14"]}, {"items": []},
     {"k": 300, "events": [{"item": 14}, {"item": 15, "time": END + 5}]}],
)  # fmt: skip
def test_it_gives_the_lists_of_recommend(client, saved, time, options):
    body = {"context": {"user": 3, "time": time}} | options
    reply = client.post("/recommend", json=body).raise_for_status().json()
    if "events" in options:
        options = options | {"events": pl.DataFrame(options["events"]).with_columns(user=3)}
    expected = reclick.load(saved).recommend([3], time=time, **options)
    assert reply.keys() == {"items", "version"}
    assert [each["rank"] for each in reply["items"]] == expected["rank"].to_list()
    scores = {each["item"]: each["score"] for each in reply["items"]}
    assert scores == pytest.approx(dict(expected["item", "score"].rows()), abs=1e-5)
    assert list(scores.values()) == sorted(scores.values(), reverse=True)


def test_a_requests_events_shape_its_shortlist_and_no_later_one(client, monkeypatch):
    monkeypatch.setattr(recommender, "SCORED_WHOLE", 10)
    monkeypatch.setattr(recommender, "_OWN", 0)
    monkeypatch.setattr(recommender, "_POPULAR", 1)
    monkeypatch.setattr(recommender, "_NEAREST", 1)

    def items(**body):
        reply = client.post("/recommend", json={"context": {"user": "new"}} | body)
        return {each["item"] for each in reply.json()["items"]}

    before, found = items(), items(events=[{"item": 14}])
    assert 14 not in found
    assert sum(item % 10 == 4 for item in found) >= 15
    assert items() == before


@pytest.mark.parametrize(
    ("body", "status", "field"),
    [
        ({}, 422, "context"),
        ({"context": {"usr": 3}}, 422, "context.user"),
        ({"context": {"user": 3, "item": 1}}, 422, "context.item"),
        ({"context": {"user": 3, "time": "soon"}}, 422, "context.time"),
        (USER | {"items": [1, None]}, 422, "items[1]"),
        (USER | {"items": [1, {}]}, 422, "items[1]"),
        (USER | {"items": [1] * 301}, 413, "items"),
        (USER | {"k": 301}, 413, "k"),
    ],
)
def test_a_bad_request_is_named(client, body, status, field):
    reply = client.post("/recommend", json=body)
    assert (reply.status_code, reply.json()["field"]) == (status, field)


def test_it_has_the_token_the_arms_and_the_metrics_of_the_other_routes(saved, monkeypatch):
    monkeypatch.setenv("RECLICK_TOKEN", "secret")
    with serving(saved, treatment=saved, share=1) as client:
        assert client.post("/recommend", json=USER).status_code == 401
        assert client.get("/openapi.json").json()["paths"]["/recommend"]["post"]["security"]
        client.headers["Authorization"] = "Bearer secret"
        assert client.post("/recommend", json=USER).json()["arm"] == "treatment"
        metrics = client.get("/metrics").text
    assert 'reclick_requests_total{route="/recommend",status="200"} 1.0' in metrics
    assert 'reclick_score_count{arm="treatment"' in metrics


def test_rank_gives_a_repeated_candidate_once(client):
    reply = client.post("/rank", json=USER | {"candidates": [13, "13", 23, 13]}).json()
    assert sorted(each["index"] for each in reply["items"]) == [0, 2]


def test_a_model_that_cannot_recommend_says_why(tmp_path):
    reclick.train(parity_of_three(100), epochs=1).save(tmp_path)
    with serving(tmp_path) as client:
        reply = client.post("/recommend", json=USER)
    assert reply.status_code == 422
    assert "no user column" in reply.json()["detail"]
