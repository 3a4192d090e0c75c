"""Score queries against a user's examples, with any kind of method."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fslkit.features import BATCH, check_finite
from fslkit.models.balance import balanced_score, deal
from fslkit.models.base import FewShotModel
from fslkit.models.linear_probe import LinearProbe
from fslkit.models.protonet import ProtoNet

TOGETHER = 2000  # a transductive classifier looks at up to this many queries at once
ADAPTED_PIXELS = (
    2_000_000  # one adaptation serves queries of this many pixels, since it keeps their gradients
)
ROUNDS = 4  # `logits_at` averages up to this many episodes, for a method that cannot score groups


@dataclass(frozen=True)
class Scorer:
    """A model in eval mode and its examples, on one device."""

    model: FewShotModel
    support: Tensor  # [S, *], as `model.represent` gives it
    labels: Tensor  # [S]
    names: list[str]
    together: bool  # may the queries inform each other?

    @property
    def groups(self) -> bool:
        """Are the classes dealt into groups? The other methods must see each class as one."""
        return not (self.together or self.model.adapts or self.model.uses_names)

    @property
    def at_once(self) -> int:
        """How many queries to score in one call."""
        if self.model.adapts:
            return min(TOGETHER, max(64, ADAPTED_PIXELS // self.model.backbone.size**2))
        if self.together:
            return TOGETHER
        return (
            256 if isinstance(self.model, ProtoNet | LinearProbe) else BATCH
        )  # their work is in the support

    def only(self, rows: Tensor) -> "Scorer":
        """With these rows of the examples."""
        return replace(self, support=self.support[rows], labels=self.labels[rows])

    def logits(self, query: Tensor) -> Tensor:
        """Queries [Q, *] -> logits [Q, N], from all the examples."""
        return self._score(query, 0)

    def has_shots(self, shot: int) -> bool:
        """Are `logits` already scores of `shot` examples a class?"""
        counts = self.labels.bincount()
        return bool(counts.min() == shot if self.groups else (counts == shot).all())

    def logits_at(self, query: Tensor, shot: int) -> Tensor:
        """Logits [Q, N] as `shot` examples a class give them. No class may have fewer."""
        if self.groups:
            return self._score(query, shot)
        hands = deal(self.support, self.labels, shot)
        rounds = 1 if self.model.adapts else min(ROUNDS, max(map(len, hands)))
        episodes = [torch.cat([hand[number % len(hand)] for hand in hands]) for number in range(rounds)]
        return torch.stack([self.only(rows).logits(query) for rows in episodes]).mean(0)

    @torch.no_grad()
    def _score(self, query: Tensor, size: int) -> Tensor:
        alone = self.model.transductive and not self.together
        rows = []
        for part in query.split(1) if alone else [query]:
            if self.groups:
                rows.append(balanced_score(self.model, self.support, self.labels, part, size))
            else:
                with torch.random.fork_rng(devices=[]):  # every adaptation draws the same numbers
                    torch.default_generator.manual_seed(0)
                    rows.append(self.model.answer(self.support, self.labels, part, self.names))
        return check_finite(torch.cat(rows), "scores")


def with_spread(logits: Tensor, other: Tensor) -> Tensor:
    """Each row of `logits` [Q, N] in its own order, but spread as widely as that row of `other`."""
    centred = logits - logits.mean(1, keepdim=True)
    return centred * other.std(1, keepdim=True) / logits.std(1, keepdim=True).clamp(min=1e-12)
