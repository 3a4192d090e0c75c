"""The models that need no training: cosine prototypes on a pretrained backbone."""

from torch import Tensor

from fslkit.errors import check_at_least
from fslkit.models.backbones import Backbone
from fslkit.models.base import class_means, cosine, membership
from fslkit.models.protonet import ProtoNet


class FrozenPrototypes(ProtoNet):
    """`refine` steps of soft k-means let the queries pull the prototypes, which is transductive."""

    def __init__(
        self, backbone: Backbone, metric: str = "cosine", refine: int = 0, sharpness: float = 20.0
    ) -> None:
        super().__init__(backbone, metric)
        check_at_least(0, refine=refine, sharpness=sharpness)
        self.refine, self.sharpness = refine, sharpness

    @property
    def transductive(self) -> bool:  # type: ignore[override]
        return self.refine > 0

    def score(self, support: Tensor, support_labels: Tensor, query: Tensor) -> Tensor:
        if not self.refine:
            return super().score(support, support_labels, query)
        totals = membership(support_labels).to(support.dtype) @ support  # [..., N, D]
        similarity = class_means(cosine(support, query), support_labels).mT  # fair to unequal shots
        for _ in range(self.refine):
            belongs = (self.sharpness * similarity).softmax(-1)  # [..., Q, N]
            similarity = cosine(query, totals + belongs.mT @ query)
        return self.scale * similarity
