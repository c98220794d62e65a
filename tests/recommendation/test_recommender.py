import polars as pl
import pytest
from logs import FEW_STEPS, events_with_taste

import reclick
from reclick.recommendation import recommender

EVENTS = events_with_taste(1200, 60)
USERS = [0, 1, 12, 999]


@pytest.fixture(scope="module")
def model():
    return reclick.train(EVENTS, schedule="direct", epochs=1, **FEW_STEPS)


@pytest.fixture
def sources(monkeypatch):
    """Sets how many items each source adds. The others add none."""
    monkeypatch.setattr(recommender, "SCORED_WHOLE", 10)

    def sources(**sizes):
        for name in ("own", "neighbours", "popular", "nearest"):
            monkeypatch.setattr(recommender, f"_{name.upper()}", sizes.get(name, 0))

    return sources


@pytest.mark.parametrize("options", [{}, {"repeats": False}, {"time": 600, "items": range(5, 300)}])
def test_a_shortlist_keeps_the_models_scores_and_fills_every_list(model, sources, options):
    sources(own=3, neighbours=3, popular=20, nearest=3)
    whole = model.recommend(USERS, k=300, shortlist=False, **options)
    found = model.recommend(USERS, **options).join(whole, on=["user", "item"], how="left")
    assert found["score"].to_list() == pytest.approx(found["score_right"].to_list(), abs=1e-5)
    assert found.group_by("user").n_unique()["item"].to_list() == [20] * len(USERS)
    assert (found["rank"] < found["rank_right"]).any()


def test_each_source_finds_its_items(model, sources):
    def items(user, **options):
        return set(model.recommend([user], **options)["item"])

    own = set(EVENTS.filter(user=12)["item"])
    sources(own=len(own))
    assert items(12) == own
    assert len(items(999)) == len(own)
    sources(neighbours=20)
    assert items(12) == set(EVENTS.filter(pl.col("item") % 10 == 2)["item"])
    assert items(12, repeats=False) & items(12) == items(12) - own
    sources(nearest=7)
    assert len(items(12)) == 7
    sources(popular=1)
    bursts = pl.DataFrame({"user": range(30), "item": 77, "time": 1200})
    assert items(999, events=bursts) == {77}
