"""Iterative attentional feature fusion (Fig. 5; Dai et al. 2021). All maps are [B, C, H, W]."""

from torch import Tensor, nn


class MSCAM(nn.Module):
    """Multi-scale channel attention: weights in 0..1, from each position and from the whole map."""

    def __init__(self, channels: int, reduction: int = 4) -> None:
        super().__init__()
        hidden = max(1, channels // reduction)

        def bottleneck() -> nn.Sequential:
            return nn.Sequential(
                nn.Conv2d(channels, hidden, 1, bias=False),
                nn.BatchNorm2d(hidden),
                nn.ReLU(),
                nn.Conv2d(hidden, channels, 1, bias=False),
                nn.BatchNorm2d(channels),
            )

        self.local, self.whole = bottleneck(), bottleneck()

    def forward(self, x: Tensor) -> Tensor:
        return (self.local(x) + self.whole(x.mean((2, 3), keepdim=True))).sigmoid()


class IAFF(nn.Module):
    """Blend x and y twice: the first blend is only used to choose the weights of the second."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = MSCAM(channels), MSCAM(channels)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        weight = self.first(x + y)
        weight = self.second(weight * x + (1 - weight) * y)
        return weight * x + (1 - weight) * y
