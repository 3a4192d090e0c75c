"""Makes a timm model hold the same weights, and compute the same, on Colab's timm and on later ones."""

import math
from functools import partial
from typing import Any

import torch
from timm.models import SwinTransformer
from torch import nn


def prune(net: Any, indices: list[int], size: int) -> None:
    """Remove the layers that these stages do not need. Stored weights may still hold them, and will load.

    What timm's own pruning leaves depends on its version: Swin's final norm, say, or ConvNeXt's head.
    """
    whole, idle = set(net.state_dict()), _idle_children(net, indices, size)
    net.prune_intermediate_layers(indices, prune_head=True)
    for name in idle:
        if isinstance(getattr(net, name), nn.Module) and getattr(net, name).state_dict():
            setattr(net, name, nn.Identity())
    net.register_load_state_dict_pre_hook(partial(_pass_over, whole - set(net.state_dict())))


def _idle_children(net: Any, indices: list[int], size: int) -> set[str]:
    """The names of the top-level parts in which nothing runs while these stages are computed."""
    idle = {name for name, _ in net.named_children()}
    hooks = [
        part.register_forward_pre_hook(lambda *_, name=name: idle.discard(name))
        for name, child in net.named_children()
        for part in child.modules()
    ]
    with torch.no_grad():
        blank = torch.zeros(1, 3, size, size)
        net.eval().forward_intermediates(blank, indices=indices, norm=True, intermediates_only=True)
    for hook in hooks:
        hook.remove()
    return idle


def _pass_over(pruned: set[str], net: nn.Module, stored: dict[str, Any], prefix: str, *_: Any) -> None:
    for key in pruned:
        stored.pop(prefix + key, None)


def windows_are_short(net: Any) -> bool:
    """Swin halves a grid of 21 to 11, but an older timm sizes its windows as if that gave 10."""
    if not isinstance(net, SwinTransformer):
        return False
    stages: Any = net.layers
    return tuple(stages[-1].blocks[0].input_resolution) != _grid(net, len(stages) - 1)


def resize_swin(net: Any, size: int) -> Any:
    """A Swin that was made for its own size, with windows that fit the grids of `size`."""
    net.patch_embed.set_input_size(img_size=(size, size))
    for index, stage in enumerate(net.layers):
        for block in stage.blocks:
            block.set_input_size(_grid(net, index), block.window_size)
    return net


def _grid(net: Any, stage: int) -> tuple[int, ...]:
    return tuple(math.ceil(side / 2**stage) for side in net.patch_embed.grid_size)
