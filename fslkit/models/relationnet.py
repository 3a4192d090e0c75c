"""Relation Networks (Sung et al. 2018), trained with cross-entropy like every method here."""

import torch
from torch import Tensor, nn

from fslkit.errors import check_count
from fslkit.models.backbones import Backbone
from fslkit.models.base import FewShotModel, class_means


class RelationNet(FewShotModel):
    """A small network looks at a class's mean map beside the query's map, and says how alike they are."""

    def __init__(self, backbone: Backbone, width: int = 64) -> None:
        super().__init__(backbone)
        check_count(1, 4096, width=width)

        def block(inputs: int) -> nn.Sequential:
            conv = nn.Conv2d(inputs, width, 3, padding=1)
            return nn.Sequential(conv, nn.BatchNorm2d(width), nn.MaxPool2d(2, ceil_mode=True), nn.ReLU())

        self.relation = nn.Sequential(
            block(2 * backbone.shapes[-1][0]),
            block(width),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(width, 8),
            nn.ReLU(),
            nn.Linear(8, 1),
        )

    def embed(self, maps: list[Tensor]) -> Tensor:
        return maps[-1]  # [B, C, H, W]

    def score(self, support: Tensor, support_labels: Tensor, query: Tensor) -> Tensor:
        classes = class_means(support.flatten(-3), support_labels).unflatten(-1, support.shape[-3:])
        pairs = torch.cat(torch.broadcast_tensors(classes.unsqueeze(-5), query.unsqueeze(-4)), -3)
        return self.relation(pairs.flatten(0, -4)).view(pairs.shape[:-3])  # pairs: [..., Q, N, 2C, H, W]
