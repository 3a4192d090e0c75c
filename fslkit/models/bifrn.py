"""Bi-directional Feature Reconstruction Networks (Wu et al. 2023)."""

import torch
from timm.models.vision_transformer import init_weights_vit_timm
from torch import Tensor, nn

from fslkit.errors import FslkitError
from fslkit.models.backbones import Backbone
from fslkit.models.base import FewShotModel, class_means, class_pools, to_tokens
from fslkit.models.speed.attention import by_few_groups, dropout


def sinusoids(count: int, channels: int) -> Tensor:
    """Positions [count, channels]: sines in the even channels and cosines in the odd ones."""
    channel = torch.arange(channels)
    angle = torch.arange(count)[:, None] / 10000 ** (2 * (channel // 2) / channels)
    return torch.where(channel % 2 == 0, angle.sin(), angle.cos())


class SelfReconstruction(nn.Module):
    """FSRM (RR-Net Eq. 3-4): one single-head transformer block over an image's own tokens [B, M, C]."""

    positions: Tensor

    def __init__(self, count: int, channels: int, sigmoid: bool = False) -> None:
        super().__init__()
        self.sigmoid = sigmoid
        self.register_buffer("positions", sinusoids(count, channels), persistent=False)
        self.norm_in, self.norm_mid, self.norm_out = (nn.LayerNorm(channels) for _ in range(3))
        self.qkv = nn.Linear(channels, 3 * channels, bias=False)
        self.project = nn.Linear(channels, channels)
        self.mlp = nn.Sequential(nn.Linear(channels, channels), nn.GELU(), nn.Linear(channels, channels))
        for layer in (self.qkv, self.project, self.mlp[0], self.mlp[2]):  # small, as BiFRN's authors start
            init_weights_vit_timm(layer)

    def forward(self, tokens: Tensor) -> Tensor:
        x = tokens + self.positions
        q, k, v = self.qkv(self.norm_in(x)).chunk(3, -1)
        match = q @ k.mT / q.shape[-1] ** 0.5  # [B, M, M]
        attention = match.sigmoid() if self.sigmoid else match.softmax(-1)
        x = self.norm_mid(x + self.project(attention @ v))
        return self.norm_out(x + self.mlp(x))


class MutualReconstruction(nn.Module):
    """FMRM: attention rebuilds the query from each class's support, and the support from each query."""

    def __init__(self, channels: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.qkv = nn.Linear(channels, 3 * channels, bias=False)  # shared by both directions

    def error(self, residual: Tensor, tokens: Tensor) -> Tensor:
        """|V - V_hat|^2 for each token: [..., C] -> [...]."""
        return torch.linalg.vector_norm(residual, dim=-1).square()

    def attend(self, q: Tensor, k: Tensor, v: Tensor, real: Tensor | None) -> Tensor:
        """V_hat = softmax(q k^T) v (RR-Net Eq. 5-6), from each of G groups of R tokens.

        q [..., T, C] is already divided by sqrt(C). k and v are [..., G, R, C] -> [..., G, T, C].
        """
        match = (k.flatten(-3, -2) @ q.mT).unflatten(-2, k.shape[-3:-1])  # [..., G, R, T]
        if real is not None:
            match = match.masked_fill(~real[..., None], -torch.inf)
        return dropout(match.softmax(-2), self.dropout, self.training).mT @ v

    def rebuild(self, targets: Tensor, sources: Tensor, real: Tensor | None = None) -> Tensor:
        """Rebuild images [..., A, M, C] from each group of tokens [..., G, R, C] -> errors [..., G, A, M].

        `real` [..., G, R] marks the source tokens that are not padding.
        """
        tokens = targets.flatten(-3, -2)  # [..., A*M, C]
        q, _, value = self.qkv(tokens).chunk(3, -1)
        _, k, v = self.qkv(sources).chunk(3, -1)
        q = q / q.shape[-1] ** 0.5

        def errors(k: Tensor, v: Tensor, real: Tensor | None) -> Tensor:
            residual = self.attend(q, k, v, real).sub_(value.unsqueeze(-3))  # V_hat - V
            return self.error(residual, tokens.unsqueeze(-3))

        return by_few_groups(errors, k, v, real, tokens.numel()).unflatten(-1, targets.shape[-3:-1])

    def forward(self, support: Tensor, support_labels: Tensor, query: Tensor) -> tuple[Tensor, Tensor]:
        """Each token's error: the support's [..., Q, S, M] and the query's [..., N, Q, M]."""
        return self.rebuild(support, query), self.rebuild(query, *class_pools(support, support_labels))


class BiFRN(FewShotModel):
    """Self-reconstruction refines each image. The errors of the mutual reconstruction are the distance."""

    def __init__(self, backbone: Backbone, dropout: float = 0.1) -> None:
        super().__init__(backbone)
        if not 0 <= dropout < 1:
            raise FslkitError(f"dropout must be at least 0 and below 1, not {dropout}.")
        channels, height, width = backbone.shapes[-1]
        self.fsrm = SelfReconstruction(height * width, channels)
        self.fmrm = MutualReconstruction(channels, dropout)
        self.w_support = nn.Parameter(torch.tensor(0.5))
        self.w_query = nn.Parameter(torch.tensor(0.5))
        self.scale = nn.Parameter(torch.tensor(1.0))

    def embed(self, maps: list[Tensor]) -> Tensor:
        return self.fsrm(to_tokens(maps[-1]))  # [B, M, C]

    def score(self, support: Tensor, support_labels: Tensor, query: Tensor) -> Tensor:
        """RR-Net Eq. 10, negated and divided by M * C.

        The published support error is a sum over shots, which would punish a class for having more. Here
        it is the class's mean times the episode's mean shot count: the same number when shots are equal.
        """
        support_error, query_error = self.fmrm(support, support_labels, query)
        d_support = class_means(support_error.mean(-1).mT, support_labels)  # [..., N, Q]
        shots = support_labels.shape[-1] / d_support.shape[-2]
        distance = self.w_support * shots * d_support + self.w_query * query_error.mean(-1)
        return -self.scale * distance.mT / query.shape[-1]
