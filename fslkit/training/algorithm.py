"""GRCD-Net's Algorithm 3, which is how every method here learns."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import torch

from fslkit.data.feed import Episode
from fslkit.models.base import FewShotModel
from fslkit.recipes import Recipe
from fslkit.training.engine import Engine

Episodes = Callable[[range, bool], Iterable[Episode]]  # a stage's steps, and whether it is frozen -> episodes


class Step(NamedTuple):
    done: int  # the episodes so far
    loss: float
    accuracy: float  # on the episode's queries, in percent


def algorithm_3(
    model: FewShotModel, recipe: Recipe, episodes: Episodes, engine: Engine, done: int = 0
) -> Iterator[Step]:
    """Train for the recipe's episodes after the first `done`, and report each one."""
    for steps, frozen in recipe.stages(done):  # the warm-up, then the whole model
        model.backbone.freeze(frozen)
        loss_of, optimizer = engine.prepare(model.train(), recipe.new_optimizer(model.parameters()))
        for step, episode in zip(steps, episodes(steps, frozen)):  # line 1
            loss, logits = loss_of(episode)  # lines 2-12: features, similarities, cross-entropy
            optimizer.zero_grad()
            engine.backward(loss, recipe.clip)
            optimizer.param_groups[0]["lr"] = recipe.rate(step)
            optimizer.step()  # line 13
            accuracy = 100 * torch.mean((logits.argmax(-1) == episode.truth).float())
            yield Step(step + 1, engine.mean(loss), accuracy.item())
