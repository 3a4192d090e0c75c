"""A classifier's encoded examples, and the corrections that add to them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fslkit.apply.labelling.label_sheets import NONE, TAKEN_BACK, as_classes
from fslkit.data.reading.images import Source
from fslkit.errors import FslkitError


class Encoded(NamedTuple):
    source: Source
    key: str  # see `content_key`
    features: Tensor  # on the CPU


@dataclass(frozen=True)
class Support:
    classes: np.ndarray  # sorted
    features: Tensor  # [S, *]
    labels: Tensor  # [S], an index into `classes`
    keys: list[str]  # each example's `content_key`
    sources: Sequence[Source | None]  # None for an example that came from a saved classifier
    first_classes: Sequence[str] = ()  # their names, before any correction
    # A person's answers: a picture's key -> its label as text, or `TAKEN_BACK`.
    corrections: dict[str, str] = field(default_factory=dict)
    checks: dict[str, str] = field(default_factory=dict)  # these teach nothing
    originals: dict[str, str] = field(default_factory=dict)  # the first label of each corrected example
    answered: frozenset[str] = frozenset()  # the keys that got an answer since the fit or the load

    @property
    def names(self) -> list[str]:
        return [str(name) for name in self.classes.tolist()]

    @cached_property
    def corrected_labels(self) -> dict[str, str]:
        """The corrections that hold."""
        return {key: label for key, label in self.corrections.items() if label != TAKEN_BACK}

    @cached_property
    def given(self) -> dict[str, str]:
        """The label, as text, of each picture that is an example of one class only, or was corrected."""
        counts = Counter(key for key, _ in self._pairs)
        return {key: name for key, name in self._pairs if counts[key] == 1} | self.corrected_labels

    @cached_property
    def first_examples(self) -> set[tuple[str, str]]:
        """The key and the label of each example as it was before any correction."""
        return {pair for pair in self._pairs if pair[0] not in self.corrections} | set(self.originals.items())

    @cached_property
    def _pairs(self) -> set[tuple[str, str]]:
        names = self.names
        return {(key, names[label]) for key, label in zip(self.keys, self.labels.tolist())}

    def checked(self, labels: dict[str, str]) -> "Support":
        return replace(self, checks=self.checks | labels, answered=self.answered.union(labels))

    def corrected(self, pictures: list[Encoded], labels: list[Any], most: int, by_name: bool) -> "Support":
        """With these pictures as examples, up to `most` in all. A label of None is none of the classes.

        A picture that is an example already moves to its new class, and moves back if that is taken back.
        A class that is left empty is dropped, unless the model goes `by_name` and no correction added it.
        """
        new, classes = _one_label_each(pictures, labels), self.classes.tolist()
        corrections = {key: NONE if label is None else str(label) for key, (_, label) in new.items()}
        originals = {key: name for key, name in self.first_examples if key in new or key in self.originals}
        for key, (picture, label) in list(new.items()):
            if label == TAKEN_BACK:
                new[key] = (
                    picture,
                    as_classes([originals[key]], classes, None)[0] if key in originals else None,
                )
        kept = [row for row, key in enumerate(self.keys) if key not in new]
        kept_labels = [classes[label] for label in self.labels[kept].tolist()]
        wanted = [(picture, label) for picture, label in new.values() if label is not None]
        added = _rarest_first(wanted, Counter(kept_labels))[: most - len(kept)]
        every_label = kept_labels + [label for _, label in added]
        if missing := {label for _, label in wanted} - set(every_label):
            raise FslkitError(f"There are {most:,} examples already, so {missing.pop()!r} cannot have one.")
        named = [name for name in classes if by_name and str(name) in self.first_classes]
        found, numbers = np.unique([*every_label, *named], return_inverse=True)
        if len(found) < 2:
            raise FslkitError("These corrections leave fewer than two classes. Keep an example of another.")
        return replace(
            self,
            classes=found,
            features=torch.cat([self.features[kept], *(picture.features[None] for picture, _ in added)]),
            labels=torch.tensor(numbers[: len(every_label)], dtype=torch.long),
            keys=[self.keys[row] for row in kept] + [picture.key for picture, _ in added],
            sources=[self.sources[row] for row in kept] + [picture.source for picture, _ in added],
            corrections=self.corrections | corrections,
            originals=originals,
            answered=self.answered.union(new),
        )


def _one_label_each(pictures: list[Encoded], labels: list[Any]) -> dict[str, tuple[Encoded, Any]]:
    by_key: dict[str, tuple[Encoded, Any]] = {}
    for picture, label in zip(pictures, labels):
        first, first_label = by_key.setdefault(picture.key, (picture, label))
        if first_label != label:
            raise FslkitError(
                f"{first.source} and {picture.source} are one picture, but have two labels. Keep one."
            )
    return by_key


def _rarest_first(pairs: list[tuple[Encoded, Any]], counts: Counter[Any]) -> list[tuple[Encoded, Any]]:
    """So that, where not all of them fit, the smallest classes grow."""
    turns = []
    for _, label in pairs:
        counts[label] += 1
        turns.append(counts[label])
    return [pairs[place] for place in np.argsort(turns, kind="stable")]
