"""The models that need no training: cosine prototypes on a pretrained backbone."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from fslkit.errors import check_at_least, check_count
from fslkit.models.backbones import Backbone
from fslkit.models.base import class_means, cosine, membership
from fslkit.models.protonet import ProtoNet


class FrozenPrototypes(ProtoNet):
    """`refine` steps of soft k-means let the queries pull the prototypes, which is transductive."""

    def __init__(
        self, backbone: Backbone, metric: str = "cosine", refine: int = 0, sharpness: float = 20.0
    ) -> None:
        super().__init__(backbone, metric)
        check_count(0, 1000, refine=refine)
        check_at_least(0, sharpness=sharpness)
        self.refine, self.sharpness = refine, sharpness

    @property
    def transductive(self) -> bool:  # type: ignore[override]
        return self.refine > 0

    def score(self, support: Tensor, support_labels: Tensor, query: Tensor) -> Tensor:
        if not self.refine:
            return super().score(support, support_labels, query)
        return self.scale * soft_k_means(support, support_labels, query, self.refine, self.sharpness)

    @staticmethod
    def unused(settings: Mapping[str, Any]) -> dict[str, str]:
        if settings["refine"]:
            return {"metric": "refinement always uses the cosine. Set refine=0"}
        return {"sharpness": "it belongs to the refinement. Set refine=10 too"}


def soft_k_means(
    support: Tensor, labels: Tensor, query: Tensor, steps: int = 10, sharpness: float = 20.0
) -> Tensor:
    """Each query pulls the prototypes, as far as it belongs to them.

    Vectors [..., S, D] and [..., Q, D] -> each query's cosine to the moved prototypes [..., Q, N].
    """
    totals = membership(labels).to(support.dtype) @ support  # [..., N, D]
    similarity = class_means(cosine(support, query), labels).mT  # fair to unequal shots
    for _ in range(steps):
        belongs = (sharpness * similarity).softmax(-1)  # [..., Q, N]
        similarity = cosine(query, totals + belongs.mT @ query)
    return similarity
