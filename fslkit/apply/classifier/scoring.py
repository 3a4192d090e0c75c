"""Score queries against a user's examples, with any kind of method."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from fslkit.apply.whitening import Whitening, fit_whitening
from fslkit.devices import seeded
from fslkit.errors import FslkitError, is_out_of_memory
from fslkit.features import BATCH, check_finite
from fslkit.models.balance import balanced_score, in_groups
from fslkit.models.base import FewShotModel, score_episode, takes_pictures
from fslkit.models.linear_probe import LinearProbe
from fslkit.models.protonet import ProtoNet
from fslkit.transduction.wrapper import Transductive

TOGETHER = 2000  # a transductive classifier looks at up to this many queries at once
ADAPTED_PIXELS = (
    2_000_000  # one adaptation serves queries of this many pixels, since it keeps their gradients
)
ROUNDS = 4  # `logits_at` averages up to this many episodes, for a method that cannot score groups
PROBE_GROUPS = 200  # of all classes together, for a linear probe, whose time grows with their cube


@dataclass(frozen=True)
class Scorer:
    """A model in eval mode and its examples, on one device."""

    model: FewShotModel
    support: Tensor  # [S, *], the features, or for a method that adapts, the pictures
    labels: Tensor  # [S]
    names: list[str]
    together: bool  # may the queries inform each other?
    ridge: float = 0.0  # above 0, the model scores vectors that are whitened with it
    tiered: bool = True  # see `tiers`. Classifiers of formats 1 and 2 are not, and keep their answers.

    @property
    def counts(self) -> Tensor:
        """The examples of each class [N]."""
        return self.labels.bincount(minlength=len(self.names))

    @property
    def groups(self) -> bool:
        """Are the classes dealt into groups? The other methods must see each class as one."""
        return not (self.together or self.model.adapts or self.model.uses_names)

    @property
    def at_once(self) -> int:
        """How many queries to score in one call."""
        if takes_pictures(self.model):
            return min(TOGETHER, max(64, ADAPTED_PIXELS // self.model.backbone.size**2))
        if self.together or self.model.adapts:
            return TOGETHER
        return (
            256 if isinstance(self.model, ProtoNet | LinearProbe) else BATCH
        )  # their work is in the support

    @cached_property
    def alone(self) -> "Scorer":
        """Without the transduction that wraps the model, if the model can score the same features."""
        if isinstance(self.model, Transductive) and not takes_pictures(self.model.model):
            return replace(self, model=self.model.model, together=False)
        return self

    @cached_property
    def _whitening(self) -> Whitening:
        return fit_whitening(self.support, self.labels, self.ridge)

    @cached_property
    def _placed_support(self) -> Tensor:
        return self._placed(self.support)

    def _placed(self, features: Tensor) -> Tensor:
        return self._whitening(features) if self.ridge else features

    def only(self, rows: Tensor) -> "Scorer":
        """With these rows of the examples."""
        return replace(self, support=self.support[rows], labels=self.labels[rows])

    def among(self, members: Tensor) -> "Scorer":
        """With only these classes [N], which are numbered afresh."""
        rows, names = members[self.labels], [name for name, kept in zip(self.names, members) if kept]
        labels = (members.cumsum(0) - 1)[self.labels[rows]]
        return replace(self, support=self.support[rows], labels=labels, names=names)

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
        by_class = in_groups(self.support, self.labels, shot)
        rounds = 1 if self.model.adapts else min(ROUNDS, max(map(len, by_class)))
        episodes = [torch.cat([own[number % len(own)] for own in by_class]) for number in range(rounds)]
        return torch.stack([self.only(rows).logits(query) for rows in episodes]).mean(0)

    def nearest(self, query: Tensor) -> tuple[Tensor, Tensor]:
        """Each query's cosine to the example that is most like it, and that example's row: both [Q]."""
        return (self.vectors(query) @ self._support_vectors.T).max(1)

    @cached_property
    def _support_vectors(self) -> Tensor:
        return self.vectors(self.support)

    @torch.no_grad()
    def vectors(self, rows: Tensor) -> Tensor:
        """Examples or queries [B, *] -> unit vectors [B, D]."""
        if takes_pictures(self.model) and len(rows):
            rows = torch.cat([self.model.encode(batch) for batch in rows.split(BATCH)])
        return self.model.vector(self._placed(rows))

    @torch.no_grad()
    def _score(self, query: Tensor, size: int) -> Tensor:
        alone = self.model.transductive and not self.together
        query = self._placed(query)
        try:
            rows = [self._answer(part, size) for part in (query.split(1) if alone else [query])]
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise FslkitError(
                f"With {len(self.labels):,} examples, this model does not fit in memory. "
                "Give fewer examples, or use a frozen model."
            ) from error
        return check_finite(torch.cat(rows), "scores")

    def _answer(self, query: Tensor, size: int) -> Tensor:
        support, labels = self._placed_support, self.labels
        if self.groups:
            is_probe = self.tiered and isinstance(self.model, LinearProbe)
            most = max(2, PROBE_GROUPS // len(self.names)) if is_probe else None
            return balanced_score(self.model, support, labels, query, size, most)
        if self.model.uses_names and not self.counts.all():  # examples would outbid a class that has none
            support, labels = support[:0], labels[:0]
        with seeded(0):  # every adaptation draws the same numbers
            return score_episode(self.model, support, labels, query, self.names)


def with_spread(logits: Tensor, other: Tensor) -> Tensor:
    """Each row of `logits` [Q, N] in its own order, but spread as widely as that row of `other`."""
    centred = logits - logits.mean(1, keepdim=True)
    return centred * other.std(1, keepdim=True) / logits.std(1, keepdim=True).clamp(min=1e-12)
