"""Logistic regression on frozen features, fitted afresh to each episode's support."""

import math

import torch
from torch import Tensor

from fslkit.errors import FslkitError
from fslkit.models.backbones import Backbone
from fslkit.models.base import FewShotModel, cosine, membership


class LinearProbe(FewShotModel):
    """Minimises c * (class-balanced cross-entropy) + |W|^2 / 2 on unit-length features, with no bias.

    The best W is a mix of the support vectors, W = X^T A, so only A [S, N] is fitted: by accelerated
    gradient descent, for a whole batch of episodes at once.
    """

    def __init__(self, backbone: Backbone, c: float = 10.0) -> None:
        super().__init__(backbone)
        if not 0 < c <= 1e6:
            raise FslkitError(f"c must be above 0 and at most a million, not {c}.")
        self.c = c

    def score(self, support: Tensor, support_labels: Tensor, query: Tensor) -> Tensor:
        targets = membership(support_labels).mT.to(support.dtype)  # [..., S, N]
        count, way = targets.shape[-2:]
        weight = self.c * count / way * (targets / targets.sum(-2, keepdim=True)).sum(-1, keepdim=True)
        gram = cosine(support, support)  # [..., S, S]
        curvature = 1 + self.c * count / 2  # a bound, which sets the step, the momentum and the step count
        momentum = (math.sqrt(curvature) - 1) / (math.sqrt(curvature) + 1)
        mix = ahead = torch.zeros_like(targets)
        for _ in range(math.ceil(15 * math.sqrt(curvature))):
            gradient = weight * ((gram @ ahead).softmax(-1) - targets) + ahead
            previous, mix = mix, ahead - gradient / curvature
            ahead = mix + momentum * (mix - previous)
        return cosine(query, support) @ mix
