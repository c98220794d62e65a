"""Choosing where tensors live."""

import re

import torch

from reclick.errors import InputError
from reclick.ranks import current


def resolve_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:\d{1,2})?", name):
        raise InputError(f"There is no device {name!r}. Use cpu, cuda, cuda:N or auto.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"PyTorch sees {torch.cuda.device_count()} CUDA devices, so {name} is not available. "
            "Use --device cpu, or install a CUDA build of PyTorch."
        )
    if name == "cuda":
        # Before any tensor is placed, or every rank would leave its memory on GPU 0.
        current().each(current().take_gpu)
    return device
