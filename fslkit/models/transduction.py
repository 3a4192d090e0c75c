"""Ways to use an episode's queries together. Each wraps any model's features."""

from collections.abc import Callable

from torch import Tensor

from fslkit.errors import check_name
from fslkit.models.base import FewShotModel, class_means, cosine, membership


def soft_k_means(
    support: Tensor, labels: Tensor, query: Tensor, steps: int = 10, sharpness: float = 20.0
) -> Tensor:
    """Each query pulls the prototypes, as far as it belongs to them (Ren et al. 2018).

    Vectors [..., S, D] and [..., Q, D] -> each query's cosine to the moved prototypes [..., Q, N].
    """
    totals = membership(labels).to(support.dtype) @ support  # [..., N, D]
    similarity = class_means(cosine(support, query), labels).mT  # fair to unequal shots
    for _ in range(steps):
        belongs = (sharpness * similarity).softmax(-1)  # [..., Q, N]
        similarity = cosine(query, totals + belongs.mT @ query)
    return similarity


TRANSDUCTIONS: dict[str, Callable[[Tensor, Tensor, Tensor], Tensor]] = {"soft-kmeans": soft_k_means}


class Transductive(FewShotModel):
    """`model` encodes the images, and one of `TRANSDUCTIONS` compares their vectors in its place."""

    transductive = True

    def __init__(self, model: FewShotModel, method: str = "soft-kmeans") -> None:
        check_name("transduction", method, TRANSDUCTIONS)
        super().__init__(model.backbone)
        self.model, self.method, self.cacheable = model, method, model.cacheable
        if hasattr(model, "name"):  # `build` made it
            self.name, self.settings = model.name, model.settings
        self.train(model.training)

    def embed(self, maps: list[Tensor]) -> Tensor:
        return self.model.embed(maps)

    def encode(self, images: Tensor) -> Tensor:
        return self.model.encode(images)

    def vector(self, features: Tensor) -> Tensor:
        return self.model.vector(features)

    def score(self, support: Tensor, support_labels: Tensor, query: Tensor) -> Tensor:
        """The vectors are centred on the episode, since features after a ReLU all point much the same way."""
        axes = support_labels.ndim  # those before an image's own
        support, query = (
            self.vector(x.flatten(0, axes - 1)).unflatten(0, x.shape[:axes]) for x in (support, query)
        )
        count = support.shape[-2] + query.shape[-2]
        centre = (support.sum(-2, keepdim=True) + query.sum(-2, keepdim=True)) / count
        return 10 * TRANSDUCTIONS[self.method](support - centre, support_labels, query - centre)
