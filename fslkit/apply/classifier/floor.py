"""When to say "none of these": below a floor that the examples set, each scored from the others."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from fslkit.apply.classifier.held_out import PER_CLASS, held_out_logits, tries
from fslkit.apply.classifier.scoring import Scorer
from fslkit.apply.whitening import RIDGE
from fslkit.models.protonet import ProtoNet

ENOUGH = 10  # examples that can be held out
MISSED = (
    0.06  # the share of those that the floor turns away. It and the next two are from validation classes.
)
CONTRAST = 0.5
ALLOWANCE = 3.0  # see `own_floor`


class Floor(NamedTuple):
    judge: Scorer
    levels: Tensor  # [N], for the queries that are most like each class

    def finds_unknown(self, query: Tensor) -> Tensor:
        """Queries [Q, *] -> whether each is like none of the classes [Q]."""
        logits = self.judge.logits_at(query, 1).cpu()
        return likeness(logits) < self.levels[logits.argmax(1)]


def likeness(logits: Tensor, contrast: float = CONTRAST) -> Tensor:
    """Logits [Q, N] -> [Q]: the best, less part of the others' mean. A stranger suits all classes alike."""
    best = logits.amax(1)
    return best - contrast * (logits.sum(1) - best) / (logits.shape[1] - 1)


def can_judge(scorer: Scorer) -> bool:
    """By the model's own scores, or else by the cosines of its vectors, if it has one for each picture."""
    return scorer.groups or scorer.support.ndim == 2


def judge_of(scorer: Scorer, keys: list[str]) -> Scorer | None:
    """What scores a query alone, and one example at a time. None if there is none, or too few examples.

    One at a time, the scores of a held-out example are like a query's, though its class is smaller.
    """
    if not keys or not can_judge(scorer):
        return None
    last = {key or row: row for row, key in enumerate(keys)}  # copies would set the floor too high
    judge = scorer.only(torch.tensor(sorted(last.values()), device=scorer.labels.device))
    if not scorer.groups:
        cosines = ProtoNet(scorer.model.backbone, "cosine")
        judge = replace(judge, model=cosines, together=False, ridge=RIDGE)
    has_every_class = len(judge.labels.unique()) == len(judge.names)
    return judge if has_every_class and len(tries(judge, PER_CLASS)) >= ENOUGH else None


def own_floor(judge: Scorer, missed: float = MISSED, allowance: float = ALLOWANCE) -> Floor:
    """The large classes have the most say in the floor and the whitening, so a small class gets a lower one.

    It is lower by as much as its examples score below the mean, and by `allowance` deviations over its
    count, since so few examples cannot stand for all of its photos.
    """
    rows = tries(judge, PER_CLASS)
    scores, labels = likeness(held_out_logits(judge, rows, 1)).cpu(), judge.labels[rows].cpu()
    counts = judge.counts.tolist()
    levels = scores.quantile(missed).repeat(len(counts))
    for label, count in enumerate(counts):
        if judge.tiered and 2 * count <= max(counts):
            if count > 1:
                levels[label] -= (scores.mean() - scores[labels == label].mean()).clamp(min=0)
            levels[label] -= allowance * scores.std() * (1 / count - 1 / max(counts))
    return Floor(judge, levels)
