import numpy as np
import polars as pl
import pytest
from logs import events_with_taste

import reclick

pytestmark = pytest.mark.filterwarnings("ignore::reclick.ReclickWarning")

LOG = events_with_taste().rename({"item": "product_id"})
GIVEN = np.random.default_rng(0).normal(size=(210, 6)).astype(np.float32)
TABLE = pl.DataFrame({"product_id": range(210), "vector": GIVEN})[1:]
START = {"embeddings.start": "vector", "signals": False, "catch_up": False}


@pytest.fixture(scope="module")
def tastes():
    return reclick.train(LOG, schedule="direct", epochs=4, settings={"signals": False})


def by_item(model):
    frame = model.embeddings().sort("product_id")
    return frame["product_id"].to_numpy(), frame["embedding"].to_numpy()


def test_the_nearest_items_are_of_the_same_category(tastes):
    nearest = [tastes.similar(item, k=5) for item in range(20)]
    assert nearest[0].columns == ["product_id", "similarity"]
    assert nearest[0]["similarity"].is_sorted(descending=True)
    assert all(item not in each["product_id"] for item, each in enumerate(nearest))
    assert np.mean([each["product_id"] % 10 == at % 10 for at, each in enumerate(nearest)]) > 0.7
    assert tastes.similar("3").equals(tastes.similar(3))


def test_the_command_writes_vectors_that_can_start_another_model(run, tastes):
    tastes.save("model")
    assert run("embeddings", "model", "--column", "user", "--out", "u.parquet").status == 0
    assert pl.read_parquet("u.parquet").equals(tastes.embeddings("user"))
    written = run("embeddings", "model", "--column", "item", "--out", "items.csv", "--json").json
    assert written == {"column": "product_id", "rows": 200, "width": 16, "out": "items.csv"}
    settings = START | {"embeddings.start": "embedding"}
    frozen = reclick.train(
        LOG, join="items.csv", schedule="bank-frozen", epochs=1, settings=settings
    )
    np.testing.assert_allclose(by_item(frozen)[1], by_item(tastes)[1], atol=1e-6)


@pytest.mark.parametrize("network", ["dnn", "deepfm", "onn"])
def test_each_reset_returns_to_the_given_vectors(network):
    settings = START | {"embeddings.learning_rate": 0.001}
    options = {"schedule": "meda", "epochs": 2, "keep": "last", "model": network}
    items, vectors = by_item(reclick.train(LOG[:2000], join=TABLE, settings=settings, **options))
    assert 1e-5 < np.abs(vectors[1:, :6] - GIVEN[items[1:]]).max() < 0.05
    # Item 0 has no vector.
    assert np.abs(vectors[0]).max() < 0.05


def test_an_item_that_an_update_brings_starts_from_its_vector(tmp_path):
    settings = START | {"embeddings.learning_rate": 0.001}
    reclick.train(LOG[:4000], join=TABLE, epochs=1, settings=settings).save(tmp_path)
    model = reclick.load(tmp_path)
    before = model.similar(5)
    model.update(LOG[4000:].with_columns(pl.col("product_id").replace(5, 205)), force=True)
    items, vectors = by_item(model)
    assert items[-1] == 205
    np.testing.assert_allclose(vectors[-1], GIVEN[205], atol=0.05)
    assert not model.similar(5).equals(before)


def test_an_ensembles_vectors_stand_side_by_side():
    model = reclick.train(LOG[:1000], epochs=2, ensemble=2, keep="last", dim=4)
    assert by_item(model)[1].shape[1] == 8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"embeddings.start": "vectors"}}, "Did you mean 'vector'"),
        ({"settings": START, "dim": 8}, "are 6 wide. Pass --dim 6"),
        ({"settings": {"embeddings.muted": "product_id"}}, "no embeddings of 'product_id'"),
        ({"settings": {"vocabulary.hash_buckets": 20}}, "without vocabulary.hash_buckets"),
    ],
)
def test_what_cannot_work_says_why(options, message):
    with pytest.raises(reclick.InputError, match=message):
        reclick.train(LOG[:1000], join=TABLE, epochs=1, **options).embeddings()


def test_an_unknown_id_or_column_is_named(tastes):
    with pytest.raises(reclick.InputError, match="The product_id 'new' has no embedding"):
        tastes.similar("new")
    with pytest.raises(reclick.InputError, match="Did you mean 'product_id'"):
        tastes.embeddings("product")


def test_a_categorys_vectors_start_no_other_table():
    vectors = pl.DataFrame({"category": [f"c{n}" for n in range(10)], "vector": GIVEN[:10]})
    log = LOG[:1000].with_columns(category=pl.format("c{}", pl.col("product_id") % 10))
    with pytest.raises(reclick.InputError, match="no vector of the user or the item"):
        reclick.train(log, join=vectors, epochs=1, settings=START)


def test_a_texts_embeddings_go_by_its_words():
    titles = [f"a {item % 7} {('red', 'blue')[item % 2]} pot no{item}" for item in range(200)]
    table = pl.DataFrame({"product_id": range(200), "title": titles})
    model = reclick.train(LOG[:1000], join=table, schedule="meda", epochs=1)
    assert {"blue", "7"} & set(model.similar("red", k=999, column="title")["title"]) == {"blue"}
