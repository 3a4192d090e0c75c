"""What Algorithm 3 need not know: the device, the precision and the processes. Accelerate does the work."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor, nn

from fslkit.data.feed import Episode
from fslkit.devices import chosen_device
from fslkit.errors import FslkitError, check_name
from fslkit.models.base import FewShotModel

MOST_WORKERS = 8


class _Loss(nn.Module):
    """Mixed precision, and the averaging of gradients over processes, apply only inside a `forward`."""

    def __init__(self, model: FewShotModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, episode: Episode) -> tuple[Tensor, Tensor]:
        return self.model.loss(*episode)


def chosen_precision() -> str:
    default = "fp16" if chosen_device().type == "cuda" else "no"
    precision = os.environ.get("ACCELERATE_MIXED_PRECISION", "").lower() or default
    check_name("ACCELERATE_MIXED_PRECISION", precision, ["no", "fp16", "bf16"])
    if precision == "fp16" and chosen_device().type == "cpu":
        raise FslkitError("A CPU does not train in fp16. Set ACCELERATE_MIXED_PRECISION to bf16 or no.")
    return precision


class Engine:
    def __init__(self) -> None:
        device, self.precision = chosen_device(), chosen_precision()
        try:
            self.accelerator = Accelerator(cpu=device.type == "cpu", mixed_precision=self.precision)
            if self.accelerator.device.type != device.type:
                raise ValueError(f"it is on {self.accelerator.device.type}")
        except ValueError as error:
            raise FslkitError(
                f"Cannot train on {device.type} with the precision {self.precision!r}. A process keeps the "
                "device and the precision that it first trained with: restart the kernel to change them."
            ) from error
        self.is_main = self.accelerator.is_main_process
        self.parts: dict[str, Any] = {}  # the optimiser and the loss scaler, whose states a checkpoint keeps
        self.resumed: dict[str, Any] = {}  # such states, for the next `prepare`

    def prepare(self, model: FewShotModel, optimizer: torch.optim.Optimizer) -> tuple[nn.Module, Any]:
        """A function from an episode to its loss and logits, and the optimiser, for one stage."""
        if self.parts:  # let go of the last stage, which kept other parameters in step
            self.accelerator.free_memory()
        self.loss_of, optimizer = self.accelerator.prepare(_Loss(model), optimizer)
        self.parts = {"optimizer": optimizer}
        if self.accelerator.scaler:
            self.parts["scaler"] = self.accelerator.scaler
        for name in self.parts.keys() & self.resumed.keys():
            self.parts[name].load_state_dict(self.resumed.pop(name))
        return self.loss_of, optimizer

    def backward(self, loss: Tensor, clip: float) -> None:
        """The gradients of the loss, cut to the norm `clip` unless that is 0."""
        self.accelerator.backward(loss)
        if clip:
            self.accelerator.clip_grad_norm_(self.loss_of.parameters(), clip)

    def mean(self, value: Tensor) -> float:
        """Over the processes."""
        return self.accelerator.reduce(value.detach(), "mean").item()

    def spare_cores(self) -> int:
        """The cores that this process's training leaves idle."""
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        busy = torch.get_num_threads() if self.accelerator.device.type == "cpu" else 1
        if self.accelerator.device.type == "cpu" and "OMP_NUM_THREADS" in os.environ:
            return 0  # the user is keeping the other cores for something else
        return max(0, min(MOST_WORKERS, cores // self.accelerator.num_processes - busy))

    @contextmanager
    def reusing_memory(self, is_light: bool) -> Iterator[None]:
        """glibc hands each large tensor's memory back to Linux, and pays to get it again. This keeps it.

        That raises the peak by half, so it is only for steps that need little.
        """
        if not is_light or self.accelerator.device.type != "cpu" or platform.libc_ver()[0] != "glibc":
            yield
            return
        libc, trim_threshold, mmap_max = ctypes.CDLL(None), -1, -4  # as numbered in malloc.h
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, -1)
        try:
            yield
        finally:
            libc.mallopt(mmap_max, 65536)
            libc.mallopt(trim_threshold, 2**28)
            libc.mallopt(-3, 2**25)  # mallopt ends the threshold's own growth, so set it to where that ends
            libc.malloc_trim(0)
