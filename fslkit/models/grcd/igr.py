"""The Iterative Global Relation module (Eq. 11-15, Algorithm 2 step 1)."""

import torch
from torch import Tensor, nn

from fslkit.models.base import class_means, cosine


class IGR(nn.Module):
    """Refine the queries' global tokens against a memory of the support, then compare the two.

    In Eq. 13 queries attend to each other. If `inductive`, each attends to itself only.
    """

    def __init__(
        self,
        dim: int,
        heads: int,
        hidden: int,
        iterations: int,
        refine: float,
        inductive: bool,
        literal: bool,
    ) -> None:
        super().__init__()
        self.iterations, self.refine, self.inductive, self.literal = iterations, refine, inductive, literal
        self.encoder = nn.TransformerEncoderLayer(dim, heads, hidden, 0.0, "gelu", batch_first=True)
        self.self_attention = nn.MultiheadAttention(dim, heads, batch_first=True)
        self.cross_attention = nn.MultiheadAttention(dim, heads, batch_first=True)
        self.ffn = nn.Sequential(nn.Linear(dim, hidden), nn.GELU(), nn.Linear(hidden, dim))
        self.norm_context, self.norm_update = nn.LayerNorm(dim), nn.LayerNorm(dim)

    def decode(self, query: Tensor, memory: Tensor) -> Tensor:
        """One update of the queries [..., Q, D] from the memory [..., S, D]."""
        others = (
            ~torch.eye(query.shape[-2], dtype=torch.bool, device=query.device) if self.inductive else None
        )
        attended = self.self_attention(query, query, query, attn_mask=others)[0]
        context = self.norm_context(query + attended)  # Eq. 13
        read = self.cross_attention(context, memory, memory)[0]  # Eq. 14, which has no residual
        return query + self.refine * self.norm_update(read + self.ffn(read))  # Eq. 15

    def forward(self, support: Tensor, support_labels: Tensor, query: Tensor) -> Tensor:
        """M_g [..., Q, N]: the mean cosine to a class's memory, or the mean dot product if `literal`."""
        memory = self.encoder(support)  # Eq. 11-12, then the FFN
        for _ in range(self.iterations):
            query = self.decode(query, memory)
        similarity = memory @ query.mT if self.literal else cosine(memory, query)  # [..., S, Q]
        return class_means(similarity, support_labels).mT
