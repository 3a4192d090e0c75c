"""Score each example from the others: for the leave-one-out check, and for the floor."""

import torch
from torch import Tensor

from fslkit.apply.classifier.scoring import Scorer
from fslkit.apply.classifier.tiers import reranked, tiers
from fslkit.apply.whitening import fit_whitening
from fslkit.models.balance import balanced_score
from fslkit.models.base import FewShotModel
from fslkit.models.frozen import FrozenPrototypes
from fslkit.models.protonet import ProtoNet

# Outside `_by_prototypes`, each try scores all the examples again. So tries x examples is bounded.
WORK = 100_000
REFINED_WORK = 10_000_000  # for a frozen model's soft k-means, which only sums the examples
ADAPTATIONS = 10  # tries, for a method that adapts
FOLDS = 20  # the whitening is fitted without one in this many examples at a time
PER_CLASS = 20  # the most examples of one class that are held out, for a handicap or a floor
KNOWN = 10  # examples of a class, from which it is known well enough to set a handicap
TAKEN = 0.3  # see `handicaps`. Chosen on validation classes.


def leave_one_out(scorer: Scorer, most: int) -> list[tuple[int, int]]:
    """(right, tried) for each class, of its first `most` examples. A costly model gets fewer tries."""
    rows, way = tries(scorer, most), len(scorer.names)
    if not rows:
        return [(0, 0)] * way
    tried = scorer.labels[rows]
    logits = held_out_logits(scorer, rows).cpu() - handicaps(scorer)
    for members, tier in tiers(scorer):
        kept = members[scorer.labels.cpu()]
        if own_rows := (kept.cumsum(0) - 1)[rows][kept[rows]].tolist():
            logits[kept[rows]] = reranked(logits[kept[rows]], members, held_out_logits(tier, own_rows).cpu())
    right = tried[logits.argmax(1).to(tried.device) == tried]
    return list(zip(right.bincount(minlength=way).tolist(), tried.bincount(minlength=way).tolist()))


def handicaps(scorer: Scorer, taken: float = TAKEN) -> Tensor:
    """What to take off each class's logit [N]. It is 0, but for a lone example within another class.

    A slip of the own makes such a class, which would win half of the other's photos. So if it wins over
    `taken` of the other's held-out examples, it is set back until it wins next to none.
    """
    counts, found = scorer.counts.cpu(), torch.zeros(len(scorer.names))
    lone, known = counts == 1, (counts >= KNOWN).nonzero()[:, 0]
    if not (scorer.tiered and lone.any() and len(known) and _is_quick(scorer)):
        return found
    rows = tries(scorer, PER_CLASS)
    logits, labels = held_out_logits(scorer, rows).cpu(), scorer.labels[rows].cpu()
    leads = logits[:, lone] - logits[:, ~lone].amax(1, keepdim=True)  # [rows, lone classes]
    for label in known:
        own = leads[labels == label]
        is_within = (own > 0).float().mean(0) > taken
        found[lone] = found[lone].maximum(torch.where(is_within, own.mean(0) + 3 * own.std(0), 0))
    return found


def tries(scorer: Scorer, most: int) -> list[int]:
    """The rows to hold out: every class's first, then every class's second, as far as the cost allows."""
    labels = scorer.labels
    members = [(labels == label).nonzero()[:, 0].tolist() for label in range(len(scorer.names))]
    turns = sorted((turn, row) for own in members if len(own) > 1 for turn, row in enumerate(own[:most]))
    rows = [row for _, row in turns]
    if not rows or _is_quick(scorer):
        return rows
    work = REFINED_WORK if _has_prototypes(scorer) and scorer.together else WORK
    return rows[: ADAPTATIONS if scorer.model.adapts else work // len(labels)]


def held_out_logits(scorer: Scorer, rows: list[int], shot: int = 0) -> Tensor:
    """Logits [len(rows), N], each from the other examples: from all of them, or as `shot` a class give."""
    model, support, labels = scorer.model, scorer.support, scorer.labels
    everyone = torch.arange(len(labels), device=labels.device)
    if not _is_quick(scorer):
        rests = ((scorer.only(everyone != row), support[[row]]) for row in rows)
        return torch.cat([rest.logits_at(one, shot) if shot else rest.logits(one) for rest, one in rests])
    if not scorer.ridge:
        return _by_prototypes(model, support, labels, rows, shot)
    size, parts = max(1, len(labels) // FOLDS), []
    for fold in (rows[start : start + size] for start in range(0, len(rows), size)):
        rest = ~torch.isin(everyone, everyone[fold])  # an example would fit a whitening that had seen it
        whitening = fit_whitening(support[rest], labels[rest], scorer.ridge)
        parts.append(_by_prototypes(model, whitening(support), labels, fold, shot))
    return torch.cat(parts)


def _has_prototypes(scorer: Scorer) -> bool:
    return type(scorer.model).score in (ProtoNet.score, FrozenPrototypes.score)


def _is_quick(scorer: Scorer) -> bool:
    return _has_prototypes(scorer) and scorer.groups and not scorer.model.transductive


@torch.no_grad()
def _by_prototypes(
    model: FewShotModel, support: Tensor, labels: Tensor, rows: list[int], shot: int
) -> Tensor:
    """The same logits [len(rows), N], sooner: holding an example out moves only its own class's prototypes.

    It can also shrink the smallest class, and so the groups, by one. So there are two sizes of group at most.
    """
    counts = labels.bincount()
    sizes = (counts[labels[rows]] - 1).clamp(max=shot or int(counts.min())).tolist()
    by_size = {size: balanced_score(model, support, labels, support[rows], size) for size in set(sizes)}
    logits = torch.stack([by_size[size][place] for place, size in enumerate(sizes)])
    for place, (row, size) in enumerate(zip(rows, sizes)):
        mates = labels == labels[row]
        mates[row] = False
        one_class = torch.zeros_like(labels[mates])
        own = balanced_score(model, support[mates], one_class, support[[row]], size)
        logits[place, labels[row]] = own[0, 0]
    return logits
