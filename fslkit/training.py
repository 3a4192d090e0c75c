"""Episodic training (GRCD-Net's Algorithm 3), for every method."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from accelerate import Accelerator
from accelerate.utils import send_to_device
from filelock import FileLock
from torch import Tensor
from torch.utils.data import DataLoader
from tqdm.auto import tqdm

from fslkit import runs
from fslkit.calibration import calibrate
from fslkit.data.datasets import Dataset
from fslkit.data.episodes import check_episode
from fslkit.data.feed import Batch, EpisodeFeed, Inputs, derived_seed
from fslkit.data.transforms import Pictures
from fslkit.errors import FslkitError, check_at_least
from fslkit.evaluation import accuracies_of, score_episodes
from fslkit.features import backbone_maps, encode, weights_digest
from fslkit.models.base import FewShotModel
from fslkit.models.registry import build, default_settings, lookup
from fslkit.recipes import Recipe, default_recipe
from fslkit.results import interval
from fslkit.settings import override
from fslkit.storage import atomic


def train(
    name: str,
    data: Dataset,
    *,
    seed: int = 0,
    out: str | Path | None = None,
    workers: int = 0,
    **changes: Any,
) -> runs.Run:
    """Train a model at the dataset's profile. `changes` are model settings and recipe fields.

    A finished run is loaded, and an interrupted one goes on from its last validation.
    """
    check_at_least(0, seed=seed, workers=workers)
    settings, recipe, changed = _plan(name, data, changes)
    model = build(name, seed=seed, **settings)
    model.chunk = recipe.chunk
    precision = os.environ.get("ACCELERATE_MIXED_PRECISION", "fp16" if torch.cuda.is_available() else "no")
    accelerator = Accelerator(cpu=not torch.accelerator.is_available(), mixed_precision=precision)
    config = {
        "model": name,
        "settings": settings | {"weights": Path(settings["weights"]).name},
        "pretrained": weights_digest(model.backbone) if model.backbone.pretrained else None,
        "dataset": data.name,
        "train": data.train.describe(),
        "val": data.val.describe(),
        "profile": data.profile.name,
        "recipe": asdict(recipe),
        "changes": changed,
        "seed": seed,
        "precision": precision,
        "processes": accelerator.num_processes,
    }
    folder = Path(out).expanduser() if out else runs.default_folder(config, model)
    if not runs.is_finished(folder, config):
        with FileLock(folder / ".lock") if accelerator.is_main_process else nullcontext():
            accelerator.wait_for_everyone()
            if not runs.is_finished(folder, config):  # another notebook may have trained it meanwhile
                try:
                    Trainer(model, data, recipe, config, folder, accelerator, workers).fit()
                except (RuntimeError, MemoryError) as error:  # each device words it in its own way
                    if not re.search("out of memory|allocate memory|MemoryError", repr(error)):
                        raise
                    raise FslkitError(_smaller(model, recipe)) from error
    run = runs.load_run(folder)
    before, *after = (row["val_accuracy"] for row in run.history)
    if max(after) <= before and data.profile.name != "smoke":
        print(f"Training did not help on the validation classes: untrained, {name} had {before:.1f} %.")
    return run


def _smaller(model: FewShotModel, recipe: Recipe) -> str:
    images = recipe.way * (recipe.shot + recipe.query)
    if model.chunkable and recipe.chunk != 1:
        change = f"chunk={max(1, min(recipe.chunk or images, images) // 2)}, which computes the same"
    else:
        change = f"query={max(1, recipe.query // 2)} or a lower way"
    return f"Out of memory in an episode of {images} images. Try --set {change}, with a new --out."


def _plan(name: str, data: Dataset, changes: dict[str, Any]) -> tuple[dict[str, Any], Recipe, dict[str, Any]]:
    """The model's settings, the recipe, and where the recipe departs from its profile."""
    if not lookup(name).trains:
        raise FslkitError(f"{name} needs no training. Run `fslkit evaluate {name}`.")
    if min(len(data.train.classes), len(data.val.classes)) < 2:
        raise FslkitError(
            f"{data.name} has too few classes to train on ({len(data.files)}). "
            "Training needs 15, or train/, val/ and test/ folders that share none. "
            "A frozen model, such as frozen-dinov2, needs no training."
        )
    defaults = default_settings(name)
    usual = asdict(default_recipe(changes.get("backbone", defaults["backbone"]), data.train))
    chosen = override(defaults | usual, changes)
    recipe = Recipe(**{key: chosen[key] for key in usual})
    check_episode(data.train, recipe.way, recipe.shot, recipe.query)
    check_episode(data.val, min(5, recipe.way), recipe.val_shot, recipe.val_query)
    changed = {key: chosen[key] for key in usual if chosen[key] != usual[key]}
    return {key: chosen[key] for key in defaults}, recipe, changed


class Trainer:
    """Two stages, with a validation and a checkpoint every `val_every` episodes."""

    def __init__(
        self,
        model: FewShotModel,
        data: Dataset,
        recipe: Recipe,
        config: dict[str, Any],
        folder: Path,
        accelerator: Accelerator,
        workers: int,
    ) -> None:
        self.model, self.data, self.recipe, self.config, self.folder = model, data, recipe, config, folder
        self.accelerator, self.workers, self.seed = accelerator, workers, config["seed"]
        self.val = data.val.first(max(recipe.val_per_class, recipe.val_shot + recipe.val_query))
        self.state: dict[str, Any] = {"history": [], "seconds": 0.0}
        if (folder / runs.CHECKPOINT).exists():
            self.state = torch.load(folder / runs.CHECKPOINT, map_location="cpu", weights_only=True)
            model.load_state_dict(self.state["weights"])
        self.started = time.monotonic() - self.state["seconds"]

    def fit(self) -> None:
        recipe, warmup = self.recipe, min(self.recipe.warmup, self.recipe.episodes)
        self.save("training")
        if not self.state["history"]:
            self.validate(0, [])  # the start of the curve. The first trained weights replace it as the best.
        done = self.state["history"][-1]["episode"]
        quiet = {} if self.accelerator.is_main_process else {"disable": True}
        with (
            torch.enable_grad(),  # a notebook may have turned them off
            torch.random.fork_rng(devices=[]),
            tqdm(
                desc=f"training {self.model.name}", total=recipe.episodes, initial=done, leave=False, **quiet
            ) as bar,
        ):
            for start, stop, frozen in [(0, warmup, True), (warmup, recipe.episodes, False)]:
                if max(start, done) < stop:
                    self.stage(range(max(start, done), stop), frozen, resumed=done > start, bar=bar)
        self.save("finished")

    def stage(self, steps: range, frozen: bool, resumed: bool, bar: tqdm) -> None:
        recipe, accelerator = self.recipe, self.accelerator
        self.model.backbone.freeze(frozen)
        wrapped, optimizer = accelerator.prepare(self.model.train(), self.new_optimizer())
        parts = {"optimizer": optimizer} | ({"scaler": accelerator.scaler} if accelerator.scaler else {})
        for name, part in parts.items() if resumed else ():
            part.load_state_dict(self.state[name])
        recent = []
        for step, (support, support_labels, query, query_labels) in zip(steps, self.feed(steps, frozen)):
            torch.manual_seed(derived_seed(self.seed, step, 1 + accelerator.process_index))  # for dropout
            optimizer.param_groups[0]["lr"] = recipe.rate(step)
            logits = wrapped(support, support_labels, query)  # Algorithm 3, lines 2-9
            loss = F.cross_entropy(logits, query_labels)  # Eq. 21-22
            if not accelerator.reduce(loss.detach()).isfinite():
                self.save("diverged")
                raise FslkitError(
                    f"The loss is not finite at episode {step + 1}. {self.folder} keeps the best weights "
                    f"so far. Lower `{'warmup_lr' if frozen else 'lr'}`, or set `clip`."
                )
            optimizer.zero_grad()
            accelerator.backward(loss)
            if recipe.clip:
                accelerator.clip_grad_norm_(wrapped.parameters(), recipe.clip)
            optimizer.step()
            recent.append((loss.item(), 100 * (logits.argmax(-1) == query_labels).float().mean().item()))
            bar.update()
            if (step + 1) % recipe.val_every == 0 or step == steps[-1]:
                self.state |= {name: part.state_dict() for name, part in parts.items()}
                bar.set_postfix(val=f"{self.validate(step + 1, recent):.1f}%")
                recent = []
        accelerator.free_memory()  # the next stage syncs other parameters

    def new_optimizer(self) -> torch.optim.Optimizer:
        parameters = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        if self.recipe.optimizer == "sgd":
            return torch.optim.SGD(
                parameters, momentum=0.9, nesterov=True, weight_decay=self.recipe.weight_decay
            )
        return torch.optim.AdamW(parameters, weight_decay=self.recipe.weight_decay)

    def feed(self, steps: range, frozen: bool) -> Iterator[Batch]:
        """This process's episode for each step."""
        recipe, images, workers = self.recipe, self.data.train, self.workers
        load: Callable[[Tensor], Inputs] = Pictures(images, self.model.backbone, recipe.augment)
        if frozen and recipe.cache_maps and self.model.cacheable:
            maps = backbone_maps(self.model.backbone, images)
            load, workers = lambda rows: [stage[rows] for stage in maps], 0
        episodes = EpisodeFeed(images, load, recipe.way, recipe.shot, recipe.query, self.seed)
        mine = [step * self.accelerator.num_processes + self.accelerator.process_index for step in steps]
        for batch in DataLoader(episodes, batch_size=None, sampler=mine, num_workers=workers):
            if isinstance(batch, FslkitError):
                raise batch
            yield send_to_device(batch, self.accelerator.device)

    def validate(self, episode: int, recent: list[tuple[float, float]]) -> float:
        """Score the same validation episodes each time, keep the best weights, and write a checkpoint."""
        model, recipe, state, images = self.model, self.recipe, self.state, self.val
        shape = (min(5, recipe.way), recipe.val_shot, recipe.val_query, recipe.val_episodes)
        scores = list(score_episodes(model, encode(model, images, cache=False), images, *shape, seed=0))
        accuracies = accuracies_of(scores)
        row = {"val_accuracy": accuracies.mean(), "val_ci95": interval(accuracies), **model.tracked()}
        if recent:
            row |= dict(zip(["loss", "accuracy"], np.mean(recent, 0)))
        row = {name: round(float(value), 4) for name, value in row.items()}
        state["weights"] = {
            name: value.cpu().contiguous().clone() for name, value in model.state_dict().items()
        }
        if all(row["val_accuracy"] > earlier["val_accuracy"] for earlier in state["history"][1:]):
            state |= {"best": state["weights"], "best_episode": episode, "calibration": [*calibrate(scores)]}
        state["history"].append({"episode": episode, **row})
        state["seconds"] = round(time.monotonic() - self.started, 1)
        if self.accelerator.is_main_process:
            with atomic(self.folder / runs.CHECKPOINT) as temporary:
                torch.save(state, temporary)
        self.save("training")
        return row["val_accuracy"]

    def save(self, status: str) -> None:
        if self.accelerator.is_main_process:
            outcome = {
                name: self.state.get(name) for name in ("best_episode", "calibration", "seconds", "history")
            }
            outcome = {"status": status, "environment": runs.environment(), **outcome}
            runs.save_run(
                self.folder, self.config, outcome, None if status == "training" else self.state["best"]
            )
            if status == "finished":
                (self.folder / runs.CHECKPOINT).unlink()
        self.accelerator.wait_for_everyone()
