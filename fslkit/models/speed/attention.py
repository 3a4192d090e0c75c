"""BiFRN's reconstructions, which on the published episode have 84 million attention weights."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

CPU_CACHE = 200_000  # about this many values stay in a core's cache
Errors = Callable[[Tensor, Tensor, Tensor | None], Tensor]


def by_few_groups(errors: Errors, k: Tensor, v: Tensor, real: Tensor | None, size: int) -> Tensor:
    """`errors(k, v, real)`, where each of the groups in k [..., G, R, C] makes `size` values.

    A CPU is fastest on a few groups at a time.
    """
    real = None if real is None or real.all() else real
    step = max(1, CPU_CACHE // size) if k.is_cpu else k.shape[-3]
    keys, values = k.split(step, -3), v.split(step, -3)
    masks = [None] * len(keys) if real is None else real.split(step, -2)
    return torch.cat([errors(*few) for few in zip(keys, values, masks)], -2)


def dropout(x: Tensor, p: float, training: bool) -> Tensor:
    """`F.dropout`. A CPU draws its random numbers one by one, so here each draw serves four values."""
    if not (training and p and x.is_cpu):
        return F.dropout(x, p, training)
    draws = torch.empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    kept = draws.view(torch.int16)[: x.numel()].view(x.shape) >= int(p * 2**16) - 2**15
    return x * kept.view(torch.uint8).to(x.dtype).div_(1 - p)
