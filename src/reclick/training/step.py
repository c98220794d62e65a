"""One step of training."""

from typing import Any

import torch

from reclick.data import Batch
from reclick.embeddings.transfer import to_device
from reclick.losses import Targets
from reclick.model.state import TrainingState
from reclick.networks import Inputs, Network
from reclick.networks.precision import mixed_precision
from reclick.training.optimizer import Adam
from reclick.training.schedules.passes import Pass


def seed_pytorch(seed: int, device: torch.device) -> None:
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)


def take_step(
    state: TrainingState, plan: Pass, batch: Batch, network: Network[Any], optimizer: Adam
) -> torch.Tensor:
    """Gives the loss. With the batch already on the device, nothing in a step waits for it."""
    lookups, device = network.lookups, state.device
    bank, trains_bank = state.bank(plan.bank, to_change=True), plan.frozen != "bank"
    if network.training != (trains_network := plan.frozen != "network"):
        network.train(trains_network)
    if trains_bank:
        bank.catch_up(lookups, batch)
    embeddings = {name: e.requires_grad_() for name, e in bank.lookup(lookups, batch).items()}
    with mixed_precision(state.settings.precision, device):
        output = network(Inputs(embeddings, batch, device))
    values = output.values.float()
    if batch.corrections is not None:
        values = values - to_device(batch.corrections, device)[:, None]
    loss = state.heads(values, Targets.of(batch, plan.epoch, device))
    optimizer.zero_grad()
    sum(output.auxiliary_losses.values(), loss).backward()
    if trains_network:
        optimizer.step()
    if l2 := bank.settings.l2:
        for each in embeddings.values():
            if each.grad is not None:
                each.grad = each.grad.add(each.detach(), alpha=2 * l2 / batch.size)
    if trains_bank:
        bank.step(lookups, batch, {name: e.grad for name, e in embeddings.items()})
    return loss.detach()
