"""The one device that trains and infers, its random numbers, and its memory."""

import ctypes
import os
import platform
import random
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from typing import NotRequired

import numpy as np
import torch
from torch import nn
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from fslkit import __version__
from fslkit.errors import FslkitError, check_name

version = cache(metadata.version)
_keepers: list[object] = []  # one for each `keeping_freed_memory` that is under way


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
        (module if home == device else module.to(device)).eval()
        yield device
    finally:
        (module if home == device else module.to(home)).train(was_training)


@contextmanager
def inference(module: nn.Module) -> Iterator[torch.device]:
    """`resident`, without gradients."""
    with resident(module) as device, torch.no_grad():
        yield device


def seed_globals(seed: int) -> None:
    """Seed NumPy's and Python's own generators, which a user's method or dataset may draw from."""
    np.random.seed(seed)  # noqa: NPY002
    random.seed(seed)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Within this, the CPU's random numbers follow from `seed`. Afterwards they go on as before."""
    states = np.random.get_state(), random.getstate()  # noqa: NPY002
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        seed_globals(int(seed))
        try:
            yield
        finally:
            np.random.set_state(states[0])  # noqa: NPY002
            random.setstate(states[1])


def derived_seed(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """glibc hands each large tensor's memory back to Linux, and pays to get it again. This keeps it.

    That raises the peak by half, so it is only for work that needs little.
    """
    if _keepers or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc, trim_threshold, mmap_threshold, mmap_max = ctypes.CDLL(None), -1, -3, -4  # as in malloc.h
    libc.mallopt(mmap_max, 0)
    libc.mallopt(trim_threshold, -1)
    _keepers.append(libc)
    try:
        yield
    finally:
        _keepers.pop()
        libc.mallopt(mmap_max, 65536)
        libc.mallopt(trim_threshold, 2**28)
        libc.mallopt(mmap_threshold, 2**25)  # mallopt ends its own growth, so set it to where that ends
        libc.malloc_trim(0)


class Environment(TypedDict):
    fslkit: str
    python: str
    torch: str
    torchvision: str
    timm: str
    accelerate: str
    numpy: str
    pillow: str
    hardware: str
    device: NotRequired[str]  # cpu, cuda or mps. Format 1 does not say.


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
