import math

import numpy as np
import polars as pl
import pytest
import torch
from logs import FEW_STEPS, events_with_taste
from sklearn.metrics import roc_auc_score
from torch.testing import assert_close

import reclick
from reclick.data.batches.order import by_users
from reclick.losses import LOSSES, Targets, pairs
from reclick.metrics import summarize
from reclick.nn import BPRLoss, SmoothAUCLoss


def ranked_rows(rows=200, users=12):
    generator = torch.Generator().manual_seed(0)
    scores = torch.rand(rows, generator=generator, dtype=torch.float64).requires_grad_()
    return (
        scores,
        torch.rand(rows, generator=generator) < 0.15,
        torch.randint(users, (rows,), generator=generator),
    )


def loss_of(name, **settings):
    return LOSSES[name](LOSSES[name].Settings(name=name, **settings))


@pytest.mark.parametrize("at_once", [7, 1 << 19])
@pytest.mark.parametrize(
    ("loss", "formula"),
    [
        (SmoothAUCLoss(0.1), lambda gaps: -torch.sigmoid(gaps / 0.1)),
        (BPRLoss(), lambda gaps: -gaps.sigmoid().log()),
    ],
)
def test_pair_losses_and_gradients_equal_their_formulas(loss, formula, at_once, monkeypatch):
    monkeypatch.setattr(pairs, "_PAIRS_AT_ONCE", at_once)
    scores, labels, users = ranked_rows()
    weights, each = torch.linspace(0.5, 3, 200).double(), []
    for user in users.unique():
        above, below = labels & (users == user), ~labels & (users == user)
        if above.any() and below.any():
            by_pair = weights[above][:, None] * weights[below]
            each.append(
                (formula(scores[above][:, None] - scores[below]) * by_pair).sum() / by_pair.sum()
            )
    results = loss(scores, labels, 100 - 3 * users, weights), torch.stack(each).mean()
    assert_close(*results)
    assert_close(*(torch.autograd.grad(result, scores) for result in results))


def test_smooth_auc_nears_the_users_mean_auc_as_tau_falls():
    scores, labels, users = ranked_rows()
    tied = scores.detach().round(decimals=1)
    expected = summarize(labels.numpy(), tied.numpy(), users=users.numpy())["user_auc"]
    assert -SmoothAUCLoss(1e-6)(tied, labels, users).item() == pytest.approx(expected)


def test_equal_scores_a_common_shift_and_a_user_said_twice():
    scores, labels, users = ranked_rows()
    assert SmoothAUCLoss()(0 * scores, labels, users).item() == pytest.approx(-0.5)
    assert BPRLoss()(0 * scores, labels, users).item() == pytest.approx(math.log(2))
    assert_close(BPRLoss()(scores + 9, labels, users), BPRLoss()(scores, labels, users))
    doubled = [torch.cat([each, each[users == 0]]) for each in (scores, labels, users)]
    assert_close(SmoothAUCLoss()(*doubled), SmoothAUCLoss()(scores, labels, users))


def test_without_pairs_the_loss_is_zero_and_the_users_are_counted():
    loss, scores = SmoothAUCLoss(), torch.rand(4, requires_grad=True)
    value = loss(scores, torch.tensor([1, 1, 0, 0]), torch.tensor([5, 5, 6, 6]))
    value.backward()
    assert (value.item(), scores.grad.tolist(), loss.skipped_users) == (0, [0] * 4, 2)


def test_a_user_with_100_000_rows_is_never_held_as_pairs(monkeypatch):
    sizes, bpr = [], pairs.bpr
    monkeypatch.setattr(pairs, "bpr", lambda gaps: sizes.append(gaps.numel()) or bpr(gaps))
    labels = torch.arange(100_000) < 100
    value = BPRLoss()(torch.zeros(100_000), labels, torch.zeros(100_000))
    assert value.item() == pytest.approx(math.log(2), rel=2e-3)
    assert sum(sizes) == 100 * 99_900
    assert max(sizes) < 1_000_000


def test_batches_hold_whole_users_who_weigh_the_same():
    random = np.random.default_rng(0)
    users = np.concatenate([random.integers(-1, 60, 900), np.full(100_000, 60)])
    positive = random.random(len(users)) < 0.1
    cuts = by_users(users, positive, 128, random)
    assert sorted(np.concatenate([cut.positions for cut in cuts])) == list(range(len(users)))
    assert max(len(cut.positions) for cut in cuts) < 4096 + 128
    weight, batches = np.zeros(61), np.zeros(61)
    for positions, (codes, weights) in cuts:
        for code, share in enumerate(weights):
            (user,) = set(users[positions[codes == code]])
            weight[user] += share
            batches[user] += user >= 0
    mixed = np.array([0 < positive[users == u].mean() < 1 for u in range(61)])
    assert batches.tolist() == [1] * 60 + [25]
    assert weight == pytest.approx(mixed * len(cuts) / mixed.sum())


def test_tau_anneals_after_the_warm_up():
    settings = loss_of("smooth-auc", tau=1, final_tau=0.01, anneal_epochs=2, bce_warmup=3).settings
    assert [settings.tau_at(epoch) for epoch in (4, 5, 6, 7)] == pytest.approx([1, 0.1, 0.01, 0.01])


def test_the_warm_up_and_the_mix():
    outputs, labels = torch.tensor([[1.0], [-0.5]]), torch.tensor([[1.0], [0.0]])
    first, second = (
        Targets(labels, torch.ones(2), e, torch.zeros(2).long(), torch.ones(1)) for e in (1, 2)
    )
    bce = loss_of("bce")(outputs, first)
    loss = loss_of("smooth-auc", on="probabilities", tau=0.5, bce_mix=0.3, bce_warmup=1)
    assert_close(loss(outputs, first), bce)
    assert_close(
        loss(outputs, second), 0.3 * bce - torch.sigmoid(-outputs.sigmoid().diff(dim=0) / 0.5).sum()
    )
    assert loss.title == "smooth-auc (a hybrid: 0.3 bce mixed in, bce up to epoch 1)"


def test_a_warm_up_pass_is_never_the_one_kept(clicks):
    settings = {"loss.bce_warmup": 3, "patience": 1, "max_epochs": 1}
    summary = reclick.train(
        clicks, loss="smooth-auc", schedule="direct", settings=settings, **FEW_STEPS
    ).summary
    assert [each["warm_up"] for each in summary["passes"]] == [True, True, True, False]
    assert summary["kept_pass"] == 4
    assert any("users, whose rows have one class" in note for note in summary["data"]["notes"])


def test_the_paper_preset_is_the_pure_loss():
    events = events_with_taste(2000).drop("time")
    summary = reclick.train(
        events, model="deepfm", loss="smooth-auc", preset="paper", batch_size=256, epochs=25
    ).summary
    assert (summary["loss"], summary["settings"]["loss"]["on"]) == ("smooth-auc", "probabilities")
    assert summary["test"]["user_auc"] > 0.9


def test_a_ranking_loss_says_what_it_needs(clicks):
    with pytest.raises(reclick.InputError, match=r"no user column\. Name one with --user"):
        reclick.train(clicks.drop("user"), loss="smooth-auc")
    with pytest.raises(reclick.InputError, match="no user has both classes"):
        reclick.train(clicks.with_columns(label=pl.col("user") % 2), loss="bpr")


def test_ziln_equals_its_density():
    loss = loss_of("ziln")
    loss.fitted = {"center": 0.0, "scale": 1.0}
    outputs = torch.tensor([[0.3, 1.2, -0.4]], requires_grad=True)
    at_zero, at_five = (
        loss(outputs, Targets(torch.tensor([[y]]), torch.ones(1))) for y in (0.0, 5.0)
    )
    softplus = torch.nn.functional.softplus
    size = torch.distributions.LogNormal(outputs[0, 1], softplus(outputs[0, 2]))
    assert_close(at_zero, softplus(outputs[0, 0]))
    assert torch.autograd.grad(at_zero, outputs)[0][0, 1:].tolist() == [0, 0]
    assert_close(at_five, softplus(-outputs[0, 0]) - size.log_prob(torch.tensor(5.0)))
    assert_close(loss.scores(outputs)[0], outputs[0, 0].sigmoid() * size.mean)
    assert loss.scores(torch.full((1, 3), 1e4)).isfinite().all()


@pytest.mark.parametrize("loss", ["mse", "ziln"])
@pytest.mark.parametrize("unit", [1e-3, 1e6])
def test_values_are_learnt_in_any_unit(loss, unit, tmp_path):
    random = np.random.default_rng(0)
    segment = random.integers(2, size=12_000)
    spend = (random.random(12_000) < 0.3 + 0.4 * segment) * random.lognormal(segment, 0.5) * unit
    frame = pl.DataFrame({"segment": segment, "spend": spend})
    reclick.train(frame, label="spend", loss=loss, epochs=2, batch_size=256).save(tmp_path)
    model = reclick.load(tmp_path)
    means = np.array([0.3, 0.7]) * np.exp(np.array([0, 1]) + 0.125) * unit
    assert model.predict(pl.DataFrame({"segment": [0, 1]})) == pytest.approx(means, rel=0.2)
    metrics = model.evaluate(frame)
    assert metrics["auc"] == pytest.approx(roc_auc_score(spend > 0, segment))
    assert (model.score_kind, metrics["logloss"]) == ("value", None)


def test_amounts_under_a_click_loss_are_pointed_to_the_right_one(clicks):
    with pytest.raises(reclick.InputError, match="--loss mse or ziln"):
        reclick.train(clicks, label="price")
