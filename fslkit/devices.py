"""The one device that trains and infers."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from fslkit.errors import FslkitError, check_name


def chosen_device() -> torch.device:
    """What FSLKIT_DEVICE says. By default CUDA if it is present, and else the CPU. MPS is by choice only."""
    present = {"cpu": True, "cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    name = os.environ.get("FSLKIT_DEVICE", "").strip().lower() or ("cuda" if present["cuda"] else "cpu")
    check_name("FSLKIT_DEVICE", name, present)
    if not present[name]:
        raise FslkitError(f"FSLKIT_DEVICE is {name}, but torch finds no such device here. Set it to cpu.")
    return torch.device(name)


@contextmanager
def inference(module: nn.Module) -> Iterator[torch.device]:
    """Eval mode on the chosen device, without gradients. Afterwards the module is as it was."""
    device, was_training = chosen_device(), module.training
    home = next(module.buffers(), torch.empty(0)).device  # every backbone has buffers, but not parameters
    try:
        with torch.no_grad():
            module.to(device).eval()
            yield device
    finally:
        module.to(home).train(was_training)
