"""Comparing a model with another system's score for each row."""

import numpy as np
import polars as pl
import pytest

import reclick
from reclick.errors import InputError
from reclick.metrics import auc

pytestmark = pytest.mark.filterwarnings("ignore:Histories and signals end")


@pytest.fixture(scope="module")
def log():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=600)
    scores = (labels + random.normal(size=600)).round(4)
    return pl.DataFrame({"label": labels, "kind": random.integers(5, size=600), "old": scores})


@pytest.fixture(scope="module")
def guessing(log):
    return reclick.train(log.drop("old"), epochs=1, batch_size=400)


def test_scores_come_from_a_column_a_file_a_frame_or_an_array(guessing, log, tmp_path):
    log.select("kind", score="old").write_parquet(tmp_path / "scores.parquet")
    np.savetxt(tmp_path / "bare.txt", log["old"])
    files = [str(tmp_path / "scores.parquet"), tmp_path / "bare.txt"]
    for given in ("old", *files, log.select("old"), log["old"], list(log["old"])):
        found = guessing.evaluate(log, against=given)
        assert found["against"]["auc"] == auc(log["label"].to_numpy(), log["old"].to_numpy())
        assert found["difference"]["auc"]["verdict"] == "worse"


def test_only_probabilities_get_a_log_loss(guessing, log):
    ranking = guessing.evaluate(log, against="old")
    assert ranking["against"]["logloss"] is None
    assert "logloss" not in ranking["difference"]
    halves = guessing.evaluate(log, against=np.full(600, 0.5))
    assert halves["against"]["logloss"] == pytest.approx(np.log(2))


def test_the_commands_name_the_column(run, guessing, log, tmp_path):
    guessing.save("m")
    log.write_csv("log.csv")
    assert "m is worse than old: auc" in run("evaluate", "m", "log.csv", "--against", "old").out
    assert run("report", "m", "log.csv", "--against", "old").status == 0
    assert "m is worse than old: auc" in (tmp_path / "m" / "report.html").read_text()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("olde", "no model, no file, and no column of the frame.*'old'"),
        (np.zeros(599), "599 scores in the array, and 600 rows"),
        ([*[0.5] * 599, None], "row 600: 'score' is nan"),
        (pl.DataFrame({"a": ["high"] * 600}), "row 1: 'a' is 'high'"),
        (np.zeros((600, 2)), "one number for each row"),
        (3, "one number for each row"),
    ],
)
def test_scores_that_do_not_fit_are_refused(guessing, log, given, message):
    with pytest.raises(InputError, match=message):
        guessing.evaluate(log, against=given)
