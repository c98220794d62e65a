"""Items that are known by their text. The sentence encoder is made here, so none is fetched."""

import shutil

import numpy as np
import polars as pl
import pytest
from logs import roles
from sklearn.metrics import roc_auc_score

import reclick
from reclick import InputError

pytestmark = pytest.mark.filterwarnings("ignore::reclick.ReclickWarning")

TOPICS, OLD, ALL = 6, 240, 360
QUICK = {"schedule": "direct", "epochs": 2, "batch_size": 100}


def word(topic, number, is_unspaced=False):
    place = 20 * topic + number
    return chr(0x4E00 + 2 * place) + chr(0x4E01 + 2 * place) if is_unspaced else f"w{place}"


def titles(is_unspaced=False, synonyms=False):
    """Item i is about topic i % 6. With `synonyms`, new items share no word with the old."""
    random, texts = np.random.default_rng(0), []
    for item in range(ALL):
        numbers = random.choice(10, 6, replace=False) + 10 * (synonyms and item >= OLD)
        words = (word(item % TOPICS, number, is_unspaced) for number in numbers)
        texts.append(("" if is_unspaced else " ").join(words))
    return pl.DataFrame({"item": range(ALL), "title": texts})


def shown(items, rows, start=0):
    """A user clicks on one topic."""
    random = np.random.default_rng(start)
    user, item = random.integers(120, size=rows), random.choice(items, rows)
    click = random.random(rows) < np.where(user % TOPICS == item % TOPICS, 0.8, 0.05)
    time = 1_700_000_000 + 60 * (start + np.arange(rows))
    return pl.DataFrame({"user": user, "item": item, "time": time, "click": click.astype(int)})


PAST, NEW = shown(range(OLD), 7000), shown(range(OLD, ALL), 1500, 7000)


def auc_on_new(model, **options):
    return roc_auc_score(NEW["click"], model.predict(NEW, **options))


@pytest.fixture(scope="module")
def by_words():
    return reclick.train(PAST, join=titles().head(OLD), **QUICK)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """It knows that the twenty words of a topic mean the same."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = {f"w{at}": at for at in range(20 * TOPICS)} | {"?": 20 * TOPICS}
    tokenizer = Tokenizer(models.WordLevel(words, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    random = np.random.default_rng(0)
    vectors = np.eye(24)[np.arange(len(words)) // 20] + random.normal(0, 0.1, (len(words), 24))
    module = StaticEmbedding(tokenizer, vectors.astype(np.float32))
    folder = tmp_path_factory.mktemp("encoder")
    SentenceTransformer(modules=[module], device="cpu").save(str(folder))
    return folder


def test_titles_are_text_but_names_with_spaces_and_reviews_are_not():
    items = titles().with_columns(brand=pl.format("Acme Brand {}", pl.col("item") % 90))
    log = PAST.with_columns(review=pl.format("I did like it, so {} of ten", pl.col("time")))
    found = roles(log, join=items)
    assert [found[name] for name in ("title", "brand", "review")] == ["text", "category", "ignored"]


def test_a_new_item_counts_as_soon_as_its_title_is_joined(by_words):
    assert auc_on_new(by_words) < 0.6
    assert auc_on_new(by_words, join=titles()) > 0.78


def test_a_title_in_a_request_counts_as_one_in_a_table(by_words):
    context, new = {"user": 1, "time": int(NEW["time"][0])}, titles().tail(12)
    expected = by_words.predict(new.select("item").with_columns(**context), join=titles())
    ranked = by_words.rank(context, new.to_dicts(), k=None).sort("index")
    assert ranked["score"].to_numpy() == pytest.approx(expected, abs=1e-5)
    assert set(new["item"][np.argsort(-expected)[:2]] % TOPICS) == {1}


def test_a_language_without_spaces_has_words_too():
    assert auc_on_new(reclick.train(PAST, join=titles(is_unspaced=True), **QUICK)) > 0.78


def test_an_encoder_knows_synonyms_and_travels_with_the_model(encoder, tmp_path, capfd):
    items, own = titles(synonyms=True), shutil.copytree(encoder, tmp_path / "encoder")
    assert auc_on_new(reclick.train(PAST, join=items, **QUICK)) < 0.6
    model = reclick.train(PAST, join=items.head(OLD), settings={"text.model": str(own)}, **QUICK)
    model.save(tmp_path / "model")
    reclick.export(model, tmp_path / "export")
    expected = model.predict(NEW, join=items)
    assert roc_auc_score(NEW["click"], expected) > 0.78
    shutil.rmtree(own)
    reclick.data.contents.sentences._LOADED.clear()
    for stored in (reclick.load(tmp_path / "model"), reclick.load_export(tmp_path / "export")):
        assert stored.predict(NEW, join=items) == pytest.approx(expected, abs=1e-4)
    model.update(NEW, join=items)
    assert auc_on_new(model) > 0.78
    assert "it/s" not in capfd.readouterr().err


def test_a_folder_that_holds_no_encoder_is_named(tmp_path):
    with pytest.raises(InputError, match=r"text\.model=.* cannot be loaded"):
        reclick.train(PAST, join=titles(), settings={"text.model": str(tmp_path)}, **QUICK)


def test_given_vectors_keep_their_geometry():
    """Turned at random, no single dimension says anything, and only the angles do."""
    random = np.random.default_rng(0)
    turn = np.linalg.qr(random.normal(size=(32, 32)))[0]
    vectors = (np.eye(32)[np.arange(ALL) % TOPICS] + random.normal(0, 0.1, (ALL, 32))) @ turn
    items = pl.DataFrame({"item": range(ALL), "embedding": vectors})
    assert auc_on_new(reclick.train(PAST, join=items, **QUICK)) > 0.78


def test_inspect_says_what_was_done_and_suggests_the_encoder(run):
    PAST.write_csv("log.csv")
    titles().write_csv("items.csv")
    said = " ".join(run("inspect", "log.csv", "--join", "items.csv").out.split())
    assert "the IDs are its words" in said
    assert "text.model=sentence-transformers/all-MiniLM-L6-v2" in said
