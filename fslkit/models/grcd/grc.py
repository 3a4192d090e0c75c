"""The Guided Relational Cross-attention block (Eq. 3-10, Algorithm 1)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fslkit.models.grcd.tokens import scaled_together, transformer_block

Grid = tuple[int, int]


class SpatialGate(nn.Module):
    """Global patches [B, Hg*Wg, D] -> a weight in 0..1 for each detail patch [B, Hd*Wd, 1]."""

    def __init__(self, dim: int, hidden: int, global_grid: Grid, detail_grid: Grid) -> None:
        super().__init__()
        self.global_grid, self.detail_grid = global_grid, detail_grid
        self.mlp = nn.Sequential(nn.Linear(dim, hidden), nn.GELU(), nn.Linear(hidden, 1))

    def forward(self, p_global: Tensor) -> Tensor:
        gate = self.mlp(p_global).sigmoid().view(-1, 1, *self.global_grid)  # Eq. 5
        return F.interpolate(gate, size=self.detail_grid, mode="bilinear").flatten(2).mT  # Eq. 6


class GRCBlock(nn.Module):
    """Both branches in, both out, with their shapes unchanged. Without a gate, every patch passes whole.

    Gates only shrink patches. `rescale` makes up for that, or the next block's output would swamp them.
    """

    def __init__(self, dim: int, heads: int, hidden: int, gate: SpatialGate | None, rescale: bool) -> None:
        super().__init__()
        self.global_block = transformer_block(dim, heads, hidden)
        self.detail_block = transformer_block(dim, heads, hidden)
        self.gate, self.rescale = gate, rescale
        self.g2d = nn.MultiheadAttention(dim, heads, batch_first=True)
        self.d2g = nn.MultiheadAttention(dim, heads, batch_first=True)

    def forward(self, x_global: Tensor, x_detail: Tensor) -> tuple[Tensor, Tensor]:
        """[B, 1 + Hg*Wg, D] and [B, 1 + Hd*Wd, D]."""
        c_g, p_g = self.global_block(x_global).tensor_split([1], 1)  # Eq. 3
        c_d, p_d = self.detail_block(x_detail).tensor_split([1], 1)  # Eq. 4
        if self.gate is not None:
            p_d = p_d * self.gate(p_g)  # Eq. 7
        c_g = c_g + self.g2d(c_g, p_d, p_d)[0]  # Eq. 8
        c_d = c_d + self.d2g(c_d, p_g, p_g)[0]  # Eq. 9
        if self.rescale:
            p_d = scaled_together(p_d, p_d)
        return torch.cat([c_g, p_g], 1), torch.cat([c_d, p_d], 1)  # Eq. 10
