"""Faster ways to compute the same values. Nothing here is part of a method, so a reader can pass over it."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

CPU_CACHE = 200_000  # about this many values stay in a core's cache


def cache_sized(tokens: Tensor, groups: int) -> list[slice]:
    """Slices of `groups`, where each group makes a copy of `tokens`. A CPU is fastest on a few at a time."""
    step = max(1, CPU_CACHE // tokens.numel()) if tokens.is_cpu else groups
    return [slice(start, start + step) for start in range(0, groups, step)]


def fast_layout(maps: Tensor) -> Tensor:
    """Channels last, in which convolutions are faster. On MPS, BatchNorm's gradient is wrong in it."""
    return maps.contiguous(memory_format=torch.contiguous_format if maps.is_mps else torch.channels_last)


def _rows(maps: Tensor) -> Tensor:
    """[B, C, H, W] -> [B, H, W*C]. With few channels, only such long rows fill a CPU's vector registers."""
    return maps.permute(0, 2, 3, 1).flatten(2)


def _maps(rows: Tensor, shape: torch.Size) -> Tensor:
    batch, channels, height, width = shape
    return fast_layout(rows.view(batch, height, width, channels).permute(0, 3, 1, 2))


def channel_means(maps: Tensor) -> Tensor:
    """`maps.mean((2, 3), keepdim=True)`."""
    return (_rows(maps).sum(1) / maps.shape[2]).unflatten(1, (-1, maps.shape[1])).mean(1)[:, :, None, None]


def scale_channels(maps: Tensor, scales: Tensor) -> Tensor:
    """`maps * scales`, for scales [B, C, 1, 1]."""
    return _maps(_rows(maps) * scales.flatten(1).repeat(1, maps.shape[3])[:, None], maps.shape)


class NarrowBatchNorm(nn.BatchNorm2d):
    """BatchNorm2d for a few channels, where torch's own would train on a CPU one number at a time."""

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and x.is_cpu):
            return super().forward(x)
        batch, channels, height, width = x.shape
        rows = _rows(x).flatten(0, 1)
        with torch.no_grad():
            mean, variance = _statistics(rows, channels)
            count, own = batch * height * width, dict(self.named_buffers())
            own["running_mean"].lerp_(mean, self.momentum or 0)
            own["running_var"].lerp_(variance * count / (count - 1), self.momentum or 0)
            own["num_batches_tracked"] += 1
        rows = _Normalise.apply(rows, self.weight, self.bias, mean, variance, self.eps)
        return _maps(rows, x.shape)


def _statistics(rows: Tensor, channels: int) -> tuple[Tensor, Tensor]:
    """Each channel's mean and variance, from those of the columns."""
    running = torch.zeros(2, rows.shape[1], dtype=torch.promote_types(rows.dtype, torch.float32))
    means, variances = (
        s.view(-1, channels) for s in torch.batch_norm_update_stats(rows, running[0], running[1], 0)
    )
    return means.mean(0), variances.mean(0) + means.var(0, correction=0)


class _Normalise(torch.autograd.Function):
    """BatchNorm of rows [R, W*C], given their mean and variance [C]. The gradient allows for both."""

    @staticmethod
    def forward(
        ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor, mean: Tensor, var: Tensor, eps: float
    ) -> Tensor:
        ctx.width, ctx.eps = rows.shape[1] // len(weight), eps
        weight, bias, mean, var = (value.repeat(ctx.width) for value in (weight, bias, mean, var))
        ctx.save_for_backward(rows, weight, mean, var)
        return F.batch_norm(rows, mean, var, weight, bias, eps=eps)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight, mean, var = ctx.saved_tensors
        direct, *sums = torch.ops.aten.native_batch_norm_backward(
            grad.contiguous(), rows, weight, mean, var, None, None, False, ctx.eps, [True, True, True]
        )
        d_weight, d_bias = (total.view(ctx.width, -1).sum(0) for total in sums)
        share = -weight * (var + ctx.eps).rsqrt() / (len(rows) * ctx.width)
        slope, offset = share * d_weight.repeat(ctx.width), share * d_bias.repeat(ctx.width)
        through_statistics = F.batch_norm(rows, mean, var, slope, offset, eps=ctx.eps)
        return direct.add_(through_statistics), d_weight, d_bias, None, None, None
