"""Tokenization (Eq. 1-2), and the transformer block that GRC and PDM apply to tokens."""

import torch
from torch import Tensor, nn

from fslkit.models.base import to_tokens


class Tokenizer(nn.Module):
    """A map [B, C, H, W] -> [CLS; patches] + positions, [B, 1 + H*W, D]. Without `cls`, [B, H*W, D].

    `norm` brings every patch to one length first. A few of Swin's are many times longer than the rest.
    """

    def __init__(self, shape: torch.Size, dim: int, cls: bool = True, norm: bool = False) -> None:
        super().__init__()
        channels, height, width = shape
        self.grid = (height, width)
        self.norm = nn.LayerNorm(channels, elementwise_affine=False) if norm else nn.Identity()
        self.project = nn.Linear(channels, dim)
        self.cls = nn.Parameter(0.02 * torch.randn(1, 1, dim)) if cls else None
        self.positions = nn.Parameter(0.02 * torch.randn(cls + height * width, dim))

    def forward(self, feature_map: Tensor) -> Tensor:
        tokens = self.project(self.norm(to_tokens(feature_map)))
        if self.cls is not None:
            tokens = torch.cat([self.cls.expand(len(tokens), -1, -1), tokens], 1)
        return tokens + self.positions


def scaled_together(patches: Tensor, reference: Tensor) -> Tensor:
    """Patches [B, M, D], all divided by one number a picture: the root mean square of `reference` [B, *, D].

    A layer norm would bring each patch back to full length, and so undo the gate. This keeps their ratios.
    """
    return patches * (reference.square().mean((-2, -1), keepdim=True) + 1e-12).rsqrt()


def transformer_block(dim: int, heads: int, hidden: int) -> nn.TransformerEncoderLayer:
    """x + MHSA(LN(x)), then x + MLP(LN(x))."""
    return nn.TransformerEncoderLayer(dim, heads, hidden, 0.0, "gelu", batch_first=True, norm_first=True)
