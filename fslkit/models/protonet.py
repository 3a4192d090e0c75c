"""Prototypical Networks (Snell et al. 2017)."""

import torch
from torch import Tensor, nn

from fslkit.errors import check_name
from fslkit.models.backbones import Backbone
from fslkit.models.base import FewShotModel, class_means, cosine, squared_distance


class ProtoNet(FewShotModel):
    """A class is the mean of its support vectors. A query goes to the nearest mean."""

    def __init__(self, backbone: Backbone, metric: str = "euclidean") -> None:
        super().__init__(backbone)
        check_name("metric", metric, ["euclidean", "cosine"])
        self.metric = metric
        self.scale = nn.Parameter(torch.tensor(10.0))

    def score(self, support: Tensor, support_labels: Tensor, query: Tensor) -> Tensor:
        prototypes = class_means(support, support_labels)  # [..., N, D]
        if self.metric == "cosine":
            return self.scale * cosine(query, prototypes)
        return -self.scale * squared_distance(query, prototypes) / query.shape[-1]
