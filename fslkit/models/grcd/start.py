"""How the head's layers start. The paper does not say, and a random head throws away what Swin-T knows."""

from typing import Any

import torch
from torch import nn


@torch.no_grad()
def start_as_the_backbone(net: Any) -> None:
    """Make a GRCDNet pass its tokens through almost unchanged, so that it starts near frozen prototypes."""
    for tokenizer in (net.detail_tokens, net.global_tokens):  # an orthogonal projection keeps the angles
        nn.init.orthogonal_(tokenizer.project.weight)
        tokenizer.project.bias.zero_()
    readers = [block.detail_block.self_attn for block in net.grc[1:]]  # of what D2G wrote a block earlier
    for part in filter(None, (net.grc, net.pdm, net.igr and net.igr.encoder)):
        for layer in part.modules():  # every residual branch starts by adding nothing
            if layer in readers:  # or next to nothing, since at zero D2G would get no gradient
                layer.out_proj.weight.mul_(0.1)
            elif isinstance(layer, nn.MultiheadAttention):
                at_zero(layer.out_proj)
            elif isinstance(layer, nn.TransformerEncoderLayer):
                at_zero(layer.linear2)
    for block in net.grc:
        if block.gate:
            block.gate.mlp[-1].bias.zero_()  # half open, where a sigmoid learns fastest
    if net.grc:  # but for one, or the global CLS token would know nothing of the picture
        _as_a_mean(net.grc[0].global_block.self_attn)


@torch.no_grad()
def start_quietly(net: Any) -> None:
    """Give the transformer blocks' layer norms a gain of a tenth, so that the blocks learn more slowly.

    They have most of the weights, and at full speed they learn the training pictures by heart.
    """
    for part in filter(None, (net.grc, net.pdm)):
        for layer in part.modules():
            if isinstance(layer, nn.TransformerEncoderLayer):
                layer.norm1.weight.fill_(0.1)
                layer.norm2.weight.fill_(0.1)
    if net.grc:
        net.grc[0].global_block.norm1.weight.fill_(1.0)  # this attention brings the picture to the CLS token


@torch.no_grad()
def start_idle(net: Any) -> None:
    """Open the gates to 0.95, and give IGR a step of zero. Both then change nothing, and hardly learn."""
    if net.igr:
        at_zero(net.igr.norm_update)
    for block in net.grc:
        at_zero(block.detail_block.self_attn.out_proj)
        if block.gate:
            block.gate.mlp[-1].bias.fill_(3.0)


def at_zero(layer: nn.Module) -> nn.Module:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def _as_a_mean(attention: nn.MultiheadAttention) -> None:
    """With W_Q at zero all tokens get the same weight. With W_V and W_O the identity, that is their mean."""
    w_q, _, w_v = attention.in_proj_weight.chunk(3)
    w_q.zero_()
    nn.init.eye_(w_v)
    nn.init.eye_(attention.out_proj.weight)
