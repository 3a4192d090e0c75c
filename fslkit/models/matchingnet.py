"""Matching Networks (Vinyals et al. 2016), without the optional full context embeddings."""

import torch
from torch import Tensor, nn

from fslkit.models.backbones import Backbone
from fslkit.models.base import FewShotModel, cosine, membership


class MatchingNet(FewShotModel):
    """A query attends to every support image by cosine, and each image votes for its class."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__(backbone)
        self.scale = nn.Parameter(torch.tensor(10.0))

    def score(self, support: Tensor, support_labels: Tensor, query: Tensor) -> Tensor:
        """The log of each class's mean vote. A sum, as published, would favour a class with more shots."""
        member = membership(support_labels).to(query.dtype)
        share = member / member.sum(-1, keepdim=True)  # [..., N, S]
        votes = self.scale * cosine(query, support)  # [..., Q, S]
        return (votes[..., :, None, :] + share.log()[..., None, :, :]).logsumexp(-1)
