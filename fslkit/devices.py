"""The one device that trains and infers."""

import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

import torch
from torch import nn

from fslkit import __version__
from fslkit.errors import FslkitError, check_name
from fslkit.records import Environment


def chosen_device() -> torch.device:
    """What FSLKIT_DEVICE says. By default CUDA if it is present, and else the CPU. MPS is by choice only."""
    present = {"cpu": True, "cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    name = os.environ.get("FSLKIT_DEVICE", "").strip().lower() or ("cuda" if present["cuda"] else "cpu")
    check_name("FSLKIT_DEVICE", name, present)
    if not present[name]:
        raise FslkitError(f"FSLKIT_DEVICE is {name}, but torch finds no such device here. Set it to cpu.")
    return torch.device(name)


@contextmanager
def resident(module: nn.Module) -> Iterator[torch.device]:
    """Eval mode on the chosen device. Afterwards the module is as it was.

    It leaves gradients alone, for a job between whose rows the caller's own code runs.
    """
    device, was_training = chosen_device(), module.training
    home = next(module.buffers(), torch.empty(0)).device  # every backbone has buffers, but not parameters
    try:
        module.to(device).eval()
        yield device
    finally:
        module.to(home).train(was_training)


@contextmanager
def inference(module: nn.Module) -> Iterator[torch.device]:
    """`resident`, without gradients."""
    with resident(module) as device, torch.no_grad():
        yield device


def environment() -> Environment:
    """The libraries and the device in use, for a record."""
    device = chosen_device()
    hardware = f"{platform.machine()} CPU, {torch.get_num_threads()} of {os.cpu_count()} cores"
    if device.type != "cpu":
        hardware = torch.cuda.get_device_name() if device.type == "cuda" else "Apple GPU (MPS)"
    return Environment(
        fslkit=__version__,
        python=platform.python_version(),
        torch=version("torch"),
        torchvision=version("torchvision"),
        timm=version("timm"),
        accelerate=version("accelerate"),
        numpy=version("numpy"),
        pillow=version("pillow"),
        hardware=hardware,
        device=device.type,
    )
