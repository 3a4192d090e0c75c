"""FEAM's maps are as large as the picture and have few channels, which torch handles slowly on a CPU."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fslkit.models.speed.blocks import fast_layout, note_statistics


def fast_feam(feam: Any, x: Tensor) -> Tensor:
    """`feam(x)`. Its last four convolutions are linear, so in training their weights are multiplied first."""
    x = fast_layout(x)
    if not feam.training:
        return feam(x)
    branches = [_branch(one, x) for one in (feam.branch1, feam.branch2, feam.branch3)]
    gates = feam.channel_gate(torch.cat([channel_means(branch) for branch in branches], 1)).chunk(3, 1)
    adapt, shortcut, pointwise = (c.weight.flatten(1) for c in (feam.adapt, feam.shortcut, feam.pointwise))
    kernel = (adapt @ pointwise)[:, :, None, None] * feam.depthwise.weight[:, 0]  # [3, 3w, 3, 3]
    enhanced = F.conv2d(x, (adapt @ shortcut)[:, :, None, None])
    for branch, gate, part in zip(branches, gates, kernel.chunk(3, 1)):
        enhanced = enhanced + F.conv2d(scale_channels(branch, gate), part, padding=1)
    return enhanced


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


def _branch(branch: Any, x: Tensor) -> Tensor:
    """`branch(x)`. With a few channels, torch's own BatchNorm trains on a CPU one number at a time."""
    if not x.is_cpu:
        return branch(x)
    for conv, norm, _ in branch:
        x = conv(x)
        rows = _rows(x).flatten(0, 1)
        mean, variance = _statistics(rows.detach(), norm.num_features)
        note_statistics(norm, mean, variance, x[:, 0].numel())
        x = _maps(_NormAndReLU.apply(rows, norm.weight, norm.bias, mean, variance, norm.eps), x.shape)
    return x


def _statistics(rows: Tensor, channels: int) -> tuple[Tensor, Tensor]:
    """Each channel's mean and variance, from those of the columns."""
    running = torch.zeros(2, rows.shape[1], dtype=torch.promote_types(rows.dtype, torch.float32))
    means, variances = (
        s.view(-1, channels) for s in torch.batch_norm_update_stats(rows, running[0], running[1], 0)
    )
    return means.mean(0), variances.mean(0) + means.var(0, correction=0)


class _NormAndReLU(torch.autograd.Function):
    """BatchNorm and ReLU of rows [R, W*C], given their mean and variance [C], which the gradient follows."""

    @staticmethod
    def forward(
        ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor, mean: Tensor, var: Tensor, eps: float
    ) -> Tensor:
        ctx.width, ctx.eps = rows.shape[1] // len(weight), eps
        weight, bias, mean, var = (value.repeat(ctx.width) for value in (weight, bias, mean, var))
        output = F.batch_norm(rows, mean, var, weight, bias, eps=eps).relu_()
        ctx.save_for_backward(rows, weight, mean, var, output)
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight, mean, var, output = ctx.saved_tensors
        grad = torch.ops.aten.threshold_backward(grad, output, 0)
        direct, *sums = torch.ops.aten.native_batch_norm_backward(
            grad.contiguous(), rows, weight, mean, var, None, None, False, ctx.eps, [True, True, True]
        )
        d_weight, d_bias = (total.view(ctx.width, -1).sum(0) for total in sums)
        share = -weight * (var + ctx.eps).rsqrt() / (len(rows) * ctx.width)
        slope, offset = share * d_weight.repeat(ctx.width), share * d_bias.repeat(ctx.width)
        through_statistics = F.batch_norm(rows, mean, var, slope, offset, eps=ctx.eps)
        return direct.add_(through_statistics), d_weight, d_bias, None, None, None
