"""Channel-Aware Spatial Attention (section 2.3): CBAM, a pointwise convolution, then SimAM.

Every module here maps [B, C, H, W] to the same shape.
"""

import torch
from torch import Tensor, nn


class CBAM(nn.Module):
    """Weigh the channels, then the positions, each from its mean and its maximum (Woo et al. 2018)."""

    def __init__(self, channels: int, reduction: int = 16) -> None:
        super().__init__()
        hidden = max(1, channels // reduction)
        self.mlp = nn.Sequential(
            nn.Linear(channels, hidden, bias=False), nn.ReLU(), nn.Linear(hidden, channels, bias=False)
        )
        self.spatial = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x * (self.mlp(x.mean((2, 3))) + self.mlp(x.amax((2, 3)))).sigmoid()[:, :, None, None]
        return x * self.spatial(torch.stack([x.mean(1), x.amax(1)], 1)).sigmoid()


class SimAM(nn.Module):
    """Eq. 2: favour the positions that stand out from their channel. It has no parameters."""

    def forward(self, x: Tensor) -> Tensor:
        deviation = (x - x.mean((2, 3), keepdim=True)).square()
        n = max(1, x.shape[2] * x.shape[3] - 1)
        y = deviation / (4 * (deviation.sum((2, 3), keepdim=True) / n + 1e-4)) + 0.5
        return x * y.sigmoid()


class CASA(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.cbam = CBAM(channels)
        self.pointwise = nn.Conv2d(channels, channels, 1)
        self.simam = SimAM()

    def forward(self, x: Tensor) -> Tensor:
        return self.simam(self.pointwise(self.cbam(x)))
