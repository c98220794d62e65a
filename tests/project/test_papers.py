import json
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))

import meda_paper
import protocols
import smooth_auc_paper
from reproduction import Claims, Figure

pytestmark = pytest.mark.filterwarnings("ignore::reclick.errors.ReclickWarning")

USERS, EVENTS = 60, 23


def events():
    """User u's nth event is item 100 u + n, so an ID tells whose it is, and when."""
    return [
        (u, 100 * u + n, 1_511_600_000 + 60 * (u + n)) for u in range(USERS) for n in range(EVENTS)
    ]


@pytest.fixture
def books(tmp_path):
    reviews = (
        {"reviewerID": f"A{user}", "asin": f"B{item}", "overall": 5.0, "unixReviewTime": time}
        for user, item, time in reversed(events())
    )
    meta = ({"asin": f"B{i}", "categories": [["Books", f"c{i % 5}"]]} for _, i, _ in events())
    files = tmp_path / "reviews.json", tmp_path / "meta.json"
    for file, records in zip(files, (reviews, meta), strict=True):
        file.write_text("\n".join(map(json.dumps, records)) + "\n")
    return files


@pytest.fixture
def taobao(tmp_path):
    file = tmp_path / "UserBehavior.csv"
    file.write_text("".join(f"{u},{item},{item % 5},pv,{time}\n" for u, item, time in events()))
    return file


def test_a_books_user_gives_the_last_review_and_one_negative(books):
    data = protocols.amazon_books(*books)
    train = pl.concat(data.data)
    rows = pl.concat([train, data.test])
    by_user = rows.group_by("item_history").agg(pl.col("label").sum(), pl.col("item").n_unique())
    assert by_user.select("label", "item").rows() == [(1, 2)] * USERS
    assert set(rows["item_history"].list.len()) == {EVENTS - 1}
    assert rows["category"].n_unique() == 5
    clicked = rows.filter(label=1)["item"]
    assert not set(clicked) & set(rows["item_history"].explode())
    assert not set(train["item_history"].list.first()) & set(data.test["item_history"].list.first())


def test_a_taobao_user_gives_one_row_and_the_latest_are_the_test(taobao):
    data = protocols.taobao(taobao)
    assert [len(part) for part in (*data.data, data.test)] == [21, 21, 18]
    assert 15 < pl.concat([*data.data, data.test])["label"].sum() < 45


def test_files_in_the_wrong_order_are_refused(books, tmp_path):
    with pytest.raises(SystemExit, match="not in the amazon-meta format"):
        meda_paper.main([*map(str, books[::-1]), "--out", str(tmp_path)])


def test_meda_resumes_after_a_kill_with_the_same_figures(taobao, tmp_path, capsys):
    command = [str(taobao), "--out", str(tmp_path), "--network", "dnn", "--seeds", "1"]
    command += [f"--part={part}" for part in meda_paper.PARTS if part != "lifetime-value"]
    meda_paper.main(command)
    whole = capsys.readouterr().out
    assert "(.8714)" in whole
    assert "| - |" not in whole
    runs = tmp_path / "meda.jsonl"
    runs.write_text(runs.read_text()[:-20])
    meda_paper.main([*command, "--no-training"])
    assert capsys.readouterr().out.count("| - |") == 1
    meda_paper.main(command)
    resumed = capsys.readouterr()
    assert (resumed.out, resumed.err.count("Training")) == (whole, 1)


def test_each_loss_is_tuned_alike_and_on_validation_rows(tmp_path, monkeypatch):
    random, file = np.random.default_rng(0), tmp_path / "impressions.csv"
    shown = {"userId": random.integers(8, size=600), "itemId": random.integers(30, size=600)}
    shown |= {"showTime": 1_624_800_000_000 + 1000 * np.arange(600), "click": np.arange(600) % 2}
    pl.DataFrame(shown).write_csv(file)
    monkeypatch.setitem(smooth_auc_paper.STOPPING, "max_epochs", 2)
    command = [str(file), "--out", str(tmp_path), "--part", "table", "--network", "deepfm"]
    smooth_auc_paper.main([*command, "--seeds", "2"])
    runs = [
        json.loads(line) for line in (tmp_path / "smooth-auc.jsonl").read_text().split("\n")[1:]
    ]
    for loss in smooth_auc_paper.LOSSES:
        *tried, last = (run for run in runs if run["settings"]["loss"] == loss)
        assert len(tried) == len(smooth_auc_paper.CANDIDATES)
        best = max(tried, key=lambda run: run["valid"]["user_auc"])
        assert last["settings"] == best["settings"] | {"seed": 1}


@pytest.mark.parametrize(
    ("higher", "lower", "verdict"),
    [
        ((0.83, 0.84), (0.80, 0.81), "holds"),
        ((0.80, 0.81), (0.83,), "does not hold"),
        ((0.81, 0.82), (0.80, 0.81), "within noise"),
        ((0.9,), (0.8,), "needs a second seed"),
    ],
)
def test_a_claim_is_judged_by_the_spread_between_seeds(higher, lower, verdict):
    claims = Claims()
    claims.above("a beats b", Figure("auc", higher), Figure("auc", lower))
    assert claims.verdicts()[0][-1] == verdict
