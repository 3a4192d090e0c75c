"""Which folder a run has, and whether what a folder holds is that very run.

That takes the same configuration, the same text of the loop, and the same probe of the rest of the code.
"""

import ast
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import torch

from fslkit import __version__, runs
from fslkit.data.transforms import to_batch, transform
from fslkit.devices import seeded
from fslkit.errors import FslkitError
from fslkit.models.base import FewShotModel
from fslkit.probes import Probe, as_numbers, drawn_episode, still_computes
from fslkit.records import Config, RunFile
from fslkit.storage import cache_dir
from fslkit.storage.digests import digest
from fslkit.storage.outputs import check_apart
from fslkit.training import loop
from fslkit.training.feed import Episode
from fslkit.training.plan import Plan


def marks_of(plan: Plan) -> dict:
    """What run.json keeps of today's code. The loop's comments and layout do not count."""
    return {"loop": digest(ast.unparse(ast.parse(loop.SOURCE))), "probe": training_probe(plan)}


def training_probe(plan: Plan) -> Probe:
    """What the loop would get from the rest of the code: the pictures, the loss, the gradients, the rates."""
    recipe, images = plan.recipe, plan.data.train
    way = recipe.way if runs.is_users_own(plan.model) else 3  # a user's method may take only its own number
    with seeded(0), torch.enable_grad():
        model, (pictures, labels, names) = _with_noise(plan.model), drawn_episode(way)
        batch = to_batch(
            map(transform(model.backbone, recipe.augment, images.framing, images.flips), pictures)
        )
        support, query = batch.split([len(labels), way])
        frozen = recipe.stages()[-1][1]
        model.backbone.freeze(frozen)
        with torch.no_grad():
            if plan.uses_stored_maps(frozen):
                support, query = model.backbone(support), model.backbone(query)
            tested = model.eval()(support, labels, query, names)
        loss, logits = loop.EpisodeLoss(model.train())(
            Episode(support, labels, query, torch.arange(way), names)
        )
        learning, norms = [one for one in model.parameters() if one.requires_grad], torch.zeros(8)
        for index, gradient in enumerate(torch.autograd.grad(loss, learning, materialize_grads=True)):
            norms[index % len(norms)] += gradient.norm()
    rates = [recipe.rate(step) for step in np.linspace(0, recipe.episodes - 1, 12).astype(int).tolist()]
    values = {
        "test": tested,
        "logits": logits,
        "loss": loss,
        "gradients": norms,
        "rates": torch.tensor(rates),
    }
    return {name: as_numbers(value) for name, value in values.items()}


def _with_noise(model: FewShotModel) -> FewShotModel:
    """A copy with noise on its new weights. A branch that starts at zero would hide every edit to it."""
    model = deepcopy(model)
    pretrained = set(model.backbone.parameters()) if model.backbone.pretrained else set()
    for parameter in model.parameters():
        if parameter not in pretrained:
            noise = np.random.RandomState(parameter.numel() % 2**32).standard_normal(parameter.shape)
            spread = 0.5 * parameter[0].numel() ** -0.5 if parameter.ndim > 1 else 0.1
            parameter.data += spread * torch.as_tensor(noise, dtype=parameter.dtype)
    return model


def run_in(folder: Path) -> RunFile | None:
    """The run in a folder, if there is one. A folder that holds anything else is refused."""
    if (folder / runs.INFO).exists():
        return runs.read_info(folder)
    if folder.is_file() or any(not path.name.startswith(".") for path in folder.glob("*")):
        raise FslkitError(f"{folder} already holds something that is not a run. Choose another --out.")
    return None


def ended_run(folder: Path, plan: Plan, config: Config, marks: dict) -> runs.Run | None:
    """This very run, if it has ended here. A folder that holds another is refused.

    A run may be given another number of episodes, as long as it has not done more.
    """
    if not (info := run_in(folder)):
        return None
    stored, outcome, episodes = info["config"], info["outcome"], config["recipe"]["episodes"]
    same_length, done = stored["recipe"]["episodes"] == episodes, runs.episodes_done(outcome["history"])
    if done <= episodes and outcome["status"] != "diverged":
        stored = stored | {"recipe": stored["recipe"] | {"episodes": episodes}}
    decisive = [
        name for name in config | stored if name not in ("changes", "inherited", "fixed_view")
    ]  # others imply these
    if different := [name for name in decisive if stored.get(name) != config.get(name)]:
        raise FslkitError(
            f"{folder} holds a run that differs in {', '.join(different)}. "
            "Choose another --out, or give --force."
        )
    if not runs.is_of_another_release(info):
        as_it_began = replace(
            plan, recipe=replace(plan.recipe, episodes=info["config"]["recipe"]["episodes"])
        )
        probe = partial(training_probe, as_it_began)
        now = marks["probe"] if same_length else probe()
        if info["loop"] != marks["loop"] or not still_computes(info["probe"], now, probe):
            raise FslkitError(
                f"{config['model']} no longer computes what it did when {folder} was trained: "
                "its code or a library has changed. To train it again, choose another --out, or give --force."
            )
    if outcome["status"] == "training" or not same_length:
        return None
    return runs.opened(deepcopy(plan.model) if "answers" in info else plan.model, folder, info)


def cached_folder(plan: Plan, config: Config, marks: dict) -> tuple[Path, runs.Run | None]:
    """A folder in the cache, and its run if that has ended. Other code, or damage, means the next number."""
    for number in count(1):
        folder = cache_dir() / "runs" / f"{config['model']}-{digest(config, __version__)}-{number}"
        with suppress(FslkitError):
            return folder, ended_run(folder, plan, config, marks)
    raise AssertionError


def clear_run(folder: Path, plan: Plan) -> None:
    """Remove a run's own files, unless the new run starts from one of them."""
    files = [folder / name for name in (runs.METRICS, runs.WEIGHTS, runs.CHECKPOINT, runs.INFO)]
    check_apart(files, plan.inputs)
    for file in files:  # if Excel holds the first open, nothing is removed
        file.unlink(missing_ok=True)
