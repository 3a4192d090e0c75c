"""Keep one class's count of examples from harming the other classes.

Classes are compared fairly only on as many examples as the smallest has. So that comparison decides just
between the small classes and the best of the rest. The rest, a *tier*, are then compared among themselves,
as if the small ones were not there.
"""

import torch
from torch import Tensor

from fslkit.apply.classifier.scoring import Scorer


def tiers(scorer: Scorer) -> list[tuple[Tensor, Scorer]]:
    """Which classes [N] are in each tier, and their scorer. Each tier lies within the one before.

    A tier has the classes with at least twice the examples of the smallest before it. A method that adapts
    has none, since it would have to adapt again for each. Nor has a transduction, which the queries of the
    absent classes would mislead.
    """
    counts, found = scorer.counts, list[tuple[Tensor, Scorer]]()
    members = torch.ones_like(counts, dtype=torch.bool)
    while scorer.tiered and not (scorer.model.adapts or scorer.together):
        members = counts >= max(1, 2 * int(counts[members].min()))
        if members.sum() < 2:
            break
        found.append((members.cpu(), scorer.among(members)))
    return found


def reranked(logits: Tensor, members: Tensor, own: Tensor) -> Tensor:
    """Logits [Q, N], in which a tier's `members` [N] rank as in their `own` [Q, M]. Their best stays."""
    logits = logits.clone()
    logits[:, members] = own - own.amax(1, keepdim=True) + logits[:, members].amax(1, keepdim=True)
    return logits
