"""Conv-4 and ResNet-12, the two backbones that few-shot papers train from scratch at 84 x 84."""

from collections.abc import Sequence

import torch.nn.functional as F
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from fslkit.errors import check_name
from fslkit.models.backbones import Backbone
from fslkit.models.speed.blocks import fast_layout, first_block


def conv_block(inputs: int, outputs: int) -> nn.Sequential:
    """Conv-4's block. Pooling before ReLU gives the same values as after it, for less work."""
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.MaxPool2d(2), nn.ReLU()
    )


class ResidualBlock(nn.Module):
    """ResNet-12's block: three 3 x 3 convolutions beside a 1 x 1 shortcut, then pooling."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()

        def conv(channels: int, kernel: int) -> nn.Sequential:
            layer = nn.Conv2d(channels, outputs, kernel, padding="same", bias=False)
            nn.init.kaiming_normal_(layer.weight, mode="fan_out", a=0.1)
            return nn.Sequential(layer, nn.BatchNorm2d(outputs))

        self.body = nn.Sequential(
            conv(inputs, 3), nn.LeakyReLU(0.1), conv(outputs, 3), nn.LeakyReLU(0.1), conv(outputs, 3)
        )
        self.shortcut = conv(inputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        return F.leaky_relu(F.max_pool2d(self.body(x) + self.shortcut(x), 2), 0.1)


CONVNETS = {"conv4": (conv_block, (3, 64, 64, 64, 64)), "resnet12": (ResidualBlock, (3, 64, 160, 320, 640))}


class ConvNet(Backbone):
    """Four blocks that each halve the grid: 84 -> 42 -> 21 -> 10 -> 5."""

    def __init__(self, name: str, stages: Sequence[int], size: int) -> None:
        super().__init__(stages, 4, IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
        block, widths = CONVNETS[name]
        depth = max(self.indices, default=3) + 1
        self.blocks = nn.ModuleList(block(widths[i], widths[i + 1]) for i in range(depth))
        self.size = size or 84
        self.resize = (round(self.size * 92 / 84),) * 2
        self.flat = name == "conv4"

    def set_preprocess(self, name: str) -> None:
        """Squash a picture to 92 x 92, or with "aspect", keep its shape with 92 on the short side."""
        check_name("preprocess for this backbone", name, ["plain", "aspect"])
        side = round(self.size * 92 / 84)
        self.resize = side if name == "aspect" else (side, side)

    def maps(self, normalised: Tensor) -> list[Tensor]:
        first, *later = self.blocks
        maps = [first_block(first, fast_layout(normalised))]
        for block in later:
            maps.append(block(maps[-1]))
        return [maps[index] for index in self.indices or [-1]]

    def vector(self, feature_map: Tensor) -> Tensor:
        """By custom, Conv-4's map is flattened and ResNet-12's is averaged."""
        return feature_map.flatten(1) if self.flat else super().vector(feature_map)
