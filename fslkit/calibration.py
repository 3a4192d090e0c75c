"""Turn a model's logits into honest confidences, from its scores on validation classes."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

MISSED = 0.05  # the floor calls this share of queries unknown, though their class is among the support's


class Calibration(NamedTuple):
    scale: float  # logits are multiplied by this before the softmax
    floor: float  # a query whose best logit is below this is like none of the classes


def calibrate(batches: Iterable[tuple[Tensor, Tensor]]) -> Calibration:
    """From batches of logits [E, Q, N] and true labels [E, Q]. The scale minimises the cross-entropy."""
    from scipy.optimize import minimize_scalar  # it is slow to load, and only training needs it

    logits, labels = (torch.cat(parts).flatten(0, 1) for parts in zip(*batches))
    logits = logits.double()
    best = minimize_scalar(lambda x: F.cross_entropy(logits * 10**x, labels).item(), bounds=(-3, 2))
    return Calibration(float(10**best.x), logits.amax(1).quantile(MISSED).item())
