"""Logits -> a label and a confidence for each picture."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fslkit.apply.classifier.floor import Floor
from fslkit.apply.classifier.held_out import handicaps
from fslkit.apply.classifier.scoring import Scorer, with_spread
from fslkit.apply.classifier.tiers import reranked, tiers
from fslkit.apply.labelling.label_sheets import NONE
from fslkit.apply.labelling.photo import Photo
from fslkit.apply.labelling.support import Encoded, Support
from fslkit.calibration import Calibration

SAME = 0.99999  # the cosine from which a photo is taken for an example that has no key


def calibrated_shot(calibrations: Mapping[int, Calibration], counts: Tensor) -> int | None:
    """The most examples a class that there is a calibration for, and that the smallest class has."""
    return max((shot for shot in calibrations if shot <= counts.min()), default=None)


@dataclass(frozen=True)
class Decider:
    scorer: Scorer
    support: Support
    calibrations: Mapping[int, Calibration]  # by the examples a class. 0 is any number.
    unknown: Any = None  # the label of a far picture, or None to give the nearest class
    floor: Floor | None = None  # the examples' own. Without it, the calibration's serves.

    def weigh(self, query: Tensor) -> tuple[np.ndarray, list[bool]]:
        """Queries [Q, *] -> probabilities [Q, N], and whether each is like none of the classes."""
        logits, far = self._calibrated(self.scorer, query, self._handicaps)
        for members, tier in self._tiers:
            logits = reranked(logits, members, self._calibrated(tier, query, 0)[0])
        far = self.floor.finds_unknown(query) if self.floor else far
        return logits.softmax(1).numpy(), (far & (self.unknown is not None)).tolist()

    @cached_property
    def _tiers(self) -> list[tuple[Tensor, Scorer]]:
        return tiers(self.scorer)

    @cached_property
    def _handicaps(self) -> Tensor:
        return handicaps(self.scorer)

    def _calibrated(self, scorer: Scorer, query: Tensor, handicap: Tensor | float) -> tuple[Tensor, Tensor]:
        """Logits [Q, N], and whether each query is below the calibration's floor [Q].

        All the examples rank the classes. How sure that is comes from scores like the calibrated ones.
        """
        shot = calibrated_shot(self.calibrations, scorer.counts)
        calibrated = scorer.logits(query).cpu().double()
        logits = calibrated - handicap
        refined = scorer.ridge or scorer.alone is not scorer
        if shot is not None and (refined or (shot and not scorer.has_shots(shot))):
            plain = replace(scorer.alone, ridge=0.0)
            calibrated = (plain.logits_at(query, shot) if shot else plain.logits(query)).cpu().double()
            logits = with_spread(logits, calibrated)
        scale, lowest = (1.0, -np.inf) if shot is None else self.calibrations[shot]
        return scale * logits, calibrated.amax(1) < lowest

    def decide(self, pictures: list[Encoded]) -> Iterator[Photo]:
        query = torch.stack([picture.features for picture in pictures]).to(self.scorer.support.device)
        classes, keys = self.support.classes.tolist(), self.support.keys
        by_name, examples = dict(zip(self.support.names, classes)), set(keys)
        none = NONE if self.unknown is None else self.unknown
        nearest = zip(*(part.tolist() for part in self.scorer.nearest(query))) if keys else None
        for (source, key, _), row, far in zip(pictures, *self.weigh(query)):
            cosine, example = next(nearest) if nearest else (0.0, None)
            ranked = [classes[index] for index in np.argsort(-row, kind="stable")[:2]]
            label, confidence = (none, 0.0) if far else (ranked[0], float(row.max()))
            if key in self.support.given:
                label, confidence = by_name.get(self.support.given[key], none), 1.0
            is_old_example = example is not None and not keys[example] and cosine > SAME
            taught = key in self.support.given or key in examples or is_old_example
            second = ranked[1] if label == ranked[0] else ranked[0]
            yield Photo(source, label, confidence, row, second, example, key, taught, label)
