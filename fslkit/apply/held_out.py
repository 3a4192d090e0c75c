"""The leave-one-out check: label each example from the others."""

import torch
from torch import Tensor

from fslkit.apply.scoring import Scorer
from fslkit.models.balance import balanced_score
from fslkit.models.frozen import FrozenPrototypes
from fslkit.models.protonet import ProtoNet

# Outside `_by_prototypes`, each try scores all the examples again. So tries x examples is bounded.
WORK = 100_000
REFINED_WORK = 10_000_000  # for a frozen model's soft k-means, which only sums the examples
ADAPTATIONS = 10  # tries, for a method that adapts


def leave_one_out(scorer: Scorer, most: int) -> list[tuple[int, int]]:
    """(right, tried) for each class, of its first `most` examples. A costly model gets fewer tries."""
    labels, model, way = scorer.labels, scorer.model, len(scorer.names)
    members = [(labels == label).nonzero()[:, 0].tolist() for label in range(way)]
    turns = sorted((turn, row) for own in members if len(own) > 1 for turn, row in enumerate(own[:most]))
    rows = [row for _, row in turns]  # every class's first, then every class's second
    if not rows:
        return [(0, 0)] * way
    nearest_prototype = type(model).score in (ProtoNet.score, FrozenPrototypes.score)
    if nearest_prototype and scorer.groups and not model.transductive:
        logits = _by_prototypes(scorer, rows)
    else:
        work = REFINED_WORK if nearest_prototype and scorer.together else WORK
        rows = rows[: ADAPTATIONS if model.adapts else work // len(labels)]
        everyone = torch.arange(len(labels), device=labels.device)
        logits = torch.cat([scorer.only(everyone != row).logits(scorer.support[[row]]) for row in rows])
    tried = labels[rows]
    right = tried[logits.argmax(1) == tried]
    return list(zip(right.bincount(minlength=way).tolist(), tried.bincount(minlength=way).tolist()))


@torch.no_grad()
def _by_prototypes(scorer: Scorer, rows: list[int]) -> Tensor:
    """The same logits [len(rows), N], sooner: holding an example out moves only its own class's prototypes.

    It can also shrink the smallest class, and so the groups, by one. So there are two sizes of group at most.
    """
    model, support, labels = scorer.model, scorer.support, scorer.labels
    counts = labels.bincount()
    sizes = (counts[labels[rows]] - 1).clamp(max=int(counts.min())).tolist()
    by_size = {size: balanced_score(model, support, labels, support[rows], size) for size in set(sizes)}
    logits = torch.stack([by_size[size][place] for place, size in enumerate(sizes)])
    for place, (row, size) in enumerate(zip(rows, sizes)):
        mates = labels == labels[row]
        mates[row] = False
        one_class = torch.zeros_like(labels[mates])
        own = balanced_score(model, support[mates], one_class, support[[row]], size)
        logits[place, labels[row]] = own[0, 0]
    return logits
