"""One step of training."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from reclick.data import Batch
from reclick.embeddings.transfer import to_device
from reclick.losses import Targets
from reclick.model.state import TrainingState
from reclick.networks import Inputs, Network
from reclick.networks.precision import mixed_precision
from reclick.training.optimizer import Adam
from reclick.training.schedules.passes import Pass


def seed_pytorch(seed: int, device: torch.device) -> None:
    """`seed` may have all 64 bits."""
    seed >>= 2
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        index = torch.cuda.current_device() if device.index is None else device.index
        torch.cuda.default_generators[index].manual_seed(seed)


def take_step(
    state: TrainingState, plan: Pass, batch: Batch, network: Network[Any], optimizer: Adam
) -> Tensor:
    """Gives the loss. With the batch already on the device, nothing in a step waits for it."""
    lookups, bank = network.lookups, state.bank(plan.bank)
    if trains_bank := plan.frozen != "bank":
        bank.catch_up(lookups, batch)
    embeddings = bank.lookup(lookups, batch)
    loss, gradients = through_network(state, plan, batch, network, optimizer, embeddings)
    if trains_bank:
        bank.step(lookups, batch, gradients)
    return loss


def through_network(
    state: TrainingState,
    plan: Pass,
    batch: Batch,
    network: Network[Any],
    optimizer: Adam,
    embeddings: Mapping[str, Tensor],
) -> tuple[Tensor, dict[str, Tensor | None]]:
    """The network's part of a step. Gives the loss, and the gradients of the embeddings."""
    device = state.device
    if network.training != (trains_network := plan.frozen != "network"):
        network.train(trains_network)
    for each in embeddings.values():
        each.requires_grad_()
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
    if l2 := state.bank(plan.bank).settings.l2:
        for each in embeddings.values():
            if each.grad is not None:
                each.grad = each.grad.add(each.detach(), alpha=2 * l2 / batch.size)
    return loss.detach(), {name: each.grad for name, each in embeddings.items()}


def has_hooks(module: torch.nn.Module) -> bool:
    """Then, or with frozen weights, its steps must really be taken by autograd."""
    hooks = module._forward_hooks, module._forward_pre_hooks, module._backward_hooks
    return any(hooks) or any(not each.requires_grad for each in module.parameters(False))
