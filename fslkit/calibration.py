"""Turn a model's logits into honest confidences, from its scores on validation classes."""

import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import minimize_scalar
from torch import Tensor

from fslkit.models.base import FewShotModel
from fslkit.storage import shipped

MISSED = 0.05  # the floor calls this share of queries unknown, though their class is among the support's


class Calibration(NamedTuple):
    scale: float  # logits are multiplied by this before the softmax
    floor: float  # a query whose best logit is below this is like none of the classes


def calibrate(batches: Iterable[tuple[Tensor, Tensor]]) -> Calibration:
    """From batches of logits [E, Q, N] and true labels [E, Q]. The scale minimises the cross-entropy."""
    logits, labels = (torch.cat(parts).flatten(0, 1) for parts in zip(*batches))
    logits = logits.double()
    best = minimize_scalar(lambda x: F.cross_entropy(logits * 10**x, labels).item(), bounds=(-3, 2))
    return Calibration(float(10**best.x), logits.amax(1).quantile(MISSED).item())


def shipped_calibration(model: FewShotModel) -> dict[int, Calibration]:
    """Shots -> the calibration that comes with the kit, for a frozen model with these very settings."""
    records = json.loads((shipped("figures") / "records" / "calibration.json").read_text(encoding="utf-8"))
    mine = [one for one in records if (one["model"], one["settings"]) == (model.name, model.settings)]
    return {one["shot"]: Calibration(one["scale"], one["floor"]) for one in mine}


def calibration_for(known: Mapping[int, Calibration], shot: int) -> Calibration | None:
    """Between the known ones, by 1 / shot, to which a prototype's variance is proportional."""
    shots = sorted(known, reverse=True)
    columns = zip(*(known[k] for k in shots))
    values = [float(np.interp(1 / shot, [1 / k for k in shots], column)) for column in columns]
    return Calibration(*values) if known else None
