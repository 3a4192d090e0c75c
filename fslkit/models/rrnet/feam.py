"""The Feature Enhancement Attention Module (Eq. 1), which works on the image, before the backbone."""

import torch
from torch import Tensor, nn


def conv(inputs: int, outputs: int, kernel: int | tuple[int, int], dilation: int = 1) -> nn.Sequential:
    """Convolution, BatchNorm and ReLU, keeping the grid."""
    layer = nn.Conv2d(inputs, outputs, kernel, padding="same", dilation=dilation, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU())


class FEAM(nn.Module):
    """Images [B, 3, H, W] -> enhanced images [B, 3, H, W]. It starts as the identity."""

    def __init__(self, width: int) -> None:
        super().__init__()
        w, joined = width, 3 * width
        self.branch1 = nn.Sequential(conv(3, w, 3), conv(w, w, 3))
        self.branch2 = nn.Sequential(conv(3, w, 1), conv(w, w, (1, 3)), conv(w, w, (3, 1)), conv(w, w, 3, 5))
        self.branch3 = nn.Sequential(conv(3, w, 1), conv(w, w, (3, 1)), conv(w, w, (1, 3)), conv(w, w, 3, 5))
        self.channel_gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(joined, joined, 1), nn.Sigmoid())
        self.depthwise = nn.Conv2d(joined, joined, 3, padding=1, groups=joined, bias=False)
        self.pointwise = nn.Conv2d(joined, w, 1, bias=False)
        self.shortcut = nn.Conv2d(3, w, 1, bias=False)
        self.adapt = nn.Conv2d(w, 3, 1, bias=False)
        with torch.no_grad():  # the first three channels carry the image through, and the branches add 0
            self.shortcut.weight[:3, :, 0, 0] = torch.eye(3)
            nn.init.dirac_(self.adapt.weight)
            nn.init.zeros_(self.pointwise.weight)

    def forward(self, x: Tensor) -> Tensor:
        """Eq. 1, line by line."""
        joined = torch.cat([self.branch1(x), self.branch2(x), self.branch3(x)], 1)  # Cat(x1, x2, x3)
        gated = self.channel_gate(joined) * joined  # x'
        summed = self.shortcut(x) + self.pointwise(self.depthwise(gated))  # x''
        return self.adapt(summed)  # X
