"""Which photos to label next: doubtful ones that are like many other doubtful ones."""

import numpy as np
import torch
from torch import Tensor

SHORTLIST = 200  # only this many of the most doubtful photos are compared


def margins(probabilities: np.ndarray) -> np.ndarray:
    """[..., N] -> [...]: how far the likeliest class leads the second."""
    ordered = np.sort(probabilities, axis=-1)
    return ordered[..., -1] - ordered[..., -2]


def shortlist(probabilities: np.ndarray) -> np.ndarray:
    """[Q, N] -> the rows with the smallest margins."""
    return margins(probabilities).argsort(kind="stable")[:SHORTLIST]


def teaching_order(probabilities: np.ndarray, photos: Tensor, examples: Tensor, count: int) -> list[int]:
    """The `count` best rows, from probabilities [Q, N], and unit vectors [Q, D] and [S, D].

    Each pick is the photo that would bring an example nearest to the most doubt. So it is neither a
    freak, which would teach nothing about the others, nor the twin of an earlier pick.
    """
    doubt, cosines = 1 - torch.tensor(margins(probabilities)), (photos @ photos.T).cpu()
    nearest = (photos @ examples.T).amax(1).cpu() if len(examples) else torch.zeros(len(photos))
    picks: list[int] = []
    for _ in range(min(count, len(photos))):
        gains = ((cosines - nearest).clamp(min=0) * doubt).sum(1)
        gains[picks] = -1
        picks.append(int(gains.argmax()))
        nearest = torch.maximum(nearest, cosines[picks[-1]])
    return picks
