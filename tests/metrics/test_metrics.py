import itertools
import math

import numpy as np
import pytest
from sklearn import metrics as sklearn

from reclick.metrics import METRICS, is_better, summarize


def tied_rows(seed, rows=400, users=25):
    random = np.random.default_rng(seed)
    labels = (random.random(rows) < 0.3).astype(int)
    return labels, random.integers(1, 8, rows) / 8, random.integers(users, size=rows)


def mixed_users(labels, users):
    masks = [users == user for user in np.unique(users)]
    return [mask for mask in masks if 0 < labels[mask].sum() < mask.sum()]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("weighted", [False, True])
def test_agree_with_scikit_learn(seed, weighted):
    labels, scores, users = tied_rows(seed)
    weights = (
        np.random.default_rng(seed).random(len(labels)) * 3 if weighted else np.ones(len(labels))
    )
    got = summarize(labels, scores, weights=weights, users=users)

    masks = mixed_users(labels, users)
    each = [sklearn.roc_auc_score(labels[m], scores[m], sample_weight=weights[m]) for m in masks]
    assert got["auc"] == pytest.approx(sklearn.roc_auc_score(labels, scores, sample_weight=weights))
    assert got["logloss"] == pytest.approx(sklearn.log_loss(labels, scores, sample_weight=weights))
    assert got["calibration"] == pytest.approx((weights @ scores) / (weights @ labels))
    assert got["user_auc"] == pytest.approx(np.mean(each))
    assert got["gauc"] == pytest.approx(np.average(each, weights=[m.sum() for m in masks]))
    ndcg = [sklearn.ndcg_score([labels[m]], [scores[m]], k=10) for m in masks]
    assert got["ndcg@10"] == pytest.approx(np.mean(ndcg))


def over_all_tie_breaks(labels, scores):
    blocks = [labels[scores == score] for score in np.unique(scores)[::-1]]
    orders = itertools.product(*(set(itertools.permutations(block)) for block in blocks))
    results = []
    for order in orders:
        ranked = [label for block in order for label in block]
        gain = sum(label / math.log2(at + 2) for at, label in enumerate(ranked[:10]))
        ideal = sum(1 / math.log2(at + 2) for at in range(min(sum(ranked), 10)))
        first = ranked.index(1) + 1
        results.append([1 / first, first <= 10, sum(ranked[:10]) / 10, gain / ideal])
    return np.mean(results, axis=0)


@pytest.mark.parametrize("seed", range(12))
def test_ranking_metrics_average_over_all_tie_breaks(seed):
    random = np.random.default_rng(seed)
    users = np.repeat([0, 1, 2], 16)
    scores = np.concatenate([random.permutation(np.arange(16) // 4 + 1) / 8 for _ in range(3)])
    # Positives sit low, so that ties straddle rank 10.
    labels = (random.random(48) < np.where(scores < 0.3, 0.3, 0.03)).astype(int)
    expected = np.mean(
        [over_all_tie_breaks(labels[m], scores[m]) for m in mixed_users(labels, users)], axis=0
    )
    got = summarize(labels, scores, users=users)
    assert [got[k] for k in ("mrr", "hit@10", "precision@10", "ndcg@10")] == pytest.approx(expected)


def test_constant_scores_earn_what_chance_does():
    labels = np.array([1] + [0] * 100)
    got = summarize(labels, np.full(101, 0.5), users=np.zeros(101, int))
    assert got["auc"] == got["user_auc"] == 0.5
    assert got["hit@10"] == pytest.approx(10 / 101)
    assert got["mrr"] == pytest.approx(np.mean(1 / np.arange(1, 102)))


def test_one_class_users_and_unknown_users_are_skipped():
    labels, scores = np.array([1, 0, 0, 0, 1, 1, 0]), np.array([9, 1, 5, 6, 2, 1, 9]) / 10
    got = summarize(labels, scores, users=np.array([0, 0, 1, 1, 2, -1, -1]))
    assert (got["user_auc"], got["users"], got["one_class_users"]) == (1.0, 1, 2)


def test_ranking_goes_by_group_and_auc_by_user():
    labels, scores = np.array([1, 0, 1, 0]), np.array([0.9, 0.8, 0.2, 0.1])
    got = summarize(labels, scores, users=np.zeros(4, int), groups=np.array([0, 0, 1, 1]))
    assert (got["mrr"], got["ndcg@10"], got["user_auc"]) == (1.0, 1.0, 0.75)


def test_a_row_of_weight_zero_counts_nowhere():
    labels, scores, users = tied_rows(0)
    keep = np.arange(len(labels)) % 3 > 0
    got = summarize(labels, scores, weights=keep * 1.0, users=users)
    expected = summarize(labels[keep], scores[keep], users=users[keep])
    assert [got[name] for name in METRICS] == pytest.approx([expected[name] for name in METRICS])


def test_undefined_metrics_are_none_with_a_reason():
    got = summarize(np.zeros(3), np.array([0.0, 0.5, 1.0]))
    assert [name for name in METRICS if got[name] is not None] == ["logloss"]
    assert math.isfinite(got["logloss"])
    assert got["undefined"]["auc"] == "the rows have one class"
    assert got["undefined"]["mrr"] == "there is no user or group column"


@pytest.mark.parametrize("weighted", [False, True])
def test_metrics_of_values(weighted):
    random = np.random.default_rng(0)
    labels = random.lognormal(size=300) * (random.random(300) < 0.5)
    scores = (labels + random.normal(size=300)).round()
    weights = random.integers(1, 4, 300) if weighted else np.ones(300, int)
    got = summarize(labels, scores, weights=weights, real=True)
    labels, scores = np.repeat(labels, weights), np.repeat(scores, weights)

    def gini(order_by):
        return ((labels[:, None] - labels) * np.sign(order_by[:, None] - order_by)).sum()

    assert got["mae"] == pytest.approx(sklearn.mean_absolute_error(labels, scores))
    assert got["rmse"] == pytest.approx(sklearn.root_mean_squared_error(labels, scores))
    assert got["auc"] == pytest.approx(sklearn.roc_auc_score(labels > 0, scores))
    assert got["gini"] == pytest.approx(gini(scores) / gini(labels))


def test_direction_of_each_metric():
    assert is_better("auc", 0.8, than=0.7)
    assert is_better("logloss", 0.4, than=0.5)
    assert is_better("calibration", 0.95, than=1.2)
    assert not is_better("auc", 0.8, than=0.8)
