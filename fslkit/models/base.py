"""The interface of every method, and the grouping by label that they share."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fslkit.errors import FslkitError
from fslkit.models.backbones import Backbone

Inputs = Tensor | list[Tensor]  # images, or their backbone maps


class FewShotModel(nn.Module):
    """A method is two steps: `embed` gives each image's features, and `score` compares them in an episode.

    Most methods define only those two, and set none of the switches.
    """

    transductive = False  # does a query's score depend on the other queries?
    uses_names = False  # does `score` take `names`, a word or phrase for each class?
    batched = True  # does `score` take a leading batch of episodes?
    adapts = False  # does it learn within an episode? Then it defines `adapt` in the place of `score`.
    adapts_features = False  # does `adapt` take features, and not pictures?
    name: str  # `build` fills in these two
    settings: dict[str, Any]

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def embed(self, maps: list[Tensor]) -> Tensor:
        """Backbone maps, each [B, C, H, W] -> features [B, *]. By default the last map as one vector."""
        return self.backbone.vector(maps[-1])

    def score(self, support: Tensor, support_labels: Tensor, query: Tensor) -> Tensor:
        """Features [..., S, *], labels [..., S] in 0..N-1, features [..., Q, *] -> logits [..., Q, N]."""
        raise FslkitError(f"{type(self).__name__} defines no `score`. Define it, or `adapt` with `adapts`.")

    def encode(self, images: Tensor) -> Tensor:
        """Images [B, 3, H, W] in 0..1 -> features [B, *]. In eval mode each depends on one image only."""
        return self.embed(self.backbone(images))

    def forward(
        self, support: Inputs, support_labels: Tensor, query: Inputs, names: Sequence[str] = ()
    ) -> Tensor:
        """One episode of images, or of their backbone maps -> logits [Q, N]."""
        support, query = encode_episode(self, support, query)
        return score_episode(self, support, support_labels, query, names)

    # What only a few methods need

    def adapt(self, support: Tensor, support_labels: Tensor, query: Tensor) -> Tensor:
        """One episode's images [S, 3, H, W], labels [S] and images [Q, 3, H, W] -> logits [Q, N]."""
        raise FslkitError(f"{type(self).__name__} sets `adapts`, but defines no `adapt`.")

    def penalty(self, support: Tensor, support_labels: Tensor) -> Tensor | float:
        """An extra training loss, from the support as `score` or `adapt` gets it."""
        return 0.0

    def loss(
        self, support: Inputs, labels: Tensor, query: Inputs, truth: Tensor, names: Sequence[str] = ()
    ) -> tuple[Tensor, Tensor]:
        """An episode's loss and logits. Override this, and the loop takes it in the place of its own."""
        support, query = encode_episode(self, support, query)
        logits = score_episode(self, support, labels, query, names)
        with torch.autocast(query.device.type, enabled=False):
            return F.cross_entropy(logits, truth) + self.penalty(support, labels), logits

    def vector(self, features: Tensor) -> Tensor:
        """Features [B, *] -> one unit vector an image, for transduction and for looking at the space."""
        return F.normalize(features.flatten(1), dim=1)

    def tracked(self) -> dict[str, float]:
        """Learned values for training to log at each validation."""
        return {}

    @staticmethod
    def unused(settings: Mapping[str, Any]) -> dict[str, str]:
        """Each setting that can have no effect beside these others -> what would give it one."""
        return {}

    @cached_property
    def cacheable(self) -> bool:
        """Can the backbone's maps be stored? Not if the method changes a picture before the backbone."""
        return type(self).encode is FewShotModel.encode


def takes_pictures(model: FewShotModel) -> bool:
    """Does the method get an episode's pictures, and not their features?"""
    return model.adapts and not model.adapts_features


def encode_episode(model: FewShotModel, support: Inputs, query: Inputs) -> tuple[Tensor, Tensor]:
    """The features of the support and of the queries, from one batch, so that a BatchNorm sees them all."""
    if isinstance(support, Tensor) and isinstance(query, Tensor):
        both, count = torch.cat([support, query]), len(support)
        both = both if takes_pictures(model) else model.encode(both)
    else:
        both, count = model.embed([torch.cat(pair) for pair in zip(support, query)]), len(support[0])
    both = both.to(torch.promote_types(both.dtype, torch.float32))
    return both[:count], both[count:]


def score_episode(
    model: FewShotModel, support: Tensor, labels: Tensor, query: Tensor, names: Sequence[str] = ()
) -> Tensor:
    """One episode, as `encode_episode` gives it -> logits [Q, N], by the method's `score` or its `adapt`."""
    if model.uses_names and not names:
        raise FslkitError(f"{type(model).__name__} needs the names of the classes. Give `names`.")
    extra, kind = {"names": list(names)} if model.uses_names else {}, query.device.type
    if not model.adapts:
        with torch.autocast(kind, enabled=False):  # distances and solves need float32
            return model.score(support, labels, query, **extra)
    # The precision as it is, but with no kept copies of the weights, which would miss an inner step.
    fresh_weights = torch.autocast(
        kind, torch.get_autocast_dtype(kind), torch.is_autocast_enabled(kind), False
    )
    if model.training:
        with torch.enable_grad(), fresh_weights:
            return model.adapt(support, labels, query, **extra)
    before = {name: value.clone() for name, value in model.state_dict().items()}
    try:
        with torch.enable_grad(), fresh_weights:
            return model.adapt(support, labels, query, **extra).detach()
    finally:  # what one test episode taught the model must not reach the next
        model.load_state_dict(before)
        model.eval().zero_grad()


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
    a_squared, b_squared = (torch.linalg.vector_norm(x, dim=-1).square() for x in (a, b))
    return a_squared[..., :, None] - 2 * (b @ a.mT).mT + b_squared[..., None, :]
