"""Look inside a model: what its modules take and give, and what it costs."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode


@dataclass
class Seen:
    """A module's last call."""

    inputs: tuple[Any, ...] = ()
    output: Any = None


@contextmanager
def watch(*modules: nn.Module) -> Iterator[list[Seen]]:
    """`with watch(a, b) as (seen_a, seen_b):` notes the inputs and output of each module that runs inside."""

    def note(seen: Seen, module: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        seen.inputs, seen.output = inputs, output

    notes = [Seen() for _ in modules]
    with ExitStack() as hooks:
        for module, seen in zip(modules, notes):
            hooks.enter_context(module.register_forward_hook(partial(note, seen)))
        yield notes


def count_parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def count_multiply_adds(work: Callable[[], object]) -> int:
    """Those of the matrix products and convolutions in `work()`. Papers often call this number FLOPs."""
    fused = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)  # fused kernels would go uncounted
    try:
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            work()
    finally:
        torch.backends.mha.set_fastpath_enabled(fused)
    return counter.get_total_flops() // 2
