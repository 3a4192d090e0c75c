"""The interface of every method, and the grouping by label that they share."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from fslkit.errors import FslkitError
from fslkit.models.backbones import Backbone


class FewShotModel(nn.Module):
    """A backbone, the method's per-image layers (`embed`), and its comparison (`score`)."""

    transductive = False  # does a query's score depend on the other queries?
    cacheable = True  # does the backbone see the plain image, so that its maps can be stored?
    penalty: Tensor | float = 0.0  # an extra training loss, left here by the last `score`
    chunk = 0  # in training, hold the activations of only this many images at a time
    name: str  # `build` fills in these two
    settings: dict[str, Any]

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def embed(self, maps: list[Tensor]) -> Tensor:
        """Backbone maps, each [B, C, H, W] -> features [B, *]. By default the last map as one vector."""
        return self.backbone.vector(maps[-1])

    def encode(self, images: Tensor) -> Tensor:
        """Images [B, 3, H, W] in 0..1 -> features [B, *]. In eval mode each depends on one image only."""
        return self.embed(self.backbone(images))

    def score(self, support: Tensor, support_labels: Tensor, query: Tensor) -> Tensor:
        """Features [..., S, *], labels [..., S] in 0..N-1, features [..., Q, *] -> logits [..., Q, N]."""
        raise NotImplementedError

    def vector(self, features: Tensor) -> Tensor:
        """Features [B, *] -> one unit vector an image, for looking at the space. `score` does not use it."""
        return F.normalize(features.flatten(1), dim=1)

    @property
    def chunkable(self) -> bool:
        """A training BatchNorm must see the whole episode: a chunk's statistics would give its class away."""
        return not any(isinstance(part, nn.BatchNorm2d) and part.training for part in self.modules())

    def tracked(self) -> dict[str, float]:
        """Learned values for training to log at each validation."""
        return {}

    def forward(
        self, support: Tensor | list[Tensor], support_labels: Tensor, query: Tensor | list[Tensor]
    ) -> Tensor:
        """One episode of images, or of their cached backbone maps -> logits [Q, N]."""
        if not (isinstance(support, Tensor) and isinstance(query, Tensor)):
            features = self.embed([torch.cat(pair) for pair in zip(support, query)])
        elif 0 < self.chunk < len(support) + len(query) and self.chunkable:
            chunks = torch.cat([support, query]).split(self.chunk)  # the backward pass encodes each again
            features = torch.cat([checkpoint(self.encode, part, use_reentrant=False) for part in chunks])
        else:
            features = self.encode(torch.cat([support, query]))
        count = len(support_labels)
        with torch.autocast(features.device.type, enabled=False):  # distances and solves need float32
            return self.score(features[:count].float(), support_labels, features[count:].float())


def membership(labels: Tensor) -> Tensor:
    """Labels [..., S] -> [..., N, S], which is 1 where image s belongs to class n."""
    member = F.one_hot(labels).mT
    if not member.any(-1).all():
        raise FslkitError("Support labels must be 0 to N-1, with at least one image of each class.")
    return member


def class_means(values: Tensor, labels: Tensor) -> Tensor:
    """Values [..., S, D] -> the mean of each class [..., N, D]."""
    member = membership(labels).to(values.dtype)
    return member @ values / member.sum(-1, keepdim=True)


def class_pools(tokens: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Tokens [..., S, M, C] -> each class's tokens [..., N, K*M, C], and which are real [..., N, K*M].

    K is the largest class's shot count. Smaller classes are padded with zeros.
    """
    member = membership(labels)
    real, index = member.topk(int(member.sum(-1).max()))  # [..., N, K]
    picked = tokens.flatten(-2).gather(
        -2, index.flatten(-2)[..., None].expand(*labels.shape[:-1], -1, tokens.shape[-2:].numel())
    )
    pools = picked.view(*index.shape[:-1], -1, tokens.shape[-1])
    real = real.bool().repeat_interleave(tokens.shape[-2], -1)
    return pools * real[..., None], real


def to_tokens(feature_map: Tensor) -> Tensor:
    """[B, C, H, W] -> [B, H*W, C], row by row."""
    return feature_map.flatten(2).mT


def cosine(a: Tensor, b: Tensor) -> Tensor:
    """[..., A, D] and [..., B, D] -> the cosine of every pair [..., A, B]."""
    return F.normalize(a, dim=-1) @ F.normalize(b, dim=-1).mT


def squared_distance(a: Tensor, b: Tensor) -> Tensor:
    """[..., A, D] and [..., B, D] -> the squared Euclidean distance of every pair [..., A, B]."""
    return a.square().sum(-1)[..., :, None] - 2 * a @ b.mT + b.square().sum(-1)[..., None, :]
