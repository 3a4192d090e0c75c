"""Feature Map Reconstruction Networks (Wertheimer et al. 2021)."""

import torch
from torch import Tensor, nn

from fslkit.models.backbones import Backbone
from fslkit.models.base import FewShotModel, class_pools, to_tokens


def solve(matrix: Tensor, right: Tensor) -> Tensor:
    """matrix^-1 right. MPS has had a wrong gradient for this, so there the CPU does it."""
    device = "cpu" if matrix.is_mps else matrix.device
    return torch.linalg.solve(matrix.to(device), right.to(device)).to(matrix.device)


def ridge_projection(pool: Tensor, ridge: Tensor) -> Tensor:
    """Support tokens S [..., R, C] -> H [..., C, C], so that q H is the ridge reconstruction of a token q.

    H = S^T (S S^T + ridge I)^-1 S = (S^T S + ridge I)^-1 S^T S. The smaller system is the one solved.
    """
    rows, channels = pool.shape[-2:]
    damping = ridge[..., None, None] * torch.eye(min(rows, channels), device=pool.device)
    if rows < channels:
        return pool.mT @ solve(pool @ pool.mT + damping, pool)
    gram = pool.mT @ pool
    return solve(gram + damping, gram)


def overlap(pools: Tensor) -> Tensor:
    """Pools [N, R, C] -> the sum of |S_i S_j^T|^2 over the pairs of classes i < j.

    As in FRN's code, all the pools are first divided by one number: their joint length.
    """
    pools = pools / pools.norm()
    grams = pools.mT @ pools  # |S_i S_j^T|^2 is the dot product of gram i and gram j
    return (grams.sum(0).square().sum() - grams.square().sum()) / 2


class FRN(FewShotModel):
    """A query belongs to the class whose support tokens rebuild its own tokens best."""

    def __init__(self, backbone: Backbone, orthogonality: float = 0.03) -> None:
        super().__init__(backbone)
        self.orthogonality = orthogonality
        self.alpha = nn.Parameter(torch.tensor(0.0))  # the ridge is (R / C) e^alpha
        self.beta = nn.Parameter(torch.tensor(0.0))  # the reconstruction is scaled by e^beta
        self.scale = nn.Parameter(torch.tensor(1.0))

    def embed(self, maps: list[Tensor]) -> Tensor:
        """Tokens [B, M, C]. Maps wider than Conv-4's are divided by sqrt(C), as published for ResNet-12."""
        channels = maps[-1].shape[1]
        return to_tokens(maps[-1]) / (channels**0.5 if channels > 64 else 1)

    def reconstruct(self, pools: Tensor, real: Tensor, query: Tensor) -> Tensor:
        """Each query [..., Q, M, C] as rebuilt from each class's pool: [..., N, Q, M, C]."""
        ridge = real.sum(-1) / pools.shape[-1] * self.alpha.exp() + 1e-6  # [..., N]
        projection = self.beta.exp() * ridge_projection(pools, ridge)  # rows of padding add nothing
        return (query.flatten(-3, -2).unsqueeze(-3) @ projection).unflatten(-2, query.shape[-3:-1])

    def score(self, support: Tensor, support_labels: Tensor, query: Tensor) -> Tensor:
        pools, real = class_pools(support, support_labels)
        error = (self.reconstruct(pools, real, query) - query.unsqueeze(-4)).square().sum(-1)
        return -self.scale * error.mean(-1).mT  # error: [..., N, Q, M]

    def penalty(self, support: Tensor, support_labels: Tensor) -> Tensor:
        """The auxiliary loss, which pushes the classes' tokens apart."""
        return self.orthogonality * overlap(class_pools(support, support_labels)[0])
