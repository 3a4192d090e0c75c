"""A user's own nn.Module as a backbone."""

from collections.abc import Sequence
from copy import deepcopy

import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from fslkit.errors import FslkitError
from fslkit.models.backbones import Backbone


class OwnBackbone(Backbone):
    """The module gets images normalised as for ImageNet, and gives vectors [B, C] or maps [B, C, H, W].

    It may give a list of maps, which are its stages. It is copied, so training never changes the original.
    If none of its parameters requires a gradient, it counts as pretrained, and is frozen for the warm-up.
    """

    def __init__(self, module: nn.Module, stages: Sequence[int], size: int) -> None:
        net = deepcopy(module).cpu().eval()
        try:
            with torch.no_grad():
                maps = _as_maps(net(torch.zeros(2, 3, size, size)))
        except (RuntimeError, TypeError, ValueError, AssertionError) as error:
            raise FslkitError(
                f"{type(module).__name__} fails on images [2, 3, {size}, {size}]: {error}\n"
                "It must take a batch of RGB images. Give the side that it expects as `size`."
            ) from error
        if stages and (len(maps) < len(stages) or maps[-1].shape[2:].numel() == 1):
            raise FslkitError(
                f"This method needs {len(stages)} feature maps [B, C, H, W] from {type(module).__name__}, "
                f"which gives {[list(one.shape) for one in maps]}. Return the maps before any pooling."
            )
        super().__init__(stages, len(maps), IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
        self.net, self.size, self.resize = net, size, round(size * 256 / 224)
        learning = {name for name, parameter in net.named_parameters() if parameter.requires_grad}
        self.pretrained = not learning
        self.fixed = [name for name, _ in net.named_parameters() if learning and name not in learning]
        self.freeze(self.pretrained)

    def maps(self, normalised: Tensor) -> list[Tensor]:
        maps = _as_maps(self.net(normalised))
        return [maps[index] for index in self.indices or [-1]]

    def freeze(self, frozen: bool = True) -> None:
        """Where the user froze some layers and not others, those stay frozen."""
        super().freeze(frozen)
        for name in self.fixed:
            self.net.get_parameter(name).requires_grad_(False)


def _as_maps(output: object) -> list[Tensor]:
    parts: list = list(output) if isinstance(output, list | tuple) else [output]
    if not parts or not all(isinstance(part, Tensor) and part.ndim in (2, 4) for part in parts):
        found = [list(part.shape) if isinstance(part, Tensor) else type(part).__name__ for part in parts]
        raise FslkitError(f"A backbone must give [B, C], [B, C, H, W] or a list of those, not {found}.")
    return [part[:, :, None, None] if part.ndim == 2 else part for part in parts]
