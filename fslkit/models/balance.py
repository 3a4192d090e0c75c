"""Score a support with unequal shots without starving its rare classes."""

import math

import torch
from torch import Tensor

from fslkit.models.base import FewShotModel, class_means, membership, score_episode


def in_groups(support: Tensor, labels: Tensor, size: int) -> list[Tensor]:
    """Each class's rows of the support, in groups [G, size]. The last group is filled up from the first."""
    order = support.flatten(1)[:, 0].argsort()  # the groups do not depend on the order of the files
    by_class = []
    for label, count in enumerate(labels.bincount().tolist()):
        places = torch.arange(math.ceil(count / size) * size, device=order.device) % count
        by_class.append(order[labels[order] == label][places].view(-1, size))
    return by_class


def balanced_score(
    model: FewShotModel,
    support: Tensor,
    labels: Tensor,
    query: Tensor,
    size: int = 0,
    most: int | None = None,
) -> Tensor:
    """One episode's logits [Q, N]. With equal shots they are the model's own.

    More shots make a better prototype or a richer pool, which suits every query more, also those of other
    classes. So each class is dealt into groups of `size`, which by default is that of the smallest class.
    Each group is scored as if it were a class, and a class gets the mean of its groups, up to `most`.
    """
    by_class = [own[:most] for own in in_groups(support, labels, size or int(labels.bincount().min()))]
    groups = torch.cat(by_class)  # [G, size]
    owners = torch.tensor([label for label, own in enumerate(by_class) for _ in own], device=labels.device)
    numbers = torch.arange(len(groups), device=labels.device).repeat_interleave(groups.shape[1])
    return class_means(score_episode(model, support[groups.flatten()], numbers, query).T, owners).T


def fair_prototypes(support: Tensor, labels: Tensor) -> Tensor:
    """Unit vectors [..., S, D] -> prototypes [..., N, D]. With equal shots they are unit vectors too.

    The mean of more examples is shorter, so dividing by its length would favour its class. Each mean is
    divided by the length that it would have with as few examples as the smallest class.
    """
    means, shots = class_means(support, labels), membership(labels).sum(-1)
    alike = (shots * means.square().sum(-1) - 1) / (shots - 1).clamp(min=1)  # two classmates' mean cosine
    squared_length = alike + (1 - alike) / shots.amin(-1, keepdim=True)
    return means / squared_length.clamp(min=1e-12).sqrt()[..., None]
