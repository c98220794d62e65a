import numpy as np
import pytest
from sklearn.metrics import roc_curve

from reclick.metrics import METRICS
from reclick.metrics.assessment import assess
from reclick.metrics.bootstrap import _resamples, deviations
from reclick.metrics.curves import curves
from reclick.metrics.differences import difference
from reclick.metrics.summary import measure
from reclick.metrics.truth import Truth


def population(random, users=60, each=14, real=False):
    """Users differ in their click rate and in how well they are scored."""
    user = np.repeat(np.arange(users), each)
    signal = random.normal(size=len(user))
    logits = signal * random.uniform(0, 2, users)[user] + random.normal(-0.5, 1.5, users)[user]
    labels = (random.random(len(user)) < 1 / (1 + np.exp(-logits))).astype(float)
    labels = labels * np.exp(0.3 * signal) if real else labels
    weights = random.uniform(0.5, 2, len(user))
    return Truth(labels, weights, user, real=real), (1 / (1 + np.exp(-signal))).round(2)


@pytest.mark.parametrize("real", [False, True])
def test_each_resample_gives_what_measuring_its_rows_anew_would(real):
    truth, scores = population(np.random.default_rng(0), real=real)
    (bundles, count), whole, naive = truth.bundles, measure(truth, scores), []
    for times in _resamples(count).T[:100].astype(int):
        drawn = np.repeat(np.arange(count), times)
        rows = np.concatenate([np.flatnonzero(bundles == user) for user in drawn])
        copy = Truth(truth.labels[rows], truth.weights[rows], truth.users, real=real)
        naive.append(measure(copy, scores[rows]))
    moves = deviations(truth, scores)
    assert set(moves) == {name for name in METRICS if whole[name] is not None}
    for name in moves:
        expected = np.array([metrics[name] - whole[name] for metrics in naive])
        error = np.sqrt(np.mean((moves[name][:100] - expected) ** 2))
        assert error <= (0.15 * expected.std() if name in ("auc", "gini") else 1e-5), name


def test_intervals_cover_the_truth_only_when_users_are_resampled():
    random = np.random.default_rng(1)
    everyone, scores = population(random, users=10_000)
    true, by_users, by_rows = measure(everyone, scores), [], []
    for _ in range(200):
        truth, scores = population(random, users=40)
        ends = assess(truth.take(np.arange(len(truth)), with_lists=False), scores)["intervals"]
        by_users.append([ends[n][0] < true[n] < ends[n][1] for n in ("auc", "calibration")])
        if len(by_rows) < 40:
            ends = assess(Truth(truth.labels[::2], truth.weights[::2]), scores[::2])["intervals"]
            by_rows.append(ends["calibration"][0] < true["calibration"] < ends["calibration"][1])
    assert np.mean(by_users, axis=0) == pytest.approx([0.95, 0.95], abs=0.04)
    assert np.mean(by_rows) < 0.85


def test_many_rows_give_the_textbook_interval_and_the_same_each_time():
    random = np.random.default_rng(2)
    labels, scores = random.integers(2, size=20_000), random.random(20_000)
    first, second = (assess(Truth(labels, np.ones(20_000)), scores)["intervals"] for _ in range(2))
    assert first == second
    assert np.ptp(first["auc"]) == pytest.approx(2 * 1.96 / np.sqrt(3 * 20_000), rel=0.12)


def test_pairing_finds_a_gap_that_is_far_smaller_than_either_interval():
    random = np.random.default_rng(3)
    truth, scores = population(random)
    found = assess(truth, scores, scores - 0.004 * truth.labels)
    assert found["difference"]["auc"]["verdict"] == "better"
    assert found["difference"]["auc"]["value"] < np.ptp(found["intervals"]["auc"]) / 5
    assert {d["verdict"] for d in assess(truth, scores, scores)["difference"].values()} == {
        "within noise"
    }


@pytest.mark.parametrize(
    ("metric", "ours", "theirs", "verdict"),
    [
        ("logloss", 0.4, 0.5, "better"),
        ("auc", 0.4, 0.5, "worse"),
        ("calibration", 0.9, 1.3, "better"),
        ("calibration", 0.9, 1.1, "within noise"),
    ],
)
def test_a_verdict_knows_which_way_is_up(metric, ours, theirs, verdict):
    assert difference(metric, ours, theirs, np.linspace(-0.01, 0.01))["verdict"] == verdict


def test_too_few_positives_get_no_interval():
    found = assess(Truth(np.arange(500) < 3, np.ones(500)), np.linspace(1, 0, 500))
    assert (found["auc"], found["intervals"]["auc"]) == (1, None)


def test_the_curves_lie_on_the_exact_ones():
    truth, scores = population(np.random.default_rng(4))
    found = curves(truth, scores)
    exact = roc_curve(truth.labels, scores, sample_weight=truth.weights, drop_intermediate=False)
    points = np.array([found["roc"]["x"], found["roc"]["y"]]).T
    assert np.abs(points[:, None] - np.array(exact[:2]).T).sum(axis=2).min(axis=1).max() < 2e-4
    assert points[[0, -1]].tolist() == [[0, 0], [1, 1]]
    bins = found["calibration"]
    assert sum(each["rows"] for each in bins) == len(truth)
    assert [b["predicted"] for b in bins] == sorted(b["predicted"] for b in bins)
    assert (
        bins[0]["interval"][0] < bins[0]["observed"] < bins[0]["interval"][1] < bins[-1]["observed"]
    )
