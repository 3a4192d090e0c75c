"""Know a saved classifier's model again, by what it computes for one fixed picture."""

import numpy as np
import torch
from torch import Tensor

from fslkit.apply.encoding import Encoder
from fslkit.apply.scoring import Scorer

Signature = dict[str, list[float]]
NUMBERS = 256  # of each part
TOLERANCE = 0.01  # of the largest number, since other devices round in other ways


def signature(encoder: Encoder, scorer: Scorer, with_scores: bool) -> Signature:
    """The picture's features, and its scores against up to three examples of each of three classes."""
    features = encoder.probe(scorer.support.device)
    parts = {"features": features}
    if with_scores:
        few = scorer.among(torch.arange(len(scorer.names), device=scorer.labels.device) < 3)
        rows = torch.cat([(few.labels == label).nonzero()[:3, 0] for label in range(len(few.names))])
        parts["scores"] = few.only(rows).logits(features.to(scorer.support.device))
    return {name: _some(values) for name, values in parts.items()}


def shared(one: Signature, other: Signature) -> Signature:
    """The parts of `one` that `other` has too."""
    return {name: values for name, values in one.items() if _close(values, other[name])}


def _some(values: Tensor) -> list[float]:
    return values.flatten()[:: 1 + values.numel() // NUMBERS].tolist()


def _close(a: list[float], b: list[float]) -> bool:
    return len(a) == len(b) and np.allclose(a, b, rtol=0, atol=TOLERANCE * np.abs(a).max())
