"""Conv-4's first block, a few pictures at a time.

Its full-size maps of 600 pictures fill a gigabyte, and a CPU spends longer fetching them than computing.
BatchNorm seems to need them all at once. But a convolution is linear, so the mean and variance of its
output follow from those of the picture's 3 x 3 patches, and the norm can be folded into its weights.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

FEW = 4  # pictures, whose maps stay in a core's cache
MANY_PIXELS = 100 * 84 * 84  # with fewer, the plain block is as quick


def fast_layout(maps: Tensor) -> Tensor:
    """Channels last, in which convolutions are faster. On MPS, BatchNorm's gradient is wrong in it."""
    return maps.contiguous(memory_format=torch.contiguous_format if maps.is_mps else torch.channels_last)


def first_block(block: Any, x: Tensor) -> Tensor:
    """`block(x)`, folded if that is quicker."""
    is_conv4 = isinstance(block, nn.Sequential) and type(block[1]) is nn.BatchNorm2d  # MAML has its own norm
    if is_conv4 and block.training and x.is_cpu and x[:, 0].numel() >= MANY_PIXELS:
        return folded_block(block, x)
    return block(x)


def folded_block(block: Any, x: Tensor) -> Tensor:
    """`block(x)` in training, for a block of a 3 x 3 convolution, BatchNorm, pooling and ReLU."""
    conv, norm = block[0], block[1]
    pieces = x.split(FEW)
    with torch.autocast("cpu", enabled=False):
        patch_mean, covariance = _patch_statistics([piece.to(conv.weight.dtype) for piece in pieces])
        kernels = conv.weight.permute(0, 2, 3, 1).flatten(1).double()  # [C, 27]
        mean = (kernels @ patch_mean).to(conv.weight.dtype) + conv.bias
        variance = ((kernels @ covariance) * kernels).sum(1).to(conv.weight.dtype)
    note_statistics(norm, mean, variance, x[:, 0].numel())
    scale = norm.weight * (variance + norm.eps).rsqrt()
    weight, bias = conv.weight * scale[:, None, None, None], norm.bias + scale * (conv.bias - mean)
    pooled = [_Pool.apply(F.conv2d(piece, weight, bias, padding=1))[0] for piece in pieces]
    return torch.cat(pooled).relu_()


class _Pool(torch.autograd.Function):
    """2 x 2 max pooling. For the backward pass it keeps only who won, where torch's keeps its input."""

    @staticmethod
    def forward(x: Tensor) -> tuple[Tensor, Tensor]:
        pooled, winners = F.max_pool2d(x, 2, return_indices=True)
        return pooled, winners.to(torch.int16 if x[0, 0].numel() < 2**15 else torch.int32)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor], output: tuple[Tensor, Tensor]) -> None:
        ctx.size = inputs[0].shape[2:]
        ctx.save_for_backward(output[1])
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, grad: Tensor, _: None) -> Tensor:
        return F.max_unpool2d(grad, ctx.saved_tensors[0].long(), (2, 2), output_size=ctx.size)


def _patch_statistics(pieces: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The mean [27] and the covariance [27, 27] of all the 3 x 3 patches, in double precision."""
    channels = pieces[0].shape[1]
    pick = torch.eye(9 * channels, dtype=pieces[0].dtype).view(-1, 3, 3, channels).permute(0, 3, 1, 2)
    sums, products, count = [], [], 0
    for piece in pieces:
        patches = F.conv2d(piece, pick, padding=1).permute(0, 2, 3, 1).flatten(0, 2)  # [pixels, 27]
        sums.append(patches.sum(0).double())
        products.append((patches.T @ patches).double())
        count += len(patches)
    mean = torch.stack(sums).sum(0) / count
    return mean, torch.stack(products).sum(0) / count - mean.outer(mean)


@torch.no_grad()
def note_statistics(norm: Any, mean: Tensor, variance: Tensor, count: int) -> None:
    """Move a BatchNorm's running statistics, as its own forward pass over `count` positions would."""
    norm.running_mean.lerp_(mean, norm.momentum)
    norm.running_var.lerp_(variance * count / (count - 1), norm.momentum)
    norm.num_batches_tracked += 1
