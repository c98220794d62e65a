"""A model with all that training it further needs."""

import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor

from reclick.config import Config
from reclick.data import Cursor, Pipeline, Profile, Rows
from reclick.embeddings import Bank, create_bank
from reclick.evaluation.periods import PeriodResult
from reclick.losses import LOSSES, Heads, Loss
from reclick.model.banks import BankStore
from reclick.model.calibration import Calibration
from reclick.model.predictor import Predictor
from reclick.model.settings import ModelSettings
from reclick.model.starts import starts_of
from reclick.model.storage import Scratch, StoredFile
from reclick.networks import NETWORKS, Layout, Network
from reclick.ranks import Ranks


class StoredTrial(Config):
    """A trial of `auto`, as updates need it."""

    name: str
    remedies: dict[str, Any] = {}  # noqa: RUF012
    """The settings of the embeddings that it overrides."""
    loss: dict[str, float] = {}  # noqa: RUF012
    """Those of the loss."""


class Lineage(Config):
    """What a model has been trained on so far."""

    ledger: dict[str, str] = {}  # noqa: RUF012
    """The name of each period and file, by the fingerprint of its content."""
    periods: tuple[PeriodResult, ...] = ()
    epochs: int = 0
    trials: tuple[StoredTrial, ...] = ()
    """For each bank, the trial that `auto` chose. Updates go on with it."""
    latest: int | None = None
    """The newest time in that data, in microseconds."""
    profile: Profile = Profile()
    cursor: Cursor = Cursor()

    def with_data(self, ledger: dict[str, str], rows: Rows) -> Self:
        times = [self.latest, rows.latest if rows.schema.name_of("time") else None]
        latest = max((time for time in times if time is not None), default=None)
        return self.model_copy(update={"ledger": self.ledger | ledger, "latest": latest})

    def after_run(
        self, periods: list[PeriodResult], trials: list[StoredTrial], epochs: int, profile: Profile
    ) -> Self:
        added = {"periods": (*self.periods, *periods), "trials": self.trials or tuple(trials)}
        return self.model_copy(update=added | {"epochs": epochs, "profile": profile})


@dataclass(frozen=True)
class Snapshot:
    """All that a pass changes."""

    tensors: dict[str, Tensor]
    """The networks' weights and their optimisers' state."""
    banks: list[StoredFile | None]
    pairs: list[tuple[int, int]]
    calibration: Calibration


@dataclass
class TrainingState:
    """Training changes it in place. Rows are scored by its `predictor`."""

    pipeline: Pipeline
    settings: ModelSettings
    device: torch.device
    loss: Loss[Any]
    banks: BankStore
    other_losses: tuple[Loss[Any], ...] = ()
    """Those of the outcomes after the first."""
    networks: list[Network[Any]] = field(default_factory=list)
    moments: list[dict[str, Tensor]] = field(default_factory=list)
    """For each network, Adam's state by `parameter/key`."""
    pairs: list[tuple[int, int]] = field(default_factory=lambda: [(0, 0)])
    """The (network, bank) pairs that score. Their raw scores are averaged."""
    calibration: Calibration = field(default_factory=Calibration)
    lineage: Lineage = field(default_factory=Lineage)
    held_out: Rows | None = None
    """Rows that were split off the training data, for the next update to train on."""

    @classmethod
    def blank(
        cls, pipeline: Pipeline, settings: ModelSettings, device: torch.device, banks: int = 1
    ) -> "TrainingState":
        loss = LOSSES.named(settings.loss.name)(settings.loss)
        kinds = [(LOSSES.named(each.loss), each.loss) for each in pipeline.schema.outcomes[1:]]
        others = tuple(kind(kind.Settings(name=name)) for kind, name in kinds)
        return cls(pipeline, settings, device, loss, BankStore([None] * banks, Scratch()), others)

    @property
    def heads(self) -> Heads:
        if not (outcomes := self.pipeline.schema.outcomes):
            return Heads([self.loss])
        names = self.pipeline.schema.outcome_names
        parents = [None if each.after is None else names.index(each.after) for each in outcomes]
        return Heads([self.loss, *self.other_losses], self.pipeline.outcome_weights, parents)

    @property
    def ranks(self) -> Ranks:
        return self.banks.ranks

    @property
    def is_trained(self) -> bool:
        """Whether a run has ended, which makes the next run an update."""
        return self.lineage.epochs > 0

    def _new_network(self, seed: int) -> Network[Any]:
        pipeline, settings = self.pipeline, self.settings
        widths, numbers = self.heads.widths, sum(pipeline.own_widths.values())
        layout = Layout.of(
            pipeline.schema, pipeline.encoder, settings.embeddings.dim, sum(widths), numbers
        )
        layout = replace(layout, heads=widths)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return NETWORKS.named(settings.network.name)(layout, settings.network).to(self.device)

    def add_network(self, seed: int = 0) -> None:
        network = self._new_network(seed)
        self.networks.append(network)
        self.moments.append(
            {
                f"{name}/{key}": weights.new_zeros(() if key == "step" else weights.shape)
                for name, weights in network.named_parameters()
                for key in ("step", "exp_avg", "exp_avg_sq")
            }
        )

    def redraw_network(self, seed: int) -> None:
        self.networks[0].load_state_dict(self._new_network(seed).state_dict())
        for moment in self.moments[0].values():
            moment.zero_()

    def pair_of(self, bank: int) -> tuple[int, int]:
        """Banks share the one network, or each has its own."""
        return bank if len(self.networks) > 1 else 0, bank

    def bank(self, at: int, to_change: bool = False) -> Bank:
        scoring = [bank for _, bank in self.pairs]
        period, load = self.pipeline.encoder.period, partial(self._load_bank, at)
        return self.banks.get(at, period, load, to_change, beside=scoring)

    def _load_bank(self, at: int, file: StoredFile | None) -> Bank:
        """A bank catches up with the vocabularies here, however many periods it has missed."""
        encoder, lookups = self.pipeline.encoder, self.networks[0].lookups.values()
        bank = create_bank(
            lookups, encoder.sizes, self.settings.embeddings, self.device, self.ranks
        )
        bank.starts = starts_of(self.pipeline, self.settings.embeddings.start)
        if file is not None:
            self.banks.fill(bank, file)
            newer = {
                name: v.rows_newer_than(bank.period) for name, v in encoder.vocabularies.items()
            }
            bank.redraw(newer, [at, encoder.period])
        bank.period = encoder.period
        return bank

    def grow(self, pipeline: Pipeline) -> None:
        """Take a pipeline that has more IDs within the same period, and draw their rows."""
        before, encoder = self.pipeline.encoder.vocabularies, pipeline.encoder
        new = {name: v.rows_new_since(before[name]) for name, v in encoder.vocabularies.items()}
        files, self.pipeline = self.banks.release(), pipeline
        for at in (at for at, file in enumerate(files) if file is not None):
            self.bank(at, to_change=True).redraw(new, [at, encoder.period, 1])

    def load_scoring_banks(self) -> dict[int, Bank]:
        return {at: self.bank(at) for _, at in self.pairs}

    def predictor(self) -> Predictor:
        """It shares the weights, so it is good until the next step of training."""
        return Predictor(
            self.pipeline, self.settings, self.device, self.heads,
            tuple(network.eval() for network in self.networks), self.load_scoring_banks(),
            tuple(self.pairs), self.calibration, self.ranks, self.lineage.profile,
        )  # fmt: skip

    def dense_tensors(self) -> dict[str, Tensor]:
        """The networks' own tensors and their optimisers', not copies."""
        states = {f"network-{at}": n.state_dict() for at, n in enumerate(self.networks)}
        states |= {f"optimizer-{at}": moments for at, moments in enumerate(self.moments)}
        return {
            f"{owner}/{name}": t for owner, state in states.items() for name, t in state.items()
        }

    def load_dense_tensors(self, tensors: dict[str, Tensor]) -> None:
        for name, own in self.dense_tensors().items():
            if tensors[name].shape != own.shape:
                raise ValueError(f"{name} does not fit the network")
            own.copy_(tensors[name])

    def snapshot(self) -> Snapshot:
        tensors = {name: t.to("cpu", copy=True) for name, t in self.dense_tensors().items()}
        return Snapshot(tensors, self.banks.flushed(), list(self.pairs), self.calibration)

    def restore(self, snapshot: Snapshot) -> None:
        self.load_dense_tensors(snapshot.tensors)
        self.restore_banks(snapshot)
        self.pairs, self.calibration = list(snapshot.pairs), snapshot.calibration

    def restore_banks(self, snapshot: Snapshot) -> None:
        self.banks = BankStore(snapshot.banks, self.banks.scratch, self.ranks)

    def assemble(self, members: list[Snapshot]) -> None:
        """Become the ensemble of these snapshots, each of one network and one bank."""
        while len(self.networks) < len(members):
            self.add_network()
        tensors = {
            name.replace("-0/", f"-{at}/", 1): tensor
            for at, member in enumerate(members)
            for name, tensor in member.tensors.items()
        }
        banks, pairs = [m.banks[0] for m in members], [(at, at) for at in range(len(members))]
        self.restore(Snapshot(tensors, banks, pairs, members[0].calibration))

    def branch(self, device: torch.device) -> "TrainingState":
        """A copy to train, which leaves this state as it is whatever happens to it."""
        return self._copy(device, BankStore(self.banks.release(), Scratch()))

    def twin(self) -> "TrainingState":
        """A copy with untrained banks, to `restore` this state's snapshots into."""
        return self._copy(self.device, BankStore([None] * len(self.banks), self.banks.scratch))

    def _copy(self, device: torch.device, banks: BankStore) -> "TrainingState":
        return replace(
            self,
            device=device,
            banks=banks,
            networks=[copy.deepcopy(network).to(device) for network in self.networks],
            moments=[
                {name: t.to(device, copy=True) for name, t in m.items()} for m in self.moments
            ],
        )
