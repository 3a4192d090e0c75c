"""The Patch-level Dual-Metric module (Eq. 16-19, Algorithm 2 step 2)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fslkit.models.base import class_means
from fslkit.models.grcd.tokens import transformer_block


def three_means(p: Tensor) -> Tensor:
    """Patches [..., M, D] -> [..., 3, D]: the means of p, p / |p| and p^2."""
    return torch.stack([p.mean(-2), F.normalize(p, dim=-1).mean(-2), p.square().mean(-2)], -2)


class PDM(nn.Module):
    """Compare every query patch with each class's mean patch, by angle and by distance.

    Eq. 19 is averaged over the patches, and that average needs only three means of an image. So `summarise`
    reduces each image to those, once, and `forward` never sees a patch. The result is exact.

    Patches are layer-normed and the squared distance is divided by D, unless `literal`.
    """

    def __init__(self, dim: int, heads: int, hidden: int, depth: int, alpha: float, literal: bool) -> None:
        super().__init__()
        self.alpha, self.literal = alpha, literal
        self.encoder = nn.Sequential(*(transformer_block(dim, heads, hidden) for _ in range(depth)))
        if not literal:
            self.encoder.append(nn.LayerNorm(dim))

    def summarise(self, patches: Tensor) -> Tensor:
        """Patches [B, M, D] -> [B, 3, D]: the three means of the encoded patches."""
        encoded = self.encoder(patches)
        return three_means(encoded.to(torch.promote_types(encoded.dtype, torch.float32)))

    def forward(self, support: Tensor, support_labels: Tensor, query: Tensor) -> Tensor:
        """Summaries [..., S, 3, D] and [..., Q, 3, D] -> M_p [..., Q, N]."""
        prototypes = class_means(support[..., 0, :], support_labels)  # Eq. 16: [..., N, D]
        mean, mean_unit, mean_square = query.unbind(-2)
        cos = mean_unit @ F.normalize(prototypes, dim=-1).mT  # Eq. 17
        lengths = mean_square.sum(-1, True) + prototypes.square().sum(-1, True).mT
        euc = 2 * mean @ prototypes.mT - lengths  # Eq. 18
        return self.alpha * cos + (1 - self.alpha) * euc / (1 if self.literal else mean.shape[-1])  # Eq. 19
