"""The Patch-level Dual-Metric module (Eq. 16-19, Algorithm 2 step 2)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fslkit.models.base import class_means
from fslkit.models.grcd.tokens import scaled_together, transformer_block


def three_means(p: Tensor) -> Tensor:
    """Patches [..., M, D] -> [..., 3, D]: the means of p, p / |p| and p^2."""
    return torch.stack([p.mean(-2), F.normalize(p, dim=-1).mean(-2), p.square().mean(-2)], -2)


class PDM(nn.Module):
    """Compare every query patch with each class's mean patch, by angle and by distance.

    Eq. 19 is averaged over the patches, and that average needs only three means of an image. So `summarise`
    reduces each image to those, once, and `forward` never sees a patch. The result is exact.

    `norm` scales the encoded patches: "picture" so that their mean has a fixed length, and "layer" so that
    each has. The squared distance is then divided by D. "none" leaves both as the paper prints them.
    """

    def __init__(self, dim: int, heads: int, hidden: int, depth: int, alpha: float, norm: str) -> None:
        super().__init__()
        self.alpha, self.norm = alpha, norm
        self.encoder = nn.Sequential(*(transformer_block(dim, heads, hidden) for _ in range(depth)))
        if norm == "layer":
            self.encoder.append(nn.LayerNorm(dim))

    def encode(self, patches: Tensor) -> Tensor:
        """Algorithm 2, line 9: patches [B, M, D] -> [B, M, D]."""
        p = self.encoder(patches)
        p = p.to(torch.promote_types(p.dtype, torch.float32))
        return scaled_together(p, p.mean(-2, keepdim=True)) if self.norm == "picture" else p

    def summarise(self, patches: Tensor) -> Tensor:
        """Patches [B, M, D] -> [B, 3, D]: the three means of the encoded patches."""
        return three_means(self.encode(patches))

    def forward(self, support: Tensor, support_labels: Tensor, query: Tensor) -> Tensor:
        """Summaries [..., S, 3, D] and [..., Q, 3, D] -> M_p [..., Q, N]."""
        prototypes = class_means(support[..., 0, :], support_labels)  # Eq. 16: [..., N, D]
        mean, mean_unit, mean_square = query.unbind(-2)
        cos = mean_unit @ F.normalize(prototypes, dim=-1).mT  # Eq. 17
        lengths = mean_square.sum(-1, True) + prototypes.square().sum(-1, True).mT
        euc = 2 * mean @ prototypes.mT - lengths  # Eq. 18
        width = 1 if self.norm == "none" else mean.shape[-1]
        return self.alpha * cos + (1 - self.alpha) * euc / width  # Eq. 19
