"""The compiled twin of `take_step`, for a run of steps at a time."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray

from reclick.data import Batch
from reclick.embeddings.numba_bank import NumbaBank
from reclick.embeddings.tables import aligned_zeros
from reclick.kernels import reads
from reclick.kernels.lanes import FLOAT, HAS_AVX2, LANES
from reclick.kernels.stack import can_fuse
from reclick.kernels.steps import plan as columns
from reclick.kernels.steps.loop import new_board, take_steps
from reclick.kernels.steps.plan import Net, Steps, Tables
from reclick.kernels.steps.weights import BETAS
from reclick.kernels.threads import free_threads, run_all
from reclick.losses.bce import BCE
from reclick.losses.ranking import BPR, RankingLoss, SmoothAUC
from reclick.model.state import TrainingState
from reclick.networks import Network
from reclick.networks.deepfm import DeepFM
from reclick.networks.dnn import DNN
from reclick.networks.layers import plain_layers
from reclick.networks.precision import bfloat16_pays, mixed_precision
from reclick.training.fused.inputs import InputPlan
from reclick.training.fused.layers import Layers, mlp_of
from reclick.training.fused.pairs import NO_PAIRS, pairs_of
from reclick.training.schedules.passes import Pass
from reclick.training.step import has_hooks

_LEAST_PRODUCTS_A_SHARE = 300_000
"""Multiplications in a forward pass. With fewer, threads would mostly wait for each other."""


class FusedStepper:
    def __init__(self, state: TrainingState, plan: Pass, network: DNN | DeepFM, rows: int) -> None:
        """A batch has about so many `rows`."""
        self._bank = state.bank(plan.bank)
        self._inputs = InputPlan.of(network, self._bank.settings.muted)
        weights = sum(each.numel() for each in network.parameters())
        wanted = min(-(-rows // LANES), rows * weights // _LEAST_PRODUCTS_A_SHARE)
        self._shares = max(min(wanted, torch.get_num_threads()), 1)
        moments = state.moments[state.pairs[0][0]]
        self._layers = Layers(network, moments, self._inputs, self._shares)
        self._room = aligned_zeros(self._shares, 0)
        heads, self._epoch = state.heads, plan.epoch
        loss = heads.losses[0]
        is_ranking = isinstance(loss, RankingLoss) and not loss.is_warming_up(plan.epoch)
        self._ranking = cast(RankingLoss[Any], loss) if is_ranking else None
        parents = [-1 if parent is None else parent for parent in heads.parents]
        self._heads = np.array(
            [(at, parents[at], heads.weights[at]) for at in heads.parents_first], np.float64
        )

    @classmethod
    def of(
        cls, state: TrainingState, plan: Pass, network: Network[Any], rows: int
    ) -> "FusedStepper | None":
        if not cls.fits(state, plan, network, rows):
            return None
        return cls(state, plan, cast(DNN | DeepFM, network), rows)

    @staticmethod
    def fits(state: TrainingState, plan: Pass, network: Network[Any], rows: int) -> bool:
        """Whether it takes the very steps that autograd would."""
        bank, losses = state.bank(plan.bank), [type(loss) for loss in state.heads.losses]
        if not (
            HAS_AVX2
            and type(network) in (DNN, DeepFM)
            and (set(losses) == {BCE} or losses in ([SmoothAUC], [BPR]))
            and (type(network) is DNN or len(state.heads) == 1)
            and type(bank) is NumbaBank
            and plan.frozen is None
            and not state.ranks.is_job
            and not any(map(has_hooks, network.modules()))
        ):
            return False
        assert isinstance(network, DNN | DeepFM)
        parameters, sigmoid = plain_layers(list(mlp_of(network)))
        with mixed_precision(state.settings.precision, state.device):
            is_plain = parameters and can_fuse(*parameters) and not bfloat16_pays(rows, parameters)
        # In `dnn` the penalty also counts a second read of the candidate, which is spared here.
        is_penalised = bank.settings.batch_l2 or (bank.settings.l2 and isinstance(network, DNN))
        if not is_plain or sigmoid or is_penalised:
            return False
        inputs = InputPlan.of(network, bank.settings.muted)
        return bool(inputs.places if type(network) is DNN else inputs.sources)

    def take(
        self, batch: Batch, bounds: NDArray[np.int64], rates: Sequence[float]
    ) -> NDArray[np.float64]:
        """A step for the rows between each two `bounds`, at the given rate. Gives the losses."""
        bank, sizes = self._bank, np.diff(bounds)
        net = self._layers.net(int(sizes.max()))
        found, alive = self._inputs.reads(bank, batch, bounds)
        corrections = np.zeros(batch.size) if batch.corrections is None else batch.corrections
        pairs, mix = NO_PAIRS, 1.0
        if ranking := self._ranking:
            pairs, mix = pairs_of(batch, ranking, self._epoch), ranking.settings.bce_mix
        given = batch.dense, batch.labels, mix * batch.weights, corrections
        dense, labels, weights, corrections = (np.require(e, np.float32, ["C", "W"]) for e in given)
        answers, writes = self._placed(found, net)
        steps = Steps(
            bounds, answers, writes, dense, labels, self._heads, weights, corrections, pairs,
            self._rates(np.array(rates)), bank.clocks(bounds), np.zeros(batch.size),
        )  # fmt: skip
        tables, shares = self._tables(found), min(self._shares, free_threads())
        run = partial(take_steps, net, tables, steps, new_board(shares))
        run_all([partial(run, share) for share in range(shares)], shares)
        del alive
        self._layers.write_back(len(sizes))
        bank.steps, bank.rows_trained = bank.steps + len(sizes), bank.rows_trained + batch.size
        return np.asarray(np.add.reduceat(steps.losses, bounds[:-1]) / sizes)

    def _placed(self, found: NDArray[np.int64], net: Net) -> Iterator[NDArray[np.int64]]:
        """The reads, with the places of their answers, and then with those of their gradients."""
        sources, stride = self._inputs.sources, net.layers[0, columns.STRIDE]
        is_linear = np.array([each.is_linear for each in sources])
        offsets = FLOAT * np.array([each.column for each in sources])
        for main, linear in (
            (net.layers[0, columns.VALUES], columns.LINEAR_VALUES),
            (net.passed, columns.LINEAR_SLOPES),
        ):
            placed = found.copy()
            placed[..., reads.ANSWER] = np.where(is_linear, net.linear[linear], main) + offsets
            placed[..., reads.STRIDE] = np.where(is_linear, FLOAT * self._inputs.linear, stride)
            yield placed

    def _rates(self, rates: NDArray[np.float64]) -> NDArray[np.float64]:
        bank, ahead = self._bank, np.arange(1, len(rates) + 1)
        taken = (float(self._layers.counters[0]) + ahead).tolist()
        first, second = np.array([[1 - beta**each for each in taken] for beta in BETAS])
        of_tables = [bank.rate_at(bank.steps + each) for each in ahead.tolist()]
        return np.column_stack([rates / first, np.sqrt(second), of_tables])

    def _tables(self, found: NDArray[np.int64]) -> Tables:
        bank, facts, decays, most = self._bank, [], [], 0
        for name, own in groupby(enumerate(self._inputs.sources), lambda each: each[1].table):
            table, places = bank.tables[name], [at for at, _ in own]
            (size, width), (first, end) = table.weights.shape, (places[0], places[-1] + 1)
            decays.append(bank.decays_of(table))
            touched = 0 if table.touched is None else table.touched.data_ptr()
            addresses = table.weights.data_ptr(), table.state.data_ptr(), touched
            facts.append((size, width, table.state.shape[1], *addresses, first, end))
            rows, tokens = (
                found[:, first:end, at].sum(axis=1).max() for at in (reads.ROWS, reads.TOKENS)
            )
            most = max(most, (rows + min(tokens, size)) * width)
        if self._room.shape[1] < most:
            self._room = aligned_zeros(self._shares, -(-most // 8) * 16)
        staleness, l2 = np.array(decays, np.float64).reshape(-1, 2).T.copy()
        pull, epsilon = 2.0 * bank.settings.l2, bank.settings.epsilon
        described = np.array(facts, np.int64).reshape(-1, columns.END_READ + 1)
        return Tables(described, staleness, l2, pull, epsilon, self._room)
