"""Score a support with unequal shots without starving its rare classes."""

import torch
from torch import Tensor

from fslkit.models.base import FewShotModel, class_means


def balanced_score(model: FewShotModel, support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
    """One episode's logits [Q, N]. With equal shots they are the model's own.

    More shots make a better prototype or a richer pool, which suits every query more, also those of other
    classes. So each class is dealt into groups of the smallest class's size, each group is scored as if it
    were a class, and a class gets the mean of its groups. The last group is filled up from the first.
    """
    counts = labels.bincount().tolist()
    size, rows, owners = min(counts), [], []
    order = support.flatten(1)[:, 0].argsort()  # the groups do not depend on the order of the files
    for label, count in enumerate(counts):
        groups = -(-count // size)
        rows.append(order[labels[order] == label][torch.arange(groups * size) % count])
        owners += [label] * groups
    logits = model.score(support[torch.cat(rows)], torch.arange(len(owners)).repeat_interleave(size), query)
    return class_means(logits.T, torch.tensor(owners)).T
