"""The training loop of every method, which is GRCD-Net's Algorithm 3.

Sample an episode, encode its pictures, score its queries, take the cross-entropy, and step. Now and then,
validate on other classes, and keep the best weights. Accelerate sees to the device and the precision.
"""

import math
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import cast

import numpy as np
import torch
import torch.nn.functional as F
from accelerate import Accelerator
from torch import Tensor, nn

from fslkit.data.imageset import ImageSet
from fslkit.evaluation import accuracies_of, inputs_of, score_episodes
from fslkit.features import NotFinite
from fslkit.models.base import FewShotModel, encode_episode, score_episode
from fslkit.recipes import Recipe
from fslkit.records import Validation
from fslkit.results import interval
from fslkit.runs import Progress, copy_of_weights
from fslkit.training.feed import Episode

SOURCE = Path(__file__).read_text(encoding="utf-8")  # after an edit to this file, no earlier run is reused


class EpisodeLoss(nn.Module):
    """One episode -> its loss, and its logits. Accelerate takes effect only inside a module's `forward`."""

    def __init__(self, model: FewShotModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, episode: Episode) -> tuple[Tensor, Tensor]:
        model, (support, labels, query, truth, names) = self.model, episode
        if type(model).loss is not FewShotModel.loss:  # the method brings a loss of its own
            return model.loss(*episode)
        support, query = encode_episode(model, support, query)  # pictures -> features [S, *] and [Q, *]
        logits = score_episode(model, support, labels, query, names)  # [Q, N]
        with torch.autocast(query.device.type, enabled=False):  # in full precision
            return F.cross_entropy(logits, truth) + model.penalty(support, labels), logits  # Eq. 22


def algorithm_3(
    model: FewShotModel,
    recipe: Recipe,
    sample: Callable[[range, bool], Iterator[Episode]],
    val: ImageSet,
    accelerator: Accelerator,
    progress: Progress,
) -> Iterator[dict[str, float]]:
    """Train from where `progress` stands, and give a row of figures for each step.

    `sample(steps, frozen)` gives the episodes of those steps. `val` has the validation classes' pictures.
    """
    if not progress.history:  # the untrained start competes with the trained weights
        yield validate(model, recipe, val, progress, {"episode": 0})
    recent = []  # each episode's loss and accuracy, since the last validation
    for steps, frozen in recipe.stages(progress.done):  # the warm-up, and then the whole model
        model.backbone.freeze(frozen)
        accelerator.free_memory()  # it lets go of the last stage
        loss_of, optimizer = accelerator.prepare(EpisodeLoss(model.train()), new_optimizer(model, recipe))
        if progress.optimizer and steps.start != recipe.warmup:  # it was interrupted within this stage
            optimizer.load_state_dict(progress.optimizer)
        episodes = sample(steps, frozen)

        for step in steps:
            optimizer.zero_grad()
            for episode in islice(episodes, recipe.per_step):  # usually one
                loss, logits = loss_of(episode)
                accelerator.backward(loss / recipe.per_step)
                accuracy = 100 * (logits.argmax(-1) == episode.truth).float().mean()
                recent.append((accelerator.reduce(loss.detach(), "mean").item(), accuracy.item()))
            if recipe.clip:
                accelerator.clip_grad_norm_(model.parameters(), recipe.clip)
            optimizer.param_groups[0]["lr"] = recipe.rate(step)
            optimizer.step()

            done = step + 1
            row = mean_row(done, recent[-recipe.per_step :])
            if done % recipe.val_every == 0 or done in (recipe.warmup, recipe.episodes):
                row = validate(model, recipe, val, progress, mean_row(done, recent)) | row
                progress.optimizer, recent = optimizer.state_dict(), []
            yield row


def mean_row(done: int, episodes: list[tuple[float, float]]) -> dict:
    """The mean loss and accuracy of some episodes. A loss that is not finite ends the run."""
    loss, accuracy = np.mean(episodes, 0).tolist()
    if not math.isfinite(loss):
        raise NotFinite
    return {"episode": done, "loss": loss, "accuracy": accuracy}


def validate(model: FewShotModel, recipe: Recipe, val: ImageSet, progress: Progress, row: dict) -> dict:
    """Score the same validation episodes each time. Add `row` to the history, and keep the best weights."""
    features = inputs_of(model, val, cache=False)
    shape = (min(recipe.val_way, recipe.way), recipe.val_shot, recipe.val_query, recipe.val_episodes)
    accuracies = accuracies_of(score_episodes(model, features, val, *shape, seed=0))
    figures = row | {"val_accuracy": accuracies.mean(), "val_ci95": interval(accuracies), **model.tracked()}
    row = {name: round(float(value), 4) for name, value in figures.items()} | {"episode": row["episode"]}

    progress.weights = copy_of_weights(model)
    leaves_the_start = recipe.keep == "trained" and progress.best_episode == 0
    if leaves_the_start or row["val_accuracy"] > progress.best_accuracy:
        progress.best, progress.best_episode = progress.weights, row["episode"]
    progress.history.append(cast(Validation, row))
    return row


def new_optimizer(model: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    """For the parameters that are not frozen. The loop sets its learning rate at every step."""
    learning = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(learning, momentum=0.9, nesterov=True, weight_decay=recipe.weight_decay)
    adam = torch.optim.Adam if recipe.optimizer == "adam" else torch.optim.AdamW
    return adam(learning, weight_decay=recipe.weight_decay)
